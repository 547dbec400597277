"""Open a layer that exists."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import fs

from rsic_batch.errors import InputError
from rsic_batch.layer.manifest import Manifest
from rsic_batch.layer.parts import PLACEHOLDER, Part
from rsic_batch.layer.schema import SCHEMA
from rsic_batch.layer.stream import read_each
from rsic_batch.storage import Location, locate, storage_errors

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

INDEX = "_index"
_SAMPLED_PARTS = 16


def open_layer(location: str | os.PathLike[str] | Location) -> "Layer":
    """The layer in a folder or under a bucket prefix. Only its manifest is read yet."""
    folder = locate(location)
    with storage_errors("read", folder):
        return Layer(folder, Manifest.read(folder))


def refuse_inside_a_layer(target: Location) -> None:
    """Other tools read a layer's folder whole, with all that lies below it."""
    folder = target.parent
    while folder.name:
        try:
            Manifest.read(folder)
        except (InputError, OSError):  # No layer, or a prefix that these keys cannot see.
            folder = folder.parent
        else:
            raise InputError(
                f"{target} is inside a layer, {folder}, where readers would take it for some of "
                "its rows. Write it to another folder."
            )


def part_files(layer: Location) -> dict[str, fs.FileInfo]:
    """The Parquet files that other tools would read, by name, in order. Some may be strays."""
    names = {entry.base_name: entry for entry in layer.entries()}
    return {
        name.removesuffix(".parquet"): names[name]
        for name in sorted(names)
        if name.endswith(".parquet") and not name.startswith(("_", ".")) and name != PLACEHOLDER
    }


@dataclass(frozen=True)
class Layer:
    """A snapshot: the parts are listed once, on first use."""

    location: Location
    manifest: Manifest

    @cached_property
    def files(self) -> dict[str, fs.FileInfo]:
        """The parts that the manifest plans and that are there, by name."""
        planned = self.manifest.part_names()
        with storage_errors("read", self.location):
            return {n: file for n, file in part_files(self.location).items() if n in planned}

    @cached_property
    def parts(self) -> list[Part]:
        """In order of name. Each has at least one row."""
        return [Part(self.location, name) for name in self.files]

    @cached_property
    def version(self) -> str:
        """Changes when a part is added, removed or rewritten: the key for derived indexes."""
        listing = [(name, file.size, file.mtime_ns) for name, file in self.files.items()]
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]

    def common_captions(self, count: int) -> list[str]:
        """The most frequent in a few parts spread over the layer, so any size takes a moment."""
        sample = self.parts[:: -(-len(self.parts) // _SAMPLED_PARTS) or 1]
        captions = Counter(c for part in sample for c in part.read(["caption"])[0].to_pylist())
        return [caption for caption, _ in captions.most_common(count)]

    def read(self) -> "GeoDataFrame":
        """Every row, in memory. Raises `InputError` if a part fails its checksums."""
        parts = read_each(self.parts, lambda part: part.read(SCHEMA.names).cast(SCHEMA))
        rows = pa.concat_tables([SCHEMA.empty_table(), *parts])
        return to_geodataframe(rows.replace_schema_metadata(self.provenance))

    @property
    def provenance(self) -> dict[str, str]:
        """Metadata for rows that leave the layer: how they were cut, and what they first said."""
        return {
            "RSIC_SETTINGS": self.manifest.settings.model_dump_json(),
            "RSIC_LAYER": self.location.url,
            "RSIC_MODEL": self.manifest.model.fingerprint,
        }


def to_geodataframe(rows: pa.Table) -> "GeoDataFrame":
    """Rows of a layer as `geopandas.read_parquet` gives them: with no `bbox` column."""
    from geopandas import GeoDataFrame, GeoSeries

    frame = rows.select([name for name in rows.column_names if name != "bbox"]).to_pandas()
    frame["geometry"] = GeoSeries.from_wkb(frame["geometry"], crs="OGC:CRS84")
    frame = GeoDataFrame(frame)
    notes = (rows.schema.metadata or {}).items()
    frame.attrs = {key.decode(): text.decode() for key, text in notes if key.startswith(b"RSIC_")}
    return frame
