"""Where the engine's time goes, on held-out images with cold caches.

python -m benchmarks.stages DATA [--tiles N] [--model M]
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.mosaic import held_out
from rsic_batch.datasets.example import load_image
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.inference.judge import Judge
from rsic_batch.models.decoder import Decoder
from rsic_batch.models.language.shared import SharedStates
from rsic_batch.models.seeing import FastEncoder

STAGES: dict[str, list[tuple[type, str]]] = {
    "Encoder and neck": [(FastEncoder, "see")],
    "Language model: prompts": [(SharedStates, "start")],
    "Language model: words": [(SharedStates, "step")],
    "LSTM, attention and fusion": [(Decoder, "advance"), (Decoder, "logits")],
    "Retrieval and the vote": [(Judge, "gather"), (Judge, "ballots"), (Judge, "decide")],
}


def clock(owner: type, method: str, stage: str, seconds: dict[str, float]) -> None:
    plain = getattr(owner, method)

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = plain(*arguments)
        seconds[stage] += time.perf_counter() - started
        return result

    setattr(owner, method, timed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--tiles", type=int, default=1024)
    options = parser.parse_args()
    model, seconds = open_model(options.model), defaultdict[str, float](float)
    examples = held_out(options.data)[: options.tiles]
    tiles = np.stack([load_image(example, model.info.tile_size) for example in examples])
    engine = CaptionEngine(model)
    for stage, methods in STAGES.items():
        for owner, method in methods:
            clock(owner, method, stage, seconds)
    started = time.perf_counter()
    engine(tiles)
    total = time.perf_counter() - started
    seconds["The search's bookkeeping"] = total - sum(seconds.values())
    print("| Stage | ms a tile | Share |\n|---|---|---|")
    for stage, spent in sorted(seconds.items(), key=lambda item: -item[1]):
        print(f"| {stage} | {1000 * spent / len(tiles):.1f} | {spent / total:.0%} |")
    if shared := engine.captioner.shared:
        steps, computed = shared.requested / len(tiles), shared.computed / len(tiles)
        print(f"\nA tile takes {steps:.1f} beam steps and {computed:.1f} of the language model.")


if __name__ == "__main__":
    main()
