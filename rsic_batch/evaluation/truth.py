"""Scores against a dataset's tags: are the captions true, the tags right, `confidence` honest?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsic_batch.datasets.example import Example, Labels
from rsic_batch.evaluation.estimate import Estimate, estimate_mean
from rsic_batch.inference.captions import Captions
from rsic_batch.models.lexicon import Lexicon

_BINS = 5


@dataclass(frozen=True)
class Truth:
    """Of one decoder, on some images. The tags' scores are None for a model with no tags."""

    images: int
    true: float
    covers: float
    tag_precision: float | None  # `maybe` tags count neither way
    tag_recall: float | None
    calibration_error: float
    unfamiliar: float


def truth_scores(
    captions: Sequence[str], examples: Sequence[Example], lexicon: Lexicon
) -> dict[str, Estimate]:
    """`true` and `covers`, over the examples that have tags."""
    pairs = zip(captions, examples, strict=True)
    true, covers = zip(
        *(lexicon.score(text, *each.labels[:2]) for text, each in pairs if each.labels.tags),
        strict=True,
    )
    return {"true": estimate_mean(true), "covers": estimate_mean(covers)}


def truth_by_group(
    found: Captions, groups: Mapping[str, Sequence[int]], labels: Sequence[Labels], lexicon: Lexicon
) -> dict[str, Truth]:
    """`groups` holds places in `found` and `labels`. Images with no tags are left out."""

    def truth(rows: list[int]) -> Truth:
        true, covers = np.array([lexicon.score(found.caption[i], *labels[i][:2]) for i in rows]).T
        right = wrong = 0
        for row in rows:
            said, (tags, maybe, *_) = set((found.tags[row] or "").split(";")) - {""}, labels[row]
            right, wrong = right + len(said & set(tags)), wrong + len(said - {*tags, *maybe})
        tagged = any(found.tags)
        return Truth(
            images=len(rows),
            true=float(true.mean()),
            covers=float(covers.mean()),
            tag_precision=right / max(right + wrong, 1) if tagged else None,
            tag_recall=right / sum(len(labels[row].tags) for row in rows) if tagged else None,
            calibration_error=calibration_error(found.confidence[rows], true),
            unfamiliar=float(found.unfamiliar[rows].mean()),
        )

    labelled = {name: [i for i in rows if labels[i].tags] for name, rows in groups.items()}
    return {name: truth(rows) for name, rows in labelled.items() if rows}


def calibration_error(confidence: NDArray[np.floating], true: NDArray[np.floating]) -> float:
    """The gap between confidence and truth in five bins of equal width, weighed by their sizes."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(abs(np.bincount(bins, confidence - true)).sum() / len(true))
