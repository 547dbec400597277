"""Tables of image and caption: CSV as spreadsheets save it, JSON Lines and Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import inf
from typing import Any

import pyarrow.parquet as pq

from rsic_batch.datasets.example import Labels
from rsic_batch.datasets.files import read_text
from rsic_batch.datasets.rows import Row, tags_of, text_of
from rsic_batch.errors import InputError
from rsic_batch.storage import Location

# Headers in lower case with nothing but their letters, the likeliest first.
_HEADERS = {
    "image": (
        "imagepath",
        "filename",
        "filepath",
        "imagefile",
        "imagename",
        "image",
        "file",
        "path",
    ),
    "caption": ("caption", "captions", "text", "description", "sentence", "sentences"),
    "class": ("class", "sceneclass", "category", "label"),
    "split": ("split", "set", "subset"),
    "tags": ("tags",),
    "maybe": ("maybe",),
    "width_m": ("widthm",),
    "source": ("source",),
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_NEEDS = 'It needs the columns "image" and "caption", and may have "class", "tags" and "split".'

Columns = dict[str, list[int]]


def read_csv(file: Location) -> Iterator[Row]:
    """Rows are numbered as a spreadsheet shows them."""
    lines = io.StringIO(read_text(file), newline="").readlines()
    number, delimiter, header, columns = _find_header(file, lines)
    rest = lines[number:]
    try:
        for cells in csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            origin = f"{file.name}, row {number}"
            if any(map(text_of, cells[len(header) :])):
                raise InputError(
                    f"{file}, row {number}: it has more cells than the header. "
                    f"Put quotes around a caption that holds {delimiter!r}."
                )
            if cells != header:
                yield from _row(origin, cells + [""] * len(header), columns)
    except csv.Error as error:
        raise InputError(f"{file}, row {number + 1}: {error}. Check its quotes.") from error


def read_json_lines(file: Location) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(read_text(file), newline=None), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError as error:
                raise InputError(f"{file}, line {number}: this is not JSON. Correct it.") from error
            yield from read_record(f"{file.name}, line {number}", record)


def read_record(origin: str, record: Any) -> Iterator[Row]:
    """One JSON object. Writers leave empty values out, so it may have no caption."""
    columns = _columns(record if isinstance(record, dict) else [])
    if not columns["image"]:
        raise InputError(f"{origin}: it names no image. {_NEEDS}")
    yield from _row(origin, list(record.values()), columns)


def read_parquet(file: Location) -> Iterator[Row]:
    with pq.ParquetFile(file.path, filesystem=file.filesystem) as table:
        columns = _columns(table.schema_arrow.names)
        if not (columns["image"] and columns["caption"]):
            raise InputError(f"{file} has the columns {table.schema_arrow.names}. {_NEEDS}")
        records = (record for batch in table.iter_batches(256) for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield from _row(f"{file.name}, row {number}", list(record.values()), columns)


def _find_header(file: Location, lines: list[str]) -> tuple[int, str, list[str], Columns]:
    """The first line that names an image and a caption, whatever title stands above it."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = _columns(header)
            if columns["image"] and columns["caption"]:
                return number, delimiter, header, columns
    raise InputError(f"{file} has no header that names the images and their captions. {_NEEDS}")


def _columns(header: Iterable[str]) -> Columns:
    """Where each field is. "Caption 1" and "caption_2" are both captions."""
    plain = [re.sub("[^a-z]", "", name.lower()) for name in header]
    columns = {}
    for field, spellings in _HEADERS.items():
        spelling = next((each for each in spellings if each in plain), None)
        columns[field] = [i for i, name in enumerate(plain) if name == spelling]
    return columns


def _row(origin: str, cells: Sequence[Any], columns: Columns) -> Iterator[Row]:
    """Nothing for an empty row."""
    image, scene_class, split, tags, maybe, width, source = (
        cells[columns[field][0]] if columns[field] else None
        for field in ("image", "class", "split", "tags", "maybe", "width_m", "source")
    )
    captions = [text for i in columns["caption"] for text in _texts(origin, cells[i])]
    if isinstance(image, dict | bytes):
        raise InputError(f"{origin}: the image is in the table. Save it as a file, and name that.")
    if text_of(image) or any(captions):
        labels = Labels(tags_of(tags), tags_of(maybe), _metres(origin, width), text_of(source))
        yield Row(
            origin, text_of(image), captions, text_of(scene_class), text_of(split), labels=labels
        )


def _metres(origin: str, cell: Any) -> float | None:
    """A comma or a point marks decimals, but 1.280 is refused, since it may be thousands."""
    if (text := text_of(cell)).lower() in ("", "nan"):
        return None
    doubtful = isinstance(cell, str) and re.fullmatch(r"([1-9]\d?\.|\d+,)\d{3}", text)
    with suppress(ValueError):
        if not doubtful and 0 < (metres := float(text.replace(",", "."))) < inf:
            return metres
    raise InputError(f"{origin}: width_m is {text!r}. Give metres above 0, such as 1280 or 76.8.")


def _texts(origin: str, cell: Any) -> list[str]:
    values = cell if isinstance(cell, list) else [cell]
    texts = [text_of(value) for value in values]
    if any(text.startswith(("['", '["', "{'")) for text in texts):
        raise InputError(f"{origin}: the caption is not plain text. Give each its own row.")
    return texts
