"""Count a dataset and find its faults, reading every image once."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rsic_batch.datasets.example import Example, digest, in_threads
from rsic_batch.datasets.read import survey
from rsic_batch.datasets.rows import Problem
from rsic_batch.datasets.splits import SPLITS
from rsic_batch.errors import RsicError

MAX_CAPTION_WORDS = 30  # A captioner learns 30 tokens, and each word is at least one.


@dataclass(frozen=True)
class Report:
    images: int
    captions: int
    splits: dict[str, int]
    seeded_split: bool
    classes: dict[str, int]
    problems: list[Problem]


def check(dataset: str | Path) -> Report:
    """A dataset's counts, and each fault with its file and row, errors first."""
    found = survey(dataset)
    examples = found.examples
    problems = [*found.problems, *_image_problems(examples), *_long_captions(examples)]
    if not examples:
        problems.append(Problem("no images", str(dataset), "it has no image with a caption."))
    return Report(
        images=len(examples),
        captions=sum(len(example.captions) for example in examples),
        splits={split: sum(example.split == split for example in examples) for split in SPLITS},
        seeded_split=found.seeded_split,
        classes=dict(Counter(sorted(each.scene_class for each in examples if each.scene_class))),
        problems=sorted(problems, key=lambda problem: not problem.is_error),
    )


def _image_problems(examples: list[Example]) -> Iterator[Problem]:
    copies = defaultdict(list)
    for example, found in zip(examples, in_threads(_digest_or_problem, examples), strict=True):
        if isinstance(found, Problem):
            yield found
        else:
            copies[found].append(example)
    for group in copies.values():
        first, *others = sorted(group, key=lambda example: SPLITS.index(example.split))
        for copy in others:
            if copy.split != first.split:
                message = (
                    f"{copy.id} ({copy.split}) has the same pixels as {first.id} ({first.split}; "
                    f"{first.origin}), so it is not held out. Remove one of them."
                )
                yield Problem("duplicate across splits", copy.origin, message)


def _digest_or_problem(example: Example) -> str | Problem:
    try:
        return digest(example)
    except RsicError as error:
        return Problem("unreadable image", example.origin, str(error))


def _long_captions(examples: list[Example]) -> Iterator[Problem]:
    for example in examples:
        words = max(len(caption.split()) for caption in example.captions)
        if words > MAX_CAPTION_WORDS:
            message = f"{example.id} has a caption of {words} words. Training cuts it short."
            yield Problem("long caption", example.origin, message, is_error=False)
