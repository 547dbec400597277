"""Training the captioner, with the frozen parts computed once and at every step.

    python -m benchmarks.training UCM_FOLDER [--images N] [--recipe R]

Both runs take the recipe's whole schedule on the starter's encoder, from pixels to the last
epoch, with empty caches. Ours includes filling them.
"""

import argparse
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import torch
from torch import Tensor

from rsic_batch.inference.folder import open_model
from rsic_batch.inference.networks import load_encoder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.encoder import Backbone
from rsic_batch.storage import locate
from rsic_batch.training import captioner_steps
from rsic_batch.training.assemble import gallery_of
from rsic_batch.training.caption_data import CaptionData, language_states
from rsic_batch.training.captioner_task import CaptionerTask
from rsic_batch.training.context import RunContext
from rsic_batch.training.encoder_steps import embeddings_of, encode_training_images
from rsic_batch.training.images import Batch
from rsic_batch.training.job import TrainingJob, plan_job
from rsic_batch.training.workspace import Workspace


def uncached(backbone: Backbone) -> type[CaptionerTask]:
    class Uncached(CaptionerTask):
        def cache_language_states(self, workspace: Workspace, name: str) -> None:
            pass

        @torch.no_grad()
        def language_states(self, pairs: Sequence[tuple[tuple[int, ...], str]]) -> Tensor:
            return language_states(self.captioner, pairs)

        @torch.no_grad()
        def pictures(self, data: CaptionData, rows: Sequence[int]) -> Batch:
            return backbone(data.tiles(rows))._asdict()

    return Uncached


def seconds_to_train(job: TrainingJob, cached: bool) -> float:
    run, encoder = RunContext(job, Hardware.detect(gpu=False)), load_encoder(open_model())
    recipe, started = job.recipe.captioner, time.perf_counter()
    # Retrieval needs every view's embedding either way.
    maps = recipe.cached_maps if cached else ()
    features = encode_training_images(run, "features", encoder, recipe.views, maps, new_heads=False)
    plain = embeddings_of(encoder, features)[: len(job.train)]
    gallery = gallery_of(job.train, job.digests, plain, "dataset", None)
    task = CaptionerTask if cached else uncached(encoder.backbone)
    with mock.patch.object(captioner_steps, "CaptionerTask", task):
        seen = captioner_steps.EncodedImages(encoder, features, gallery)
        captioner_steps.fit_captioner(run, "captioner", recipe, seen)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--recipe", default="default")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        job = plan_job([options.dataset], locate(Path(folder, "model")), options.recipe, None)
        rows = random.Random(0).sample(range(len(job.train)), options.images)
        job = replace(
            job,
            train=[job.train[row] for row in rows],
            digests=[job.digests[row] for row in rows],
            validation=job.validation[:: len(job.train) // options.images],
        )
        ours, theirs = (
            seconds_to_train(replace(job, fingerprint=name), cached)
            for name, cached in (("cached", True), ("uncached", False))
        )
    print(f"{options.images} images: {ours:.0f} s against {theirs:.0f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
