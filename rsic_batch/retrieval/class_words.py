"""Whether a caption's words are those of a class, by naive Bayes over a gallery's captions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from math import log

from rsic_batch.retrieval.consensus import words_of

_UNSEEN_SHARE = 0.01
_MARGIN = 1.0  # in log-likelihood, since kindred classes share many captions


def class_fit(
    captions: Sequence[Sequence[str]], classes: Sequence[str | None]
) -> Callable[[str, str | None], bool]:
    """A test of (caption, class) that fails where another class explains the words far better."""
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    sizes: Counter[str] = Counter()
    for texts, name in zip(captions, classes, strict=True):
        if name:
            sizes[name] += len(texts)
            uses[name].update(word for text in texts for word in set(words_of(text)))

    @cache
    def likelihoods(text: str) -> dict[str, float]:
        words = set(words_of(text))
        return {
            name: sum(log(uses[name][word] / size + _UNSEEN_SHARE) for word in words)
            for name, size in sizes.items()
        }

    def fits(text: str, name: str | None) -> bool:
        return not name or likelihoods(text)[name] >= max(likelihoods(text).values()) - _MARGIN

    return fits
