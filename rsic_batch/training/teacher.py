"""Targets for distillation: an image-text model's embeddings, reduced to the student's size."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel

from rsic_batch.inference.networks import load_pretrained
from rsic_batch.training.images import Batch, Images, prefetch
from rsic_batch.training.linear import principal_axes
from rsic_batch.training.loop import Trainer
from rsic_batch.training.workspace import Cache

_IMAGES_AT_ONCE = 16


def teacher_targets(trainer: Trainer, teacher: str, images: Images, size: int) -> Tensor:
    """[images, size] unit vectors: the embeddings, centred, on their principal axes."""
    hardware = trainer.hardware

    def load(items: range) -> Batch:
        return {"tiles": torch.stack([images.plain(item) for item in items])}

    @torch.no_grad()
    def compute(chunks: Sequence[range]) -> Iterator[Batch]:
        if not chunks:
            return
        model = load_pretrained(AutoModel, teacher).to(hardware.device, hardware.dtype).eval()
        inputs = load_pretrained(AutoImageProcessor, teacher)
        for batch in prefetch(load, chunks, hardware):
            planes = batch["tiles"].permute(0, 3, 1, 2)
            pixels = inputs(planes, return_tensors="pt").pixel_values.to(hardware.dtype)
            parts = map(model.get_image_features, pixels.split(_IMAGES_AT_ONCE))
            yield {"embeddings": torch.cat([part.pooler_output for part in parts]).half()}

    cache = Cache(trainer.workspace, "teacher", len(images.examples), compute)
    return reduced(cache.column("embeddings"), size)


def reduced(embeddings: Tensor, size: int) -> Tensor:
    unit = normalize(embeddings.float())
    return normalize((unit - unit.mean(0)) @ principal_axes(unit, size).T)
