"""Record what a model's beam search does on real images, for `benchmarks.paper_size`.

    python -m benchmarks.trace DATA -o trace.safetensors

A model with random weights never ends a sentence, so it replays this one's choices.
Each prompt is a retrieved image's five captions in UCM or RSICD, as in the first paper.
"""

import argparse
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.mosaic import held_out
from rsic_batch.datasets.example import load_image
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.models.decoder.beam_search import Hypotheses, Stepper, beam_search
from rsic_batch.training.job import read_examples

_CHOICES = 8
_PROMPT_TOKENS = 160


class Recorder:
    """Notes each beam's likeliest next tokens. Beams are numbered as the search reaches them."""

    def __init__(self, model: Stepper, steps: list[dict[str, Tensor]]) -> None:
        self._model, self._steps = model, steps
        self._parents = torch.full_like(model.tiles, -1)

    @property
    def tiles(self) -> Tensor:
        return self._model.tiles

    def step(self, tokens: Tensor) -> Tensor:
        chances = self._model.step(tokens)
        gains, words = chances.topk(_CHOICES)
        first = sum(len(step["token"]) for step in self._steps)
        self._steps.append(
            {"parent": self._parents, "token": tokens.clone(), "gains": gains, "words": words}
        )
        self._parents = first + torch.arange(len(tokens), device=tokens.device)
        return chances

    def keep(self, rows: Tensor) -> None:
        self._parents = self._parents[rows]
        self._model.keep(rows)


def record(data: Path, model: str | None, tiles: int) -> dict[str, Tensor]:
    folder = open_model(model)
    engine, selection = CaptionEngine(folder, precision="float32"), folder.info.selection
    captioner = engine.generate.captioner
    assert captioner
    examples = read_examples([data / "ucm", data / "rsicd"], {})
    real = {example.id: example.captions for example in examples}
    chosen = held_out(data)[:tiles]
    pixels = np.stack([load_image(example, folder.info.tile_size) for example in chosen])
    steps: list[dict[str, Tensor]] = []

    def recorded(model: Stepper, *arguments: Any) -> Hypotheses:
        return beam_search(Recorder(model, steps), *arguments)

    with mock.patch("rsic_batch.models.decoder.captioner.beam_search", recorded):
        results = [batch["fusion"] for batch in engine.batches(pixels, ["fusion"])]
    scored = [list(each.scored) for result in results for each in result.evidence.generated]
    # Tiles with the same neighbour share a prompt, whether or not it is of these datasets.
    stand_ins = (each.captions for each in examples if each.split == "train")
    neighbours = [id for result in results for id in result.captions.neighbour_id]
    texts = {id: real.get(id) or next(stand_ins) for id in dict.fromkeys(neighbours)}
    prompts = [". ".join(sorted(set(texts[id]))) + "." for id in neighbours]
    pieces = [captioner.vocabulary.prompt(text, _PROMPT_TOKENS) for text in prompts]
    sentences = [text for texts in scored for text in texts]
    return {key: torch.cat([step[key] for step in steps]).cpu() for key in steps[0]} | {
        "prompts": pad_sequence([torch.tensor(row) for row in pieces], True, -1),
        "pieces": torch.tensor(captioner.vocabulary.pieces),
        "scored_tiles": torch.tensor([tile for tile, texts in enumerate(scored) for _ in texts]),
        "scored_tokens": captioner.vocabulary.encode(sentences, captioner.spec.max_tokens),
        "pruning": torch.tensor([selection.margin, selection.lag], dtype=torch.float64),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--tiles", type=int, default=2560)
    options = parser.parse_args()
    save_file(record(options.data, options.model, options.tiles), options.output)


if __name__ == "__main__":
    main()
