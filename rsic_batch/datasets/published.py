"""The JSON files of published datasets: RSICD, UCM, Sydney, Karpathy's split, COCO and NWPU."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from rsic_batch.datasets.files import read_text
from rsic_batch.datasets.rows import Row, text_of
from rsic_batch.datasets.tables import read_record
from rsic_batch.errors import InputError
from rsic_batch.storage import Location


def read_json(file: Location) -> list[Row]:
    try:
        content = json.loads(read_text(file))
    except ValueError as error:
        raise InputError(f"{file} is not JSON: {error}. Correct it, or fetch it again.") from error
    try:
        if isinstance(content, list):
            return [row for each in _numbered(file, content) for row in read_record(*each)]
        if "annotations" in content:
            return list(_coco(file, content))
        return list(_karpathy(file, content) if "images" in content else _nwpu(file, content))
    except (KeyError, TypeError, AttributeError) as error:
        cause = f": an entry has no {error}" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{file} is not laid out as RSICD, COCO or NWPU captions are{cause}. "
            "Correct it, or give a CSV file with the columns image and caption."
        ) from error


def _karpathy(file: Location, content: Any) -> Iterator[Row]:
    """RSICD, UCM and Sydney took this layout."""
    classes = _classes_in_text_files(file.parent)
    for origin, entry in _numbered(file, content["images"]):
        yield Row(
            origin,
            "/".join(filter(None, [entry.get("filepath"), entry["filename"]])),
            [text_of(sentence["raw"]) for sentence in entry["sentences"]],
            text_of(entry.get("class")) or classes.get(entry["filename"], ""),
            text_of(entry.get("split")),
        )


def _coco(file: Location, content: Any) -> Iterator[Row]:
    captions = defaultdict(list)
    for annotation in content["annotations"]:
        captions[annotation["image_id"]].append(text_of(annotation["caption"]))
    for origin, entry in _numbered(file, content["images"]):
        yield Row(origin, text_of(entry["file_name"]), captions.pop(entry["id"], []))
    for image_id, orphans in captions.items():
        yield Row(f"{file.name}, image_id {image_id}", "", orphans)


def _nwpu(file: Location, content: Any) -> Iterator[Row]:
    for scene_class, entries in content.items():
        for number, entry in enumerate(entries, 1):
            yield Row(
                f"{file.name}, {scene_class} entry {number}",
                text_of(entry["filename"]),
                [text_of(value) for key, value in entry.items() if key.startswith("raw")],
                scene_class,
                text_of(entry.get("split")),
            )


def _classes_in_text_files(root: Location) -> dict[str, str]:
    """RSICD's `txtclasses_rsicd/Airport.txt` lists the images of the class Airport."""
    folders = [
        root / entry.base_name
        for entry in root.entries()
        if not entry.is_file and "class" in entry.base_name.lower()
    ]
    files = sorted(
        (each / entry.base_name for each in folders for entry in each.entries()), key=str
    )
    return {
        name.strip(): PurePosixPath(file.name).stem
        for file in files
        if file.suffix == ".txt" and not file.name.startswith(".")
        for name in read_text(file).splitlines()
    }


def _numbered(file: Location, entries: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{file.name}, entry {number}", entry) for number, entry in enumerate(entries, 1))
