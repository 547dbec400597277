"""Where the engine's time goes, on held-out images with cold caches.

python -m benchmarks.stages DATA [--tiles N] [--model M]
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.mosaic import held_out
from rsic_batch.datasets.example import load_image
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model

STAGES = ("encode", "heads", "retrieve", "generate", "rerank")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--tiles", type=int, default=1024)
    options = parser.parse_args()
    model = open_model(options.model)
    examples = held_out(options.data)[: options.tiles]
    tiles = np.stack([load_image(example, model.info.tile_size) for example in examples])
    engine = CaptionEngine(model)
    engine(tiles)
    seconds = {stage: getattr(engine, stage).seconds for stage in STAGES}
    print("| Stage | ms a tile | Share |\n|---|---|---|")
    for stage, spent in seconds.items():
        print(
            f"| {stage} | {1000 * spent / len(tiles):.2f} | {spent / sum(seconds.values()):.0%} |"
        )
    if (captioner := engine.generate.captioner) and (shared := captioner.prefix_cache):
        steps, computed = shared.requested / len(tiles), shared.computed / len(tiles)
        print(f"\nA tile takes {steps:.1f} beam steps and {computed:.1f} of the language model.")


if __name__ == "__main__":
    main()
