"""Fine-tune the encoder on classes, captions and, where there are any, tags and a teacher."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import inf, log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from rsic_batch.choices import OutlierKind
from rsic_batch.datasets.augment import not_ground, other_season
from rsic_batch.datasets.example import Example
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.encoder import Encoder, Maps
from rsic_batch.retrieval.consensus import count_images_by_phrase, phrases_of
from rsic_batch.training import distributed
from rsic_batch.training.images import Batch, Images, prefetch
from rsic_batch.training.loop import Task, Validation
from rsic_batch.training.recipe import EncoderRecipe
from rsic_batch.training.tag_targets import UNKNOWN, TagTargets
from rsic_batch.training.teacher import TeacherBackbone
from rsic_batch.training.tutor import Tutor, remixed

_TEMPERATURE = 0.1
_PROJECTION_SIZE = 128
_PHRASES = 2048
_VALIDATION_BATCH = 64
_FIRST_RATE, _LAST_RATE = 0.01, 0.12  # of a tutor's layers, as shares of its new heads' rate


def supcon_loss(projections: Tensor, labels: Tensor) -> Tensor:
    """Khosla et al.'s loss on unit vectors, as a mean over the anchors that have a positive."""
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    logits = (projections @ projections.T).float() / _TEMPERATURE
    log_shares = logits.masked_fill(itself, -inf if len(labels) > 1 else 0).log_softmax(1)
    positives = (labels[:, None] == labels) & ~itself
    per_anchor = -log_shares.masked_fill(~positives, 0).sum(1) / positives.sum(1).clamp(min=1)
    return per_anchor.sum() / positives.any(1).sum().clamp(min=1)


def outlier_kinds(recipe: EncoderRecipe, encoder: Encoder) -> list[OutlierKind]:
    """Less cloud, if the encoder has a class for it."""
    classes = encoder.tagger.spec.classes if encoder.tagger else ()
    return [kind for kind in recipe.outlier_kinds if kind != "cloud" or kind not in classes]


class _Sample(NamedTuple):
    tile: Tensor
    image: int  # its place among the examples
    example: Example | None  # None for an outlier
    wording: bool = True  # whether the captions' describing words still hold
    distilled: bool = False  # whether the teacher's embedding of the image does


