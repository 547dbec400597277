"""A part is one work unit's rows, with their embeddings in a file beside it."""

import io
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rsic_batch.layer.schema import REPEATING, SCHEMA, geo_schema
from rsic_batch.layer.upgrade import upgrade_rows
from rsic_batch.storage import Location

EMBEDDINGS = "_embeddings"
PLACEHOLDER = "empty.parquet"
_CHECKSUM_KEY = b"rsic:embeddings_crc32"


def part_name(scene_id: str, unit: int) -> str:
    return f"part-{scene_id}-{unit:05d}"


class Receipt(NamedTuple):
    """What was written for a unit. One whose tiles were all skipped has no Parquet file."""

    rows: int
    part_bytes: int
    embedding_bytes: int


@dataclass(frozen=True)
class Part:
    layer: Location
    name: str

    @property
    def file(self) -> Location:
        return self.layer / f"{self.name}.parquet"

    @property
    def embeddings_file(self) -> Location:
        return self.layer / EMBEDDINGS / f"{self.name}.npy"

    def read(self, columns: list[str] | None = None) -> pa.Table:
        """The rows, with the named columns or all of `SCHEMA`'s, whichever format wrote them."""
        return upgrade_rows(_rows(self.file.read(), columns), columns or SCHEMA.names)

    def embeddings(self) -> NDArray[np.float16]:
        """Unit vectors, [rows, dimensions], in the order of the part's rows."""
        return np.asarray(np.load(io.BytesIO(self.embeddings_file.read())))

    def write(self, rows: pa.Table, embeddings: NDArray[np.floating]) -> Receipt:
        """Publish `rows` (see `layer_table`) last, so that a part never lacks its embeddings."""
        stream = io.BytesIO()
        np.save(stream, embeddings.astype(np.float16))
        vectors = stream.getvalue()
        self.embeddings_file.publish(vectors)
        if not len(rows):
            return Receipt(0, 0, len(vectors))
        checksum = {_CHECKSUM_KEY: _checksum(vectors)}
        parquet = _parquet(rows.replace_schema_metadata(rows.schema.metadata | checksum))
        self.file.publish(parquet)
        return Receipt(len(rows), len(parquet), len(vectors))

    def rewrite(self, constants: Mapping[str, object]) -> Receipt:
        """Write it again in today's format, with one value in each of the given columns."""
        rows = self.read()
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        columns |= {name: [value] * len(rows) for name, value in constants.items()}
        return self.write(pa.Table.from_pydict(columns, geo_schema()), self.embeddings())

    def delete(self) -> None:
        self.file.delete()
        self.embeddings_file.delete()

    def verify(self) -> Receipt | None:
        """Read both files back against their checksums. None if either is absent or damaged."""
        try:
            vectors = self.embeddings_file.read()
            if not len(np.load(io.BytesIO(vectors))):
                return Receipt(0, 0, len(vectors))
            parquet = self.file.read()
        except (FileNotFoundError, ValueError, EOFError):
            return None
        try:
            rows = _rows(parquet)
        except (OSError, ValueError):  # All in memory by now, so the fault is the content's.
            return None
        if (rows.schema.metadata or {}).get(_CHECKSUM_KEY) != _checksum(vectors):
            return None
        return Receipt(len(rows), len(parquet), len(vectors))


def write_placeholder(layer: Location) -> None:
    """A file with no rows, since readers cannot open a folder with no Parquet file in it."""
    (layer / PLACEHOLDER).publish(_parquet(geo_schema().empty_table()))


def _checksum(data: bytes) -> bytes:
    return b"%08x" % zlib.crc32(data)


def _rows(parquet: bytes, columns: list[str] | None = None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(parquet), page_checksum_verification=True)
    return file.read(columns, use_threads=False)


def _parquet(table: pa.Table) -> bytes:
    stream = io.BytesIO()
    with pq.ParquetWriter(
        stream,
        table.schema,
        compression="zstd",
        write_page_checksum=True,
        # These two halve the size of a small scene's part, and the time to write it.
        use_dictionary=REPEATING,
        store_schema=False,
    ) as file:
        file.add_key_value_metadata(table.schema.metadata)
        if len(table):  # Validators reject an empty row group, which has no statistics.
            file.write_table(table)
    return stream.getvalue()
