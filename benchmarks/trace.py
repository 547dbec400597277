"""Record what the starter's beam search does on real images, for `benchmarks.paper_size`.

    python -m benchmarks.trace DATA -o trace.safetensors

A model with random weights never ends a sentence, so it replays this one's choices.
Each prompt is the nearest gallery image's five captions in the dataset, as in the first paper.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.mosaic import held_out
from rsic_batch.datasets.example import load_image
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.models.beam_search import Stepper, beam_search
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


@torch.inference_mode()
def record(data: Path, model: str | None, tiles: int) -> dict[str, Tensor]:
    engine = CaptionEngine(open_model(model), precision="float32")
    captioner, judge, selection = engine.captioner, engine.judge, engine.judge.info.selection
    real = {e.id: e.captions for e in read_examples([data / "ucm", data / "rsicd"], {})}
    examples = held_out(data)[:tiles]
    steps: list[dict[str, Tensor]] = []
    prompts: list[str] = []
    scored: list[list[str]] = []
    for first in range(0, len(examples), 256):
        pixels = np.stack(
            [load_image(e, judge.info.tile_size) for e in examples[first : first + 256]]
        )
        sight = engine.encoder.see(torch.from_numpy(pixels), captioner.decoder.neck)
        evidence = judge.gather(sight.embeddings.cpu().numpy(), sight.outlier_odds.cpu().numpy())
        ballots = judge.ballots(evidence)
        batch = captioner.look(sight.regions, captioner.prompts(judge.prompts(ballots)))
        recorder = Recorder(batch.decoding(), steps)
        found = beam_search(
            recorder,
            selection.beam_width,
            captioner.spec.max_tokens,
            selection.margin,
            selection.lag,
        )
        ballots = judge.with_hypotheses(ballots, captioner.vocabulary.sentences(*found))
        scored += [ballot.unscored(selection) for ballot in ballots]
        nearest = (real[judge.gallery.ids[row]] for row in evidence.neighbours.ids[:, 0])
        prompts += [". ".join(sorted(set(captions))) + "." for captions in nearest]
    pieces = captioner.vocabulary.tokenizer(prompts, truncation=True, max_length=_PROMPT_TOKENS)
    sentences = [text for texts in scored for text in texts]
    return {key: torch.cat([step[key] for step in steps]).cpu() for key in steps[0]} | {
        "prompts": pad_sequence([torch.tensor(row) for row in pieces.input_ids], True, -1),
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