class EncoderTask(Task):
    """`teacher` has a target [E] for each of `images`. `coarse_width_m` is the recipe's.

    The last `pictures` of `images` are only distilled on, and fill a third of each epoch.
    """

    def __init__(
        self,
        encoder: Encoder,
        recipe: EncoderRecipe,
        images: Images,
        validation: Images,
        hardware: Hardware,
        teacher: Tensor | None,
        coarse_width_m: float,
        pictures: int = 0,
        tutor: Tutor | None = None,
    ) -> None:
        super().__init__()
        examples = images.examples[: len(images.examples) - pictures]
        self._pictures, self._tutor = range(len(examples), len(images.examples)), tutor
        self.backbone = backbone = encoder.backbone.to(memory_format=torch.channels_last)
        self.tagger, self._teacher = encoder.tagger, teacher
        self.projection = None if teacher is None else encoder.projection
        self._tags = encoder.tagger and TagTargets(encoder.tagger, coarse_width_m)
        if self._tags:
            self._tags.start_from(examples)
        self._kinds = outlier_kinds(recipe, encoder)
        self._epoch_images = replace(images, examples=examples).balanced()
        self.sizes = [()] * (len(self._epoch_images) + min(pictures, len(self._epoch_images) // 2))
        self._recipe, self._images, self._validation = recipe, images, validation
        self._hardware = hardware
        self._frozen = backbone.early_layers(recipe.frozen_share)
        for layer in self._frozen:
            layer.requires_grad_(False)
        classes = sorted({e.scene_class for e in examples if e.scene_class})
        self._classes = {name: index for index, name in enumerate(classes)}
        counts = count_images_by_phrase((e.captions for e in examples), orders=2)
        common = sorted(counts, key=lambda phrase: (-counts[phrase], phrase))[:_PHRASES]
        self._phrases = {
            p: (i, log((len(self.sizes) + 1) / counts[p])) for i, p in enumerate(common)
        }
        width = backbone.coarse_size
        self.project = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, _PROJECTION_SIZE)
        )
        # The last class and the last word both mean "not ground".
        self.classify = nn.Linear(width, len(classes) + 1)
        self.describe = nn.Linear(width, len(common) + 1)

    def train(self, mode: bool = True) -> "EncoderTask":
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def batch(self, items: Sequence[int], epoch: int) -> Batch:
        images, rows = self._images, []
        if self._recipe.early_size and epoch + 1 <= 0.85 * self._recipe.schedule.epochs:
            images = replace(images, size=self._recipe.early_size)
        for item in items:
            rng = images.generator(item, epoch)
            if item < len(self._epoch_images):
                image = self._epoch_images[item]
                example = images.examples[image]
            else:
                image = self._pictures[rng.integers(len(self._pictures))]
                example = replace(images.examples[image], captions=(), scene_class=None)
            drawn = rng.random() < self._recipe.outliers
            for view in range(self._recipe.views):
                tile = images.changed(image, item, epoch, view)
                sample = _Sample(tile, image, example, distilled=True)
                if drawn:
                    sample = self._drawn(sample, rng)
                elif rng.random() < self._recipe.seasons:
                    sample = sample._replace(tile=other_season(tile, rng), wording=False)
                rows.append(sample)
        return self._collate(rows)

    def _drawn(self, sample: _Sample, rng: np.random.Generator) -> _Sample:
        kind = self._recipe.outlier_kinds[rng.integers(len(self._recipe.outlier_kinds))]
        tile, example = not_ground(sample.tile, kind, rng), None
        if kind not in self._kinds and sample.example:
            below = sample.example.labels
            labels = below._replace(tags=("cloud",), maybe=(*below.tags, "water"))
            example = replace(sample.example, captions=("cloud",), scene_class=None, labels=labels)
        return _Sample(tile, sample.image, example, wording=False)

    def forward(self, batch: Batch) -> Tensor:
        if not self._tutor:
            return self._loss(self.backbone(batch["tiles"]), batch)
        ground, coarse, own = batch["ground"], batch["coarse"], len(batch["tiles"])
        tiles = torch.cat([batch["tiles"], remixed(batch["tiles"], 2 * ground + coarse)])
        maps = self.backbone(tiles)
        tutored = self._tutored_loss(maps, tiles, coarse.repeat(2), ground.repeat(2))
        return self._loss(Maps(*(each[:own] for each in maps)), batch) + tutored

    def _tutored_loss(self, maps: Maps, tiles: Tensor, coarse: Tensor, ground: Tensor) -> Tensor:
        assert self._tutor and self.tagger and self._tags
        weights, (chances, embeddings) = self._recipe.losses, self._tutor(tiles, coarse)
        logits = self.tagger(maps.pooled(), maps.peaks(), coarse)
        tags = self._tags.loss(logits, chances.where(ground[:, None], UNKNOWN), coarse)
        distance = self._distance(maps.pooled(), embeddings * ground[:, None])
        return weights.tutor * (weights.tags * tags + weights.teacher * distance)

    def _distance(self, pooled: Tensor, targets: Tensor) -> Tensor:
        """The mean cosine distance of the embeddings from unit `targets`; a zero one counts 0."""
        assert self.projection
        embeddings = normalize(self.projection(normalize(pooled)).float())
        return ((1 - (embeddings * targets).sum(1)) * targets.any(1)).mean()

    def learning_rate_of(self, parameter: str, default: float) -> float:
        if not isinstance(self.backbone, TeacherBackbone):
            return default
        # What the teacher knows must last, and its early layers need the least change.
        names = [f"backbone.{name}" for name, _ in self.backbone.named_parameters()]
        if parameter not in names:
            return default * (_LAST_RATE if parameter.startswith("projection") else 1)
        depth = round(names.index(parameter) / len(names), 1)
        return float(default * _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** depth)

    def validate(self) -> Validation:
        def load(items: Tensor) -> Batch:
            images, rows = self._validation, product(items.tolist(), range(self._recipe.views))
            return self._collate(
                [_Sample(images.view(i, view), i, images.examples[i]) for i, view in rows]
            )

        # Shuffled, since SupCon means little in a batch of one class.
        order = torch.randperm(len(self._validation.examples), generator=torch.Generator())
        losses, right = [], []
        for batch in prefetch(load, order.split(_VALIDATION_BATCH), self._hardware):
            maps, labels = self.backbone(batch["tiles"]), batch["labels"]
            losses.append(self._loss(maps, batch))
            right.append((self.classify(maps.pooled()).argmax(1) == labels)[labels >= 0])
        figures = {"loss": float(torch.stack(losses).mean())}
        if self._recipe.losses.classes and len(known := torch.cat(right)):
            figures["accuracy"] = float(known.float().mean())
        return Validation(-figures["loss"], figures)

    def _loss(self, maps: Maps, batch: Batch) -> Tensor:
        weights, labels, pooled = self._recipe.losses, batch["labels"], maps.pooled()
        projections = normalize(self.project(pooled).float())
        supcon = supcon_loss(distributed.gather(projections), distributed.gather(labels))
        known = labels >= 0
        classes = cross_entropy(
            self.classify(pooled).float(),
            labels.clamp(min=0),
            reduction="none",
            label_smoothing=0.1,
        )
        words = cross_entropy(self.describe(pooled).float(), batch["phrases"])
        loss = weights.supcon * supcon + weights.classes * (classes * known).mean()
        loss = loss + weights.words * words
        if self.tagger and self._tags:
            logits = self.tagger(pooled, maps.peaks(), batch["coarse"])
            loss = loss + weights.tags * self._tags.loss(logits, batch["tags"], batch["coarse"])
        if "teacher" in batch:
            loss = loss + weights.teacher * self._distance(pooled, batch["teacher"])
        return loss

    def _collate(self, rows: Sequence[_Sample]) -> Batch:
        labels, phrases = [], torch.zeros(len(rows), len(self._phrases) + 1)
        for target, (_, item, example, *_) in zip(phrases, rows, strict=True):
            if example is None:
                labels.append(len(self._classes))
                target[-1] = 1
                continue
            # With no class, an image's only positives are its own views.
            labels.append(self._classes.get(example.scene_class or "", -1 - item))
            counts = sum((c for text in example.captions for c in phrases_of(text, 2)), Counter())
            found = [(*self._phrases[p], n) for p, n in counts.items() if p in self._phrases]
            target[[i for i, _, _ in found]] = torch.tensor([w * n for _, w, n in found])
        tiles = torch.stack([row.tile for row in rows])
        batch = {"tiles": tiles, "labels": torch.tensor(labels), "phrases": normalize(phrases, p=1)}
        if tags := self._tags:
            batch["ground"] = torch.tensor([row.example is not None for row in rows])
            batch["tags"] = torch.stack([tags.of(row.example, row.wording) for row in rows])
            batch["coarse"] = torch.tensor(
                [bool(r.example and tags.is_coarse(r.example)) for r in rows]
            )
        if self._teacher is not None:
            targets = [self._teacher[row.image * row.distilled] * row.distilled for row in rows]
            batch["teacher"] = torch.stack(targets)
        return batch
