"""A run's work on the encoder: fine-tune it, cache what it sees, and fit its linear heads."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.datasets.augment import not_ground, other_season
from rsic_batch.inference import networks
from rsic_batch.models.encoder import Backbone, Encoder
from rsic_batch.training.context import RunContext
from rsic_batch.training.encoder_task import EncoderTask, outlier_kinds
from rsic_batch.training.features import cache_features, cache_views
from rsic_batch.training.images import Images
from rsic_batch.training.linear import fit_heads
from rsic_batch.training.recipe import EncoderRecipe
from rsic_batch.training.tag_targets import tagger_spec
from rsic_batch.training.teacher import TeacherBackbone, TeacherSpace, teacher_space
from rsic_batch.training.tutor import Tutor
from rsic_batch.training.workspace import Cache

_MOST_ROWS_FOR_HEADS = 30_000


def fine_tuned_encoder(run: RunContext) -> Encoder:
    """If it is trained, it gets a new tagger from the datasets' tags. If not, it keeps its own."""
    recipe, job = run.recipe.encoder, run.job
    torch.manual_seed(run.recipe.seed)
    if run.source and not recipe.schedule.epochs:
        return networks.load_encoder(run.source)
    tagger = tagger_spec(job.tags, job.train) if recipe.schedule.epochs else None
    spec, pretrained = recipe.model, recipe.pretrained and not run.source
    backbone = Backbone(spec.backbone, pretrained, spec.tile_size, recipe.drop_path)
    encoder = Encoder(spec, tagger, backbone).eval()
    if run.source:
        encoder.backbone.load_state_dict(networks.load_encoder(run.source).backbone.state_dict())
    if not recipe.schedule.epochs:
        return encoder
    space, tutor = _teacher_space(run), None
    if space and recipe.teacher and recipe.tutor:
        expert = Encoder(spec, tagger, TeacherBackbone(recipe.teacher))
        expert.projection.load_state_dict({"weight": space.axes, "bias": -space.axes @ space.mean})
        own = recipe.model_copy(update={"schedule": recipe.tutor, "frozen_share": 0})
        _fit(run, "tutor", expert, own, space, None)
        tutor = Tutor(expert)
    _fit(run, "encoder", encoder, recipe, space, tutor)
    return encoder


def _teacher_space(run: RunContext) -> TeacherSpace | None:
    recipe, images = run.recipe.encoder, run.images(run.job.train + run.job.pictures, "none")
    if recipe.teacher and recipe.model.embedding_size:
        return teacher_space(run.trainer, recipe.teacher, images, recipe.model.embedding_size)
    return None


def _fit(
    run: RunContext,
    name: str,
    encoder: Encoder,
    recipe: EncoderRecipe,
    space: TeacherSpace | None,
    tutor: Tutor | None,
) -> None:
    pictures = run.job.pictures if space else []
    task = EncoderTask(
        encoder,
        recipe,
        run.images(run.job.train + pictures, recipe.augment),
        run.images(run.job.validation, "turns"),
        run.hardware,
        space.targets if space else None,
        run.recipe.coarse_width_m,
        len(pictures),
        tutor,
    )
    run.trainer.fit(name, task, recipe.schedule)


def encode_training_images(
    run: RunContext, name: str, encoder: Encoder, views: int, maps: tuple[str, ...], new_heads: bool
) -> Cache:
    # The gallery must be made by the encoder as it is stored, with its rounded weights.
    networks.set_weights(encoder.cpu(), networks.weights_of(encoder))
    images = run.images(run.job.train, run.recipe.captioner.augment)
    features = cache_views(run.trainer, name, encoder, images, views, maps)
    if new_heads:
        heads = run.workspace.once(
            f"{name}-heads", lambda: _with_fitted_heads(run, name, encoder, images, features)
        )
        networks.set_weights(encoder, heads.read_bytes())
    return features


@torch.no_grad()
def embeddings_of(encoder: Encoder, features: Cache) -> NDArray[np.float32]:
    return features.column("pooled", encoder.embed).numpy()


def _with_fitted_heads(
    run: RunContext, name: str, encoder: Encoder, images: Images, features: Cache
) -> bytes:
    recipe = run.recipe.encoder
    kinds = outlier_kinds(recipe, encoder) or ["noise"]

    def outlier(row: int) -> Tensor:
        tile = images.view(row * 7919 % len(images.examples), row % 2)
        return not_ground(tile, kinds[row // 2 % len(kinds)], images.generator(row))

    def odd_ground(row: int) -> Tensor:
        """What is near to an outlier, and must not be taken for one."""
        tile, rng = images.view(row * 7919 % len(images.examples), 1), images.generator(row)
        if row % 4 == 0 and "cloud" in set(recipe.outlier_kinds) - set(kinds):
            return not_ground(tile, "cloud", rng)
        return other_season(tile, rng) if row % 4 == 1 and recipe.seasons else tile

    drawn = min(2000, max(32, len(features) * len(kinds) // 32))
    outliers = cache_features(run.trainer, f"{name}-outliers", encoder, outlier, drawn)
    stride = -(-len(features) // _MOST_ROWS_FOR_HEADS)
    ground = features.column("pooled", lambda rows: rows[::stride].clone())
    if encoder.tagger:
        odd = cache_features(run.trainer, f"{name}-odd-ground", encoder, odd_ground, drawn)
        ground = torch.cat([ground, odd.column("pooled")])
    distilled = bool(recipe.teacher and recipe.schedule.epochs)
    fit_heads(encoder, ground, outliers.column("pooled"), distilled)
    return networks.weights_of(encoder)
