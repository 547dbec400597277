"""Linear maps fitted to frozen features: the projection, the outlier test and the class probe."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad

from rsic_batch.inference.heads import Probe
from rsic_batch.models.encoder import Encoder
from rsic_batch.retrieval.gallery import Gallery

_ENOUGH_EXAMPLES = 50  # of one class, to cover the ways it can look
_MOST_BIAS = 1.5
_NEWTON_STEPS = 20


@torch.enable_grad()
def softmax_regression(
    features: Tensor, labels: Tensor, classes: int, penalty: float, balanced: bool = False
) -> tuple[Tensor, Tensor]:
    """Weights [classes, F] and biases."""
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    importance = 1 / labels.bincount(minlength=classes).clamp(min=1) if balanced else None
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = cross_entropy(features @ weight.T + bias, labels, importance)
        value = value + penalty * (weight.square().sum() + 0.01 * bias.square().sum())
        value.backward()
        return value

    optimizer.step(loss)
    return weight.detach(), bias.detach()


def column_biases(logits: Tensor, targets: Tensor, counted: Tensor, penalty: float) -> Tensor:
    """For each column of [N, C], the ridge-penalised shift that fits its `counted` targets."""
    biases = torch.zeros(logits.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = (logits + biases).sigmoid()
        slope = ((chances - targets) * counted).sum(0) + penalty * biases
        biases -= (slope / ((chances * (1 - chances) * counted).sum(0) + penalty)).clamp(-1, 1)
    return biases


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """[count, F], in the float16 steps that they are stored in. Any beyond F are zero."""
    _, axes = torch.linalg.eigh(rows.T.cov().double())
    kept = axes.flip(1).T[:count].half().float()
    return pad(kept, (0, 0, 0, count - len(kept)))


def fit_heads(encoder: Encoder, ground: Tensor, outliers: Tensor, distilled: bool) -> None:
    """From pooled features of real images and of drawn outliers. A `distilled` projection stays."""
    ground = normalize(ground)
    if isinstance(encoder.projection, nn.Linear) and not distilled:
        axes = principal_axes(ground, encoder.projection.out_features)
        encoder.projection.load_state_dict({"weight": axes, "bias": -axes @ ground.mean(0)})
    labels = torch.cat([torch.zeros(len(ground)), torch.ones(len(outliers))]).long()
    features = torch.cat([ground, normalize(outliers)])
    weight, bias = softmax_regression(features, labels, 2, penalty=1e-5)
    encoder.outlier.load_state_dict({"weight": weight.diff(dim=0), "bias": bias.diff()})


def fit_probe(gallery: Gallery) -> tuple[list[str], Probe]:
    """The gallery's classes, and a probe that tells them apart, however few examples one has."""
    gallery = gallery.only([row for row, by in enumerate(gallery.authors) if by != "correction"])
    classes = sorted({name for name in gallery.classes if name})
    if not classes:
        return [], Probe.empty()
    labels = {row: classes.index(name) for row, name in enumerate(gallery.classes) if name}
    features = torch.from_numpy(gallery.embeddings[list(labels)]).float()
    targets = torch.tensor(list(labels.values()))
    weight, bias = softmax_regression(features, targets, len(classes), 3e-5, balanced=True)
    # A few examples span less than their class does, so the fit draws its border too close.
    bias += (_ENOUGH_EXAMPLES / targets.bincount()).log().clamp(0, _MOST_BIAS)
    return classes, Probe(weight.numpy(), bias.numpy())
