"""Fit the reranker's settings, the tagger's probabilities, `confidence` and `unfamiliar`."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike

from rsic_batch.choices import Decoder
from rsic_batch.evaluation.overlap import quick_scores
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import PROBE, ModelFolder
from rsic_batch.inference.heads import Heads, Probe
from rsic_batch.inference.info import Calibration, ModelInfo, Selection
from rsic_batch.inference.rerank import Choice, Evidence
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.tagger import IMPOSSIBLE, TagOutputs
from rsic_batch.training.images import Images
from rsic_batch.training.linear import column_biases, softmax_regression
from rsic_batch.training.tag_targets import TagTargets

_MOST_IMAGES = 1000
_FEWEST_IMAGES = 50
_SHARPNESSES = (6.0, 3.0, 12.0, 24.0)
_CAUTIONS = (0.0, 0.2, 0.5)
_DECODER_SHARES = (0.1, 0.03, 0.2, 0.4)
_FLUENCIES = (0.0, 0.03, 0.1)
_RIGHT_CIDER = 0.5
_NAMEABLE, _BIAS_PENALTY = 0.3, 3.0
_DECODERS: tuple[Decoder, ...] = get_args(Decoder)

ValidationScores = dict[Decoder, dict[str, float]]  # by metric


def calibrate(
    model: ModelFolder, images: Images, unfamiliar_share: float, inherited: Calibration | None
) -> tuple[ModelInfo, ValidationScores]:
    """The model's description, fitted to held-out `images`, and its scores on them.

    A few images would choose by chance, so `selection` and any `inherited` values then stay.
    An inherited tagger keeps its calibration, which was fitted on its own kind of data.
    """
    held_out = _HeldOut(model, images)
    enough = len(held_out.examples) >= _FEWEST_IMAGES
    if inherited and (model.info.tagger or not enough):
        held_out.update(**vars(inherited))
    if enough and not model.info.tagger:
        # These two decide the prompt and the captions that the decoder scores, so they come first.
        held_out.tune("retrieval", sharpness=_SHARPNESSES, caution=_CAUTIONS)
        held_out.tune("fusion", decoder_share=_DECODER_SHARES, fluency=_FLUENCIES)
    elif enough and not inherited:
        held_out.update(**held_out.fit_tagger())
    plain = held_out.run(0, *_DECODERS)
    if not inherited or (enough and not model.info.tagger):
        # Augmented views stand for the imagery that users bring, and supply wrong captions.
        batches = plain["fusion"] + held_out.run(1, "fusion")["fusion"]
        nearest = [tile.nearest_similarity for each in batches for tile in each.retrieved]
        least = float(np.quantile(nearest, unfamiliar_share))
        held_out.update(least_similarity=least, **held_out.fit_confidence(batches))
    return held_out.info, {way: held_out.scores(plain[way], way) for way in _DECODERS}


class _HeldOut:
    """Some held-out images, and an engine that follows the settings fitted to them."""

    def __init__(self, model: ModelFolder, images: Images) -> None:
        self._rows = range(0, len(images.examples), -(-len(images.examples) // _MOST_IMAGES))
        self.examples = [images.examples[row] for row in self._rows]
        self.info, self._images, self._engine = model.info, images, CaptionEngine(model)
        self._probe = Probe.read(model.path / PROBE)
        tagged = model.info.tagger and any(example.labels.tags for example in self.examples)
        self._lexicon = Lexicon(model.info.tagger.tags) if model.info.tagger and tagged else None

    def update(self, **calibration: Any) -> None:
        fitted = self.info.calibration.model_copy(update=calibration)
        self.info = self.info.model_copy(update={"calibration": fitted})
        self._engine.heads = Heads(self.info, self._probe)

    def run(self, view: int, *decoders: Decoder) -> dict[Decoder, list[Evidence]]:
        tiles = torch.stack([self._images.view(row, view) for row in self._rows]).numpy()
        widths = [example.labels.width_m or 0 for example in self.examples]
        batches = list(self._engine.batches(tiles, decoders, widths))
        return {way: [batch[way].evidence for batch in batches] for way in decoders}

    def scores(self, batches: Sequence[Evidence], decoder: Decoder) -> dict[str, float]:
        captions = [choice.caption for choice in self._chosen(batches, decoder)]
        if self._lexicon:
            pairs = zip(captions, self.examples, strict=True)
            each = [self._lexicon.score(text, *e.labels[:2]) for text, e in pairs if e.labels.tags]
            return dict(zip(("true", "covers"), np.mean(each, 0).tolist(), strict=True))
        bleu, cider, _ = quick_scores(captions, [example.captions for example in self.examples])
        return {"BLEU-4": bleu, "CIDEr": cider}

    def tune(self, decoder: Decoder, **options: Sequence[float]) -> None:
        """Take the values of these settings that give the largest product of the scores."""
        engine, batches = self._engine, self.run(0, decoder)[decoder]

        def merit(rule: Selection) -> float:
            engine.rerank.selection = rule
            return prod(self.scores(batches, decoder).values())

        changes = (dict(zip(options, each, strict=True)) for each in product(*options.values()))
        best = max((self.info.selection.model_copy(update=each) for each in changes), key=merit)
        engine.retrieve.selection = engine.generate.selection = engine.rerank.selection = best
        self.info = self.info.model_copy(update={"selection": best})

    def fit_tagger(self) -> dict[str, Any]:
        """Platt scaling of the outputs that are about tags, then a bias for each tag's truth."""
        tagger = self._engine.encode.fast.encoder.tagger
        if not (tagger and self._lexicon):
            return {}
        chances = [each.predicted.tags.chances for each in self.run(0, "retrieval")["retrieval"]]
        logits = [
            torch.tensor(np.concatenate(part)).logit(1e-14) for part in zip(*chances, strict=True)
        ]
        targets = tagger.split(torch.stack(list(map(TagTargets(tagger, 0).of, self.examples))))
        fitted = {}
        for name, logit, target in zip(TagOutputs._fields[:3], logits, targets, strict=False):
            known = (target >= 0) & (logit > IMPOSSIBLE + 1)
            bias, scale = _logistic(logit[known, None].clamp(max=15), target[known])
            fitted[name] = scale, bias
        # Only where a tag might be named, which is where its truth matters.
        (scale, bias), (present, true, *_) = fitted["true"], logits
        counted = (present.sigmoid() > _NAMEABLE) & (targets.true >= 0)
        biases = column_biases(
            scale * true.clamp(max=15) + bias, targets.true, counted, _BIAS_PENALTY
        )
        return {"tagger": fitted, "truth_biases": biases.tolist()}

    def fit_confidence(self, batches: Sequence[Evidence]) -> dict[str, list[float]]:
        """From whole passes over the images. Without tags, right means close to the references."""
        choices = self._chosen(batches, "fusion")
        examples = self.examples * (len(choices) // len(self.examples))
        if lexicon := self._lexicon:
            pairs = [(c, e.labels) for c, e in zip(choices, examples, strict=True) if e.labels.tags]
            true = [lexicon.score(choice.caption, *labels[:2])[0] for choice, labels in pairs]
            return {"checked_confidence": _logistic([c.features for c, _ in pairs], true)}
        classes = [name for each in batches for name in each.predicted.classes.names]
        same_class = [e.scene_class in (None, c) for e, c in zip(examples, classes, strict=True)]
        ciders = quick_scores([c.caption for c in choices], [e.captions for e in examples])[2]
        weights = _logistic([c.features for c in choices], (ciders >= _RIGHT_CIDER) & same_class)
        return {"checked_confidence" if self.info.tagger else "confidence": weights}

    def _chosen(self, batches: Sequence[Evidence], decoder: Decoder) -> list[Choice]:
        return [choice for each in batches for choice in self._engine.rerank.choose(each, decoder)]


def _logistic(features: ArrayLike, right: ArrayLike) -> list[float]:
    """A logistic regression's bias, then its weights."""
    inputs, labels = torch.tensor(np.asarray(features, np.float32)), torch.tensor(np.asarray(right))
    weight, bias = softmax_regression(inputs, labels.long(), 2, 0.2 / len(labels))
    return [float(bias.diff()), *weight.diff(dim=0)[0].tolist()]
