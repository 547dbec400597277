"""Choose the reranker's settings, `confidence` and `unfamiliar` on held-out images."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import get_args

import numpy as np
import torch

from rsic_batch.choices import Decoder
from rsic_batch.evaluation.overlap import quick_scores
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.inference.info import Calibration, ModelInfo, Selection
from rsic_batch.inference.rerank import Choice, Evidence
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

ValidationScores = dict[Decoder, tuple[float, float]]  # BLEU-4 and CIDEr


def calibrate(
    model: ModelFolder, images: Images, unfamiliar_share: float, inherited: Calibration | None
) -> tuple[ModelInfo, ValidationScores]:
    """A few images would choose by chance, so `selection` and any `inherited` values then stay."""
    rows = range(0, len(images.examples), -(-len(images.examples) // _MOST_IMAGES))
    examples = [images.examples[row] for row in rows]
    references = [example.captions for example in examples]
    engine, too_few = CaptionEngine(model), len(examples) < _FEWEST_IMAGES

    def run(view: int, *decoders: Decoder) -> dict[Decoder, list[Evidence]]:
        tiles = torch.stack([images.view(row, view) for row in rows]).numpy()
        batches = list(engine.batches(tiles, decoders))
        return {way: [batch[way].evidence for batch in batches] for way in decoders}

    def chosen(batches: Sequence[Evidence], decoder: Decoder) -> list[Choice]:
        return [each for evidence in batches for each in engine.rerank.choose(evidence, decoder)]

    def scores(batches: Sequence[Evidence], decoder: Decoder) -> tuple[float, float]:
        return quick_scores([each.caption for each in chosen(batches, decoder)], references)[:2]

    def tune(batches: Sequence[Evidence], decoder: Decoder, **options: Sequence[float]) -> None:
        def merit(rule: Selection) -> float:
            engine.rerank.selection = rule
            return prod(scores(batches, decoder))

        if not too_few:
            changes = (dict(zip(options, each, strict=True)) for each in product(*options.values()))
            best = max([engine.rerank.selection.model_copy(update=c) for c in changes], key=merit)
            engine.retrieve.selection = engine.generate.selection = engine.rerank.selection = best

    # These two decide the prompt and the captions that the decoder scores, so they come first.
    tune(run(0, "retrieval")["retrieval"], "retrieval", sharpness=_SHARPNESSES, caution=_CAUTIONS)
    plain = run(0, *_DECODERS)
    tune(plain["fusion"], "fusion", decoder_share=_DECODER_SHARES, fluency=_FLUENCIES)

    # Augmented views stand for the imagery that users bring, and supply wrong captions.
    batches = plain["fusion"] + run(1, "fusion")["fusion"]
    choices = chosen(batches, "fusion")
    captions, features = (
        [c.caption for c in choices],
        np.array([c.features for c in choices], np.float32),
    )
    classes = [name for evidence in batches for name in evidence.predicted.classes.names]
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
    update = {"selection": engine.rerank.selection, "calibration": calibration}
    return model.info.model_copy(update=update), {d: scores(plain[d], d) for d in _DECODERS}
