"""The search index's copy of a layer's rows: a few large files that open without being read.

Each segment names the exact parts it was made from, so it is used only while they are unchanged.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rsic_batch.layer.gaps import read_sound
from rsic_batch.layer.parts import Part
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.schema import REPEATING, SCHEMA
from rsic_batch.layer.search.postings import Postings, by_tag, invert
from rsic_batch.layer.search.store import digest, index_folder, is_sound, load_batch, save_batch
from rsic_batch.layer.stream import read_each

SEGMENT_TILES = 250_000
_ORDER = [
    ("scene_class", "ascending"),
    ("caption", "ascending"),
    ("unfamiliar", "ascending"),
    ("confidence", "descending"),
]


@dataclass(frozen=True)
class Embeddings:
    """Where a segment's vectors are. Small enough to send to a Ray worker."""

    parts: list[Part]
    order: NDArray[np.int32]

    def read(self) -> NDArray[np.float16]:
        return np.concatenate(list(read_each(self.parts, _verified_embeddings)))[self.order]

    def compress(self) -> bytes:
        from rsic_batch.retrieval.compressed import compress  # A small layer needs no FAISS.

        return compress(self.read())


class Segment:
    """The rows of some parts. Equal captions are together, the most confident first."""

    def __init__(self, layer: Layer, file: Path) -> None:
        self.file = file
        self.rows = load_batch(file)
        contents = json.loads(self.rows.schema.metadata[b"parts"])
        self.stamps: dict[str, str] = {name: stamp for name, stamp, _ in contents}
        self._layer = layer.location

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def postings(self) -> dict[str, Postings]:
        file = self.file.with_suffix(".tags")
        if not is_sound(file):
            save_batch(file, invert(self.rows))
        return by_tag(load_batch(file))

    def embeddings(self) -> Embeddings:
        parts = [Part(self._layer, name) for name in self.stamps]
        return Embeddings(parts, self.rows["source_row"].to_numpy())

    def row_of(self, tile_id: str) -> int | None:
        candidates = np.flatnonzero(self.rows["id_hash"].to_numpy() == _id_hash(tile_id)).tolist()
        return next((r for r in candidates if self.rows["tile_id"][r].as_py() == tile_id), None)


def current_segments(layer: Layer) -> list[Segment]:
    """Segments that hold each readable part once. Only what has changed is made again."""
    folder = index_folder(layer)
    missing = {name: f"{file.size}-{file.mtime_ns}" for name, file in layer.files.items()}
    segments = []
    for segment in _saved_segments(layer, folder):
        if segment.stamps.items() <= missing.items():
            segments.append(segment)
            for name in segment.stamps:
                del missing[name]
    if any(read_sound([Part(layer.location, name) for name in missing], Part.read, [])):
        # New parts join the unfilled segment, or many small additions would make many segments.
        for unfilled in [segment for segment in segments if len(segment) < SEGMENT_TILES]:
            segments.remove(unfilled)
            missing |= unfilled.stamps
        segments += _write_segments(layer, folder, missing)
    in_use = {segment.file.stem for segment in segments}
    for file in folder.glob("segment-*"):
        if file.stem not in in_use:
            file.unlink(missing_ok=True)
    return sorted(segments, key=lambda segment: min(segment.stamps))


def _saved_segments(layer: Layer, folder: Path) -> Iterator[Segment]:
    for file in filter(is_sound, sorted(folder.glob("segment-*.arrow"))):
        with suppress(FileNotFoundError):  # Another search has just replaced it.
            segment = Segment(layer, file)
            if set(SCHEMA.names) <= set(segment.rows.schema.names):
                yield segment


def _write_segments(layer: Layer, folder: Path, stamps: dict[str, str]) -> Iterator[Segment]:
    def write(held: dict[str, pa.Table]) -> Segment:
        contents = json.dumps([(name, stamps[name], len(held[name])) for name in held])
        file = folder / f"segment-{digest(contents)}.arrow"
        save_batch(file, _segment_rows(pa.concat_tables(held.values()), contents))
        return Segment(layer, file)

    held: dict[str, pa.Table] = {}
    tiles = 0
    for part, rows in read_sound([Part(layer.location, n) for n in sorted(stamps)], Part.read, []):
        held[part.name] = rows
        tiles += len(rows)
        if tiles >= SEGMENT_TILES:
            yield write(held)
            held, tiles = {}, 0
    if held:
        yield write(held)


def _verified_embeddings(part: Part) -> NDArray[np.float16]:
    if not part.verify():
        raise ValueError("its embeddings are missing or damaged.")
    return part.embeddings()


def _segment_rows(rows: pa.Table, contents: str) -> pa.RecordBatch:
    order = pc.sort_indices(rows, _ORDER)
    columns = {name: rows[name].take(order).combine_chunks() for name in rows.column_names}
    columns |= {name: columns[name].dictionary_encode() for name in REPEATING}
    columns["source_row"] = order.cast(pa.int32())
    columns["id_hash"] = pa.array(map(_id_hash, columns["tile_id"].to_pylist()), pa.uint32())
    return pa.record_batch(columns, metadata={"parts": contents})


def _id_hash(tile_id: str) -> int:
    return zlib.crc32(tile_id.encode(errors="replace"))
