"""A run's work on the encoder: fine-tune it, cache what it sees, and fit its linear heads."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.datasets.augment import not_ground
from rsic_batch.inference import networks
from rsic_batch.models.encoder import Encoder
from rsic_batch.training.context import RunContext
from rsic_batch.training.encoder_task import EncoderTask, outlier_kinds
from rsic_batch.training.features import cache_features, cache_views
from rsic_batch.training.images import Images
from rsic_batch.training.linear import fit_heads
from rsic_batch.training.tag_targets import tagger_spec
from rsic_batch.training.teacher import teacher_targets
from rsic_batch.training.workspace import Cache

_MOST_ROWS_FOR_HEADS = 30_000


def fine_tuned_encoder(run: RunContext) -> Encoder:
    """If it is trained, it gets a new tagger from the datasets' tags. If not, it keeps its own."""
    recipe, job = run.recipe.encoder, run.job
    torch.manual_seed(run.recipe.seed)
    if run.source and not recipe.schedule.epochs:
        return networks.load_encoder(run.source)
    tagger = tagger_spec(job.tags, job.train) if recipe.schedule.epochs else None
    pretrained = recipe.pretrained and not run.source
    encoder = Encoder(recipe.model, tagger, pretrained, recipe.drop_path).eval()
    if run.source:
        encoder.backbone.load_state_dict(networks.load_encoder(run.source).backbone.state_dict())
    if recipe.schedule.epochs:
        images, teacher = run.images(job.train, recipe.augment), None
        if recipe.teacher and recipe.model.embedding_size:
            teacher = teacher_targets(
                run.trainer, recipe.teacher, images, recipe.model.embedding_size
            )
        validation, coarse_width_m = run.images(job.validation, "turns"), run.recipe.coarse_width_m
        task = EncoderTask(
            encoder, recipe, images, validation, run.hardware, teacher, coarse_width_m
        )
        run.trainer.fit("encoder", task, recipe.schedule)
    return encoder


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

    drawn = min(2000, max(32, len(features) * len(kinds) // 32))
    outliers = cache_features(run.trainer, f"{name}-outliers", encoder, outlier, drawn)
    stride = -(-len(features) // _MOST_ROWS_FOR_HEADS)
    ground = features.column("pooled", lambda rows: rows[::stride].clone())
    distilled = bool(recipe.teacher and recipe.schedule.epochs)
    fit_heads(encoder, ground, outliers.column("pooled"), distilled)
    return networks.weights_of(encoder)
