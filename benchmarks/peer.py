"""A small general vision-language model against the starter, on the same tiles.

    python -m benchmarks.peer GROUND [--tiles N]

The tiles are spread evenly over GROUND's fine test split. The peer runs in float32 on one picture
of each, with no splitting, and is scored with each of three prompts.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from rsic_batch.datasets.example import load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.inference.engine import CaptionEngine, Pixels
from rsic_batch.inference.folder import open_model
from rsic_batch.models.lexicon import Lexicon

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPTS = (
    "Describe this aerial photo in one short sentence.",
    "What is on the ground in this satellite image? Name the main things.",
    "This is a view from directly above. List the land cover and the buildings that you see.",
)
_BATCH, _MOST_TOKENS = 8, 30


class Peer:
    def __init__(self) -> None:
        self._inputs = AutoProcessor.from_pretrained(PEER, do_image_splitting=False)
        self._network = AutoModelForImageTextToText.from_pretrained(PEER, dtype="float32")

    def __call__(self, tiles: Pixels, prompt: str) -> list[str]:
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        chat = [{"role": "user", "content": content}]
        text, captions = self._inputs.apply_chat_template(chat, add_generation_prompt=True), []
        for first in range(0, len(tiles), _BATCH):
            pictures = [[Image.fromarray(tile)] for tile in tiles[first : first + _BATCH]]
            given = self._inputs(text=[text] * len(pictures), images=pictures, return_tensors="pt")
            tokens = self._network.generate(**given, max_new_tokens=_MOST_TOKENS, do_sample=False)
            written = tokens[:, given.input_ids.shape[1] :]
            captions += self._inputs.batch_decode(written, skip_special_tokens=True)
        return captions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ground", type=Path)
    parser.add_argument("--tiles", type=int, default=32)
    options = parser.parse_args()
    model = open_model()
    test = [each for each in read_dataset(options.ground) if each.split == "test"]
    fine = [each for each in test if not each.is_coarse(model.info.coarse_width_m)]
    examples = fine[:: len(fine) // options.tiles][: options.tiles]
    tiles = np.stack([load_image(each, model.info.tile_size) for each in examples])
    lexicon, engine, peer = Lexicon(model.info.lexicon), CaptionEngine(model), Peer()

    def report(name: str, started: float, captions: Sequence[str]) -> None:
        rate, pairs = (
            len(tiles) / (time.perf_counter() - started),
            zip(captions, examples, strict=True),
        )
        true, covers = np.mean([lexicon.score(text, *e.labels[:2]) for text, e in pairs], 0)
        print(f"{name}\n  {rate:.2f} tiles/s, true {true:.2f}, covers {covers:.2f}")
        print(f"  Such as: {captions[0].strip()}", flush=True)

    report("rsic-batch", time.perf_counter(), engine(tiles).caption)
    for prompt in PROMPTS:
        report(f"{PEER}: {prompt}", time.perf_counter(), peer(tiles, prompt))


if __name__ == "__main__":
    main()
