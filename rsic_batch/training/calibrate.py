"""Choose the vote's settings, `confidence` and `unfamiliar` on held-out images."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import get_args

import numpy as np
import torch

from rsic_batch.choices import Decoder
from rsic_batch.evaluation.overlap import quick_scores
from rsic_batch.inference.ballot import Ballot
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.inference.info import Calibration, ModelInfo, Selection
from rsic_batch.inference.judge import Evidence
from rsic_batch.training.images import Images
from rsic_batch.training.linear import softmax_regression

_MOST_IMAGES = 1000
_FEWEST_IMAGES = 50
_SHARPNESSES = (6.0, 3.0, 12.0, 24.0)
_CAUTIONS = (0.0, 0.2, 0.5)
_DECODER_SHARES = (0.1, 0.03, 0.2, 0.4)
_FLUENCIES = (0.0, 0.03, 0.1)
_RIGHT_CIDER = 0.5
_DECODERS: tuple[Decoder, ...] = get_args(Decoder)

Voted = tuple[Evidence, dict[Decoder, list[Ballot]]]
ValidationScores = dict[Decoder, tuple[float, float]]  # BLEU-4 and CIDEr


def calibrate(
    model: ModelFolder, images: Images, unfamiliar_share: float, inherited: Calibration | None
) -> tuple[ModelInfo, ValidationScores]:
    """A few images would choose by chance, so the vote and any `inherited` values then stay."""
    rows = range(0, len(images.examples), -(-len(images.examples) // _MOST_IMAGES))
    examples = [images.examples[row] for row in rows]
    references = [example.captions for example in examples]
    engine, too_few = CaptionEngine(model), len(examples) < _FEWEST_IMAGES
    judge = engine.judge

    def vote(view: int, *decoders: Decoder) -> list[Voted]:
        tiles = torch.stack([images.view(row, view) for row in rows]).numpy()
        return list(engine.ballots(tiles, decoders))

    def scores(ballots: Sequence[Ballot], decoder: Decoder, rule: Selection) -> tuple[float, float]:
        return quick_scores([b.texts[b.winner(decoder, rule)] for b in ballots], references)[:2]

    def choose(
        ballots: Sequence[Ballot], decoder: Decoder, options: Iterable[dict[str, float]]
    ) -> None:
        if too_few:
            return
        rules = [judge.info.selection.model_copy(update=option) for option in options]
        best = max(rules, key=lambda rule: prod(scores(ballots, decoder, rule)))
        judge.info = judge.info.model_copy(update={"selection": best})

    # These two decide the prompt and the captions that the decoder scores, so they come first.
    retrieved = _ballots(vote(0, "retrieval"), "retrieval")
    pairs = product(_SHARPNESSES, _CAUTIONS)
    choose(retrieved, "retrieval", ({"sharpness": s, "caution": c} for s, c in pairs))
    plain = vote(0, *_DECODERS)
    mixes = product(_DECODER_SHARES, _FLUENCIES)
    choose(
        _ballots(plain, "fusion"), "fusion", ({"decoder_share": s, "fluency": f} for s, f in mixes)
    )
    selection = judge.info.selection

    # Augmented views stand for the imagery that users bring, and supply wrong captions.
    signs, captions, classes = [], [], []
    for evidence, by_decoder in plain + vote(1, "fusion"):
        ballots = by_decoder["fusion"]
        winners = [ballot.winner("fusion", selection) for ballot in ballots]
        signs.append(judge.signs(evidence, ballots, winners))
        captions += [ballot.texts[w] for ballot, w in zip(ballots, winners, strict=True)]
        classes += evidence.classes
    features = np.concatenate(signs)
    class_is_right = [
        e.scene_class in (None, c) for e, c in zip(examples * 2, classes, strict=True)
    ]
    right = (quick_scores(captions, references * 2)[2] >= _RIGHT_CIDER) & class_is_right
    labels = torch.tensor(right).long()
    weight, bias = softmax_regression(torch.tensor(features), labels, 2, 0.2 / len(labels))
    calibration = Calibration(
        confidence=[float(bias.diff()), *weight.diff(dim=0)[0].tolist()],
        least_similarity=float(np.quantile(features[:, 1], unfamiliar_share)),
    )
    if too_few and inherited:
        calibration = inherited
    figures = {
        decoder: scores(_ballots(plain, decoder), decoder, selection) for decoder in _DECODERS
    }
    return judge.info.model_copy(update={"calibration": calibration}), figures


def _ballots(batches: Iterable[Voted], decoder: Decoder) -> list[Ballot]:
    return [ballot for _, ballots in batches for ballot in ballots[decoder]]
