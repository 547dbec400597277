"""Tiles in memory to captions, on the GPU if there is one, against the stock engine.

    python -m benchmarks.in_memory GROUND [--tiles N] [--model M]

The tiles are GROUND's fine val and test images, then turned and mirrored copies. On a GPU, the
captions are first checked against the CPU's. It needs no Ray and no GIS library.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from benchmarks.plain_decoding import PlainEngine
from rsic_batch.datasets.example import in_threads, load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.inference.engine import CaptionEngine, Pixels
from rsic_batch.inference.folder import ModelFolder, open_model

STAGES = ("encode", "heads", "retrieve", "generate", "rerank")
_CHECKED = 200
_LEAST_SAME = 0.97  # in float32. A GPU convolves in TF32, so a close call may turn.


def held_out_tiles(ground: Path, model: ModelFolder, count: int) -> Pixels:
    examples = [e for e in read_dataset(ground) if e.split != "train"]
    fine = [e for e in examples if not e.is_coarse(model.info.coarse_width_m)]
    plain = np.stack(in_threads(lambda e: load_image(e, model.info.tile_size), fine))
    turned = (np.rot90(each, k, (1, 2)) for each in (plain, plain[:, ::-1]) for k in range(4))
    return np.concatenate(list(turned))[:count]


def check_against_cpu(model: ModelFolder, tiles: Pixels) -> None:
    with mock.patch.object(torch.cuda, "is_available", lambda: False):
        expected = np.array(CaptionEngine(model, precision="float32")(tiles).caption)
    exact, fast = (
        np.mean(CaptionEngine(model, precision=precision)(tiles).caption == expected)
        for precision in ("float32", "auto")
    )
    print(f"The CPU's caption on {exact:.1%} of {len(tiles)} in float32, and {fast:.1%} by default")
    if exact < _LEAST_SAME:
        raise SystemExit(f"That is under {_LEAST_SAME:.0%}.")


def rate(caption: Callable[[Pixels], object], tiles: Pixels, batch: int) -> float:
    started = time.perf_counter()
    for first in range(0, len(tiles), batch):
        caption(tiles[first : first + batch])
    return len(tiles) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ground", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--tiles", type=int, default=6000)
    parser.add_argument("--stock", type=int, default=320, help="tiles that stock takes")
    options = parser.parse_args()
    model = open_model(options.model)
    tiles = held_out_tiles(options.ground, model, options.tiles)
    stock = PlainEngine(model, "stock")
    if torch.cuda.is_available():
        print(torch.cuda.get_device_name())
        check_against_cpu(model, tiles[:: len(tiles) // _CHECKED][:_CHECKED])
        # A GPU's first pass loads kernels. The timed engine is a new one, with empty caches.
        CaptionEngine(model)(tiles)
        stock(tiles[-stock.batch_size :])
    engine = CaptionEngine(model)
    ours, theirs = (
        rate(engine, tiles, len(tiles)),
        rate(stock, tiles[: options.stock], stock.batch_size),
    )
    print(f"rsic-batch {ours:.0f} tiles/s on {len(tiles):,} tiles, {engine.hardware.dtype}")
    print(f"stock      {theirs:.1f} tiles/s on {options.stock} tiles: {ours / theirs:.1f}x")
    seconds = {stage: getattr(engine, stage).seconds for stage in STAGES}
    print("\n| Stage | ms a tile | Share |\n|---|---|---|")
    for stage, spent in seconds.items():
        print(
            f"| {stage} | {1000 * spent / len(tiles):.2f} | {spent / sum(seconds.values()):.0%} |"
        )
    if (captioner := engine.generate.captioner) and (cache := captioner.prefix_cache):
        steps, computed = cache.requested / len(tiles), cache.computed / len(tiles)
        print(f"\nA tile takes {steps:.1f} beam steps and {computed:.1f} of the language model.")


if __name__ == "__main__":
    main()
