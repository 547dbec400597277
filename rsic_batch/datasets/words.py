"""The words that name a dataset's tags."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rsic_batch.datasets.example import Example
from rsic_batch.datasets.files import WORDS, read_text
from rsic_batch.datasets.rows import tags_of, text_of
from rsic_batch.errors import InputError
from rsic_batch.models.lexicon import plain_tag
from rsic_batch.models.spec import Tag
from rsic_batch.storage import Location, locate


def read_tags(
    datasets: Sequence[str | Path], examples: Iterable[Example], known: Iterable[Tag] = ()
) -> tuple[Tag, ...]:
    """Every tag, or none if no example has one.

    A tag's words are those in a `words.tsv` beside a listing, or else in `known`, or else its name.
    """
    used = sorted({tag for example in examples for tag in example.labels.tags})
    tags = {name: plain_tag(name) for name in used} | {tag.name: tag for tag in known}
    for place in map(locate, datasets if used else ()):
        if (file := (place.parent if place.is_file() else place) / WORDS).is_file():
            tags |= {tag.name: tag for tag in _read(file)}
    return tuple(tags.values()) if used else ()


def _read(file: Location) -> Iterable[Tag]:
    lines = csv.reader(io.StringIO(read_text(file), newline=""), delimiter="\t")
    rows = [(number, [*map(text_of, cells), "", ""]) for number, cells in enumerate(lines, 1)]
    starts = [i for i, (_, cells) in enumerate(rows) if cells[0].lower() == "tag"]
    if not starts or rows[starts[0]][1][1].lower() != "words":
        raise InputError(f"{file} needs the columns tag, words and also_true_of, between tabs.")
    for number, (name, words, also, *_) in (r for r in rows[starts[0] + 1 :] if r[1][0]):
        words = words or plain_tag(name.lower()).words
        try:
            re.compile(words)
        except re.error as error:
            raise InputError(
                f"{file}, row {number}: words is no regular expression ({error})."
            ) from error
        yield Tag(name.lower(), words, tags_of(also))
