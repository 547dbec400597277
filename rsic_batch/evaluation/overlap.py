"""Metrics that count the words which a caption shares with its references."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from rsic_batch.retrieval.consensus import words_of


def quick_scores(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[float, float, NDArray[np.float64]]:
    """BLEU-4, CIDEr and each image's CIDEr, with a tokeniser that needs no Java."""
    found = {i: [" ".join(words_of(caption))] for i, caption in enumerate(captions)}
    wanted = {i: [" ".join(words_of(text)) for text in texts] for i, texts in enumerate(references)}
    bleu, _ = Bleu(4).compute_score(wanted, found, verbose=0)
    cider, per_image = Cider().compute_score(wanted, found)
    return float(bleu[3]), float(cider), per_image
