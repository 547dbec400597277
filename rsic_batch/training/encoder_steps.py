"""A run's work on the encoder: fine-tune it, cache what it sees, and fit its linear heads."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.datasets.augment import not_ground
from rsic_batch.inference import networks
from rsic_batch.models.encoder import Encoder
from rsic_batch.training.context import RunContext
from rsic_batch.training.encoder_task import EncoderTask
from rsic_batch.training.features import cache_features, cache_views
from rsic_batch.training.images import Images
from rsic_batch.training.linear import fit_heads
from rsic_batch.training.workspace import Cache

_MOST_ROWS_FOR_HEADS = 30_000


def fine_tuned_encoder(run: RunContext) -> Encoder:
    recipe = run.recipe.encoder
    torch.manual_seed(run.recipe.seed)
    if run.source:
        encoder = networks.load_encoder(run.source)
    else:
        encoder = Encoder(recipe.model, recipe.pretrained).eval()
    if recipe.schedule.epochs:
        images = run.images(run.job.train, recipe.augment)
        validation = run.images(run.job.validation, "turns")
        task = EncoderTask(encoder.backbone, recipe, images, validation, run.hardware)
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
    def outlier(row: int) -> Tensor:
        return not_ground(images.plain(row * 7919 % len(images.examples)), images.generator(row))

    drawn = min(2000, max(32, len(features) // 16))
    outliers = cache_features(run.trainer, f"{name}-outliers", encoder, outlier, drawn)
    stride = -(-len(features) // _MOST_ROWS_FOR_HEADS)
    ground = features.column("pooled", lambda rows: rows[::stride].clone())
    fit_heads(encoder, ground, outliers.column("pooled"))
    return networks.weights_of(encoder)
