"""From a dataset's location to its examples, whatever its format."""

import csv
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from rsic_batch.datasets import published, tables
from rsic_batch.datasets.assemble import Dataset, assemble
from rsic_batch.datasets.example import Example
from rsic_batch.datasets.files import SUFFIXES, find_listings
from rsic_batch.datasets.rows import Row
from rsic_batch.datasets.splits import split_of_file
from rsic_batch.errors import InputError
from rsic_batch.layer import MANIFEST
from rsic_batch.storage import Location, locate

if TYPE_CHECKING:
    from rsic_batch.datasets.corrections import ChangedRows

logger = logging.getLogger(__name__)

_READERS = {
    ".json": published.read_json,
    ".jsonl": tables.read_json_lines,
    ".ndjson": tables.read_json_lines,
    ".csv": tables.read_csv,
    ".tsv": tables.read_csv,
    ".txt": tables.read_csv,
    ".parquet": tables.read_parquet,
}


def read_dataset(
    location: str | Path, hold_out: bool = True, choose: "ChangedRows | None" = None
) -> list[Example]:
    """Every captioned image of a dataset, in the order that it lists them.

    A dataset that names no splits gets seeded ones, or is all "train" without `hold_out`.
    Of a map, `choose` takes some rows only.
    """
    dataset = survey(location, hold_out, choose)
    if errors := [problem for problem in dataset.problems if problem.is_error]:
        more = f" `rsic check` lists all {len(errors):,} errors." if errors[1:] else ""
        raise InputError(f"{errors[0]}{more}")
    if not dataset.examples:
        raise InputError(f"{location} has no image with a caption. Add some.")
    for kind, count in Counter(problem.kind for problem in dataset.problems).items():
        logger.warning("%s: left out %d (%s). `rsic check` lists them.", location, count, kind)
    return dataset.examples


def survey(
    location: str | Path, hold_out: bool = True, choose: "ChangedRows | None" = None
) -> Dataset:
    """The usable examples, and what is wrong with the rest. No image is opened."""
    place = locate(location)
    try:
        if not place.exists():
            raise InputError(f"{place} does not exist. Give a dataset's folder or its captions.")
        is_file = place.is_file()
        listings = [place] if is_file or (place / MANIFEST).is_file() else find_listings(place)
        root = place.parent if is_file else place
        if is_file and root.name == "annotations":  # COCO keeps its images beside this folder.
            root = root.parent
        if all(map(_is_map, listings)):
            from rsic_batch.datasets.maps import read_maps  # Only these need the GIS libraries.

            return read_maps(listings, root, hold_out, choose)
        return assemble([row for file in listings for row in _rows(file)], root, hold_out)
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{place} cannot be read: {error}") from error


def _is_map(listing: Location) -> bool:
    if not listing.is_file() or listing.suffix in (".gpkg", ".geojson"):
        return True
    if listing.suffix != ".parquet":
        return False
    return "col_off" in pq.read_schema(listing.path, filesystem=listing.filesystem).names


def _rows(file: Location) -> list[Row]:
    if file.suffix not in _READERS:
        raise InputError(f"{file} is no list of captions. Save it as {', '.join(SUFFIXES)}.")
    split = split_of_file(file.name) or ""
    return [replace(row, split=row.split or split) for row in _READERS[file.suffix](file)]
