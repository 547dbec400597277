"""Teach a model by example, with no training."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from rsic_batch.datasets.example import digest, in_threads, load_image
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import CARD, DECODER, ENCODER, TEXT_MAP, open_model
from rsic_batch.inference.networks import load_encoder
from rsic_batch.models.backends.fast_encoder import FastEncoder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.storage import locate
from rsic_batch.training.assemble import finish_model, gallery_of
from rsic_batch.training.job import read_examples, refuse_occupied

_IMAGES_AT_ONCE = 256


def add_to_gallery(
    dataset: str | Path,
    output: str | Path,
    model: str | Path | None = None,
    overwrite: bool = False,
) -> str:
    """Make a copy of `model` whose gallery also holds the dataset's training images.

    Returns the new model's location.
    """
    source, target = open_model(model), locate(output)
    refuse_occupied(target, overwrite)
    listed = read_examples([dataset], source.info.class_names, hold_out=False)
    examples = [example for example in listed if example.split == "train"]
    if not examples:
        raise InputError(f"{dataset} has only val and test images. Mark some as train.")
    encoder, size = FastEncoder(load_encoder(source), Hardware.detect()), source.info.tile_size
    embeddings = []
    for first in range(0, len(examples), _IMAGES_AT_ONCE):
        tiles = in_threads(lambda e: load_image(e, size), examples[first : first + _IMAGES_AT_ONCE])
        with torch.inference_mode():
            embeddings.append(encoder(torch.from_numpy(np.stack(tiles))).embeddings)
    digests, coarse_width_m = in_threads(digest, examples), source.info.coarse_width_m
    added = gallery_of(examples, digests, np.concatenate(embeddings), "user", coarse_width_m)

    with TemporaryDirectory() as folder:
        path = Path(folder)
        for name in {ENCODER, DECODER, TEXT_MAP} & source.info.checksums.keys():
            shutil.copyfile(source.path / name, path / name)
        card = f"# {target.name}\n\n{source.info.name}, with {len(added):,} examples added.\n"
        (path / CARD).write_text(
            card + f"\n{source.card()}".replace("\n#", "\n##"), encoding="utf-8"
        )
        info = source.info.model_copy(update={"name": target.name, "trained_from": ""})
        finish_model(path, info, source.gallery().joined(added)).publish(target)
    return str(target)
