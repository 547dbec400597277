"""Metrics that count the words which a caption shares with its references."""

from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from rsic_batch.evaluation.estimate import (
    Corpus,
    Floats,
    Scores,
    Unavailable,
    estimate,
    estimate_mean,
)
from rsic_batch.retrieval.consensus import words_of


def plain_tokens(text: str) -> str:
    """Lower-case words with single spaces: a tokeniser that needs no Java."""
    return " ".join(words_of(text))


def quick_scores(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[float, float, Floats]:
    """BLEU-4, CIDEr and each image's CIDEr, for validation during training."""
    keyed = _keyed(
        [plain_tokens(caption) for caption in captions],
        [[plain_tokens(text) for text in texts] for texts in references],
    )
    bleus, _ = Bleu(4).compute_score(*keyed, verbose=0)
    mean_cider, per_image = Cider().compute_score(*keyed)
    return float(bleus[3]), float(mean_cider), per_image


def bleu(corpus: Corpus, order: int) -> Scores:
    """Corpus BLEU is no mean of the images' scores, so their n-gram counts are resampled."""
    references = [cook_refs(texts, n=order) for texts in corpus.references]

    def counts(caption: str, wanted: object) -> list[int]:
        found = cook_test(caption, wanted, eff="closest", n=order)
        return [found["testlen"], found["reflen"], *found["correct"], *found["guess"]]

    def score(totals: Floats) -> Floats:
        correct, guessed = np.split(totals[:, 2:], 2, axis=1)
        precision = np.prod(correct / np.maximum(guessed, 1), axis=1) ** (1 / order)
        brevity = np.exp(np.minimum(0, 1 - totals[:, 1] / np.maximum(totals[:, 0], 1)))
        return np.asarray(precision * brevity)

    return {
        system: estimate(np.array(list(map(counts, captions, references)), np.float64), score)
        for system, captions in corpus.captions.items()
    }


def rouge(corpus: Corpus) -> Scores:
    return _averaged(Rouge(), corpus)


def cider(corpus: Corpus) -> Scores:
    if len(corpus.references) < 2:
        raise Unavailable("it weighs words by their rarity among images, so needs two or more")
    return _averaged(Cider(), corpus)


def _averaged(scorer: Cider | Rouge, corpus: Corpus) -> Scores:
    return {
        system: estimate_mean(scorer.compute_score(*_keyed(captions, corpus.references))[1])
        for system, captions in corpus.captions.items()
    }


def _keyed(
    captions: list[str], references: list[list[str]]
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    return dict(enumerate(references)), {i: [caption] for i, caption in enumerate(captions)}
