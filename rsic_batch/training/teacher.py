"""SigLIP as a teacher: the encoder learns its image embedding, which text can be compared with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from rsic_batch.inference.pretrained import load_pretrained
from rsic_batch.models.backends.cpu import pack_linear_layers
from rsic_batch.models.encoder import Backbone, Maps
from rsic_batch.training.images import Batch, Images, prefetch
from rsic_batch.training.linear import principal_axes
from rsic_batch.training.loop import Trainer
from rsic_batch.training.workspace import Cache

_IMAGES_AT_ONCE = 16


class _PooledMaps(Maps):
    """`fine` holds the teacher's own embedding [B, C], in place of a map."""

    def pooled(self) -> Tensor:
        return self.fine.float()


class TeacherBackbone(Backbone):
    """The image half of a SigLIP model, given by hub name or folder."""

    def __init__(self, teacher: str) -> None:
        nn.Module.__init__(self)
        self.network = load_pretrained("AutoModel", teacher).vision_model.float()
        inputs = load_pretrained("AutoImageProcessor", teacher)
        self.register_buffer("mean", 255 * torch.tensor(inputs.image_mean))
        self.register_buffer("deviation", 255 * torch.tensor(inputs.image_std))
        self.coarse_size = self.network.config.hidden_size

    def forward(self, tiles: Tensor) -> Maps:
        planes = self.planes(tiles)
        seen = self.network(interpolate(planes, self.network.config.image_size, mode="bilinear"))
        return _PooledMaps(seen.pooler_output, seen.last_hidden_state.transpose(1, 2)[..., None])


class TeacherSpace(NamedTuple):
    """The teacher's unit embeddings [D], centred and on their E principal axes."""

    targets: Tensor  # [images, E] unit vectors
    axes: Tensor  # [E, D]
    mean: Tensor  # [D]


def teacher_space(trainer: Trainer, teacher: str, images: Images, size: int) -> TeacherSpace:
    """`size` is E."""
    unit = image_embeddings(trainer, "teacher", teacher, images)
    axes, mean = principal_axes(unit, size), unit.mean(0)
    return TeacherSpace(normalize((unit - mean) @ axes.T), axes, mean)


def image_embeddings(trainer: Trainer, name: str, teacher: str, images: Images) -> Tensor:
    """Unit vectors [images, D], kept in the workspace under `name`."""
    hardware = trainer.hardware

    def load(items: range) -> Batch:
        return {"tiles": torch.stack([images.plain(item) for item in items])}

    @torch.no_grad()
    def compute(chunks: Sequence[range]) -> Iterator[Batch]:
        if not chunks:
            return
        backbone = TeacherBackbone(teacher).to(hardware.device, hardware.dtype).eval()
        pack_linear_layers(backbone.network.encoder)
        for batch in prefetch(load, chunks, hardware):
            parts = map(backbone, batch["tiles"].split(_IMAGES_AT_ONCE))
            yield {"embeddings": torch.cat([part.pooled() for part in parts]).half()}

    cache = Cache(trainer.workspace, name, len(images.examples), compute)
    return normalize(cache.column("embeddings").float())
