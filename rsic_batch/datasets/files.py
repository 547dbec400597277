"""Finding a dataset's files: its listings, and the image that a listing's name means."""

import json
import posixpath
from collections import defaultdict
from functools import cached_property
from pathlib import PureWindowsPath

from rsic_batch.datasets.splits import split_of_file
from rsic_batch.errors import InputError
from rsic_batch.storage import Location, is_url, locate

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".gpkg", ".geojson")
WORDS = "words.tsv"
_LABELS = "labels.csv"  # Beside other tables, this one is the listing.


def read_text(file: Location) -> str:
    content = file.read()
    try:
        return content.decode(json.detect_encoding(content))  # UTF-8, or as its mark says
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: this is not UTF-8. Save it as UTF-8.") from error


def find_listings(folder: Location) -> list[Location]:
    """The folder's one listing, or its listing for each split."""
    coco = folder / "annotations"
    files = [folder / name for name in _file_names(folder) if not name.startswith((".", "~"))]
    files += [coco / name for name in _file_names(coco) if name.startswith("captions")]
    listings = [file for file in files if file.suffix in SUFFIXES and file.name != WORDS]
    listings = [file for file in listings if file.name.lower() == _LABELS] or listings
    if not listings:
        raise InputError(
            f"{folder} holds no list of captions ({', '.join(SUFFIXES)}). "
            "Add a CSV file with the columns image and caption."
        )
    if len(listings) > 1 and not all(split_of_file(file.name) for file in listings):
        names = ", ".join(file.name for file in listings[:5])
        raise InputError(f"{folder} holds several lists ({names}). Name the file to read.")
    return listings


class ImageFinder:
    """Folders are listed, not probed, so a bucket is asked once for a thousand images."""

    def __init__(self, root: Location) -> None:
        self._root = root
        self._listed: dict[Location, set[str]] = {}

    def find(self, name: str) -> Location:
        """The file so named from the root, or else the one below it whose path ends alike."""
        path = name.replace("\\", "/")
        file = locate(path) if is_url(path) else self._from_root(path)
        folder = file.parent
        if folder not in self._listed:
            self._listed[folder] = set(_file_names(folder))
        if file.name in self._listed[folder]:
            return file
        matches = self._ending_like(path)
        if len(matches) > 1:
            raise InputError(f"{name} could be {matches[0]} or {matches[1]}. Give its folder too.")
        if not matches:
            raise InputError(f"{name} is not in {self._root}. Correct the name, or remove the row.")
        return self._root / matches[0]

    def _from_root(self, path: str) -> Location:
        joined = posixpath.normpath(posixpath.join(self._root.path, path))
        return Location(self._root.url.removesuffix(self._root.path) + joined)

    def _ending_like(self, path: str) -> list[str]:
        """Letter case is ignored, as on Windows. Another machine's path holds ours at its end."""
        wanted = "/" + posixpath.normpath(path).casefold()
        candidates = self._by_name.get(posixpath.basename(wanted), [])
        if PureWindowsPath(path).root:
            inside = [each for each in candidates if wanted.endswith("/" + each.casefold())]
            return sorted(inside, key=len)[-1:]
        return [each for each in candidates if ("/" + each.casefold()).endswith(wanted)]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for entry in self._root.entries(recursive=True):
            if entry.is_file:
                paths[entry.base_name.casefold()].append(entry.path[len(self._root.path) + 1 :])
        return {name: sorted(each) for name, each in paths.items()}


def _file_names(folder: Location) -> list[str]:
    try:
        return sorted(entry.base_name for entry in folder.entries() if entry.is_file)
    except NotADirectoryError:
        return []
