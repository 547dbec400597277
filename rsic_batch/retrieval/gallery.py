"""The captioned examples that a model retrieves from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rsic_batch.retrieval.class_words import class_fit

# Who wrote an example's captions: its dataset, a model, a dataset that came after the tagger was
# trained ("tuning", with `rsic train --from`), or a user with `rsic gallery add` ("correction").
# In format 1 that command wrote "user" examples, which are retrieved like a dataset's.
Author = Literal["dataset", "model", "user", "tuning", "correction"]
_LATER = ["tuning", "correction"]


@dataclass(frozen=True)
class Gallery:
    embeddings: NDArray[np.float16]  # [N, E] unit rows
    ids: list[str]
    digests: list[str]  # of the pixels, to know an image under any name
    classes: list[str | None]
    captions: list[list[str]]
    authors: list[Author]
    tags: list[list[str]] = field(default_factory=list)
    coarse: list[bool] = field(default_factory=list)  # whether its pixels are
    sketches: list[bytes] = field(default_factory=list)  # by which a corrected tile is known
    vouched: list[bool] = field(default_factory=list)  # whether a user wrote or checked its caption

    def __post_init__(self) -> None:
        self.tags.extend([] for _ in self.ids[len(self.tags) :])
        self.sketches.extend(b"" for _ in self.ids[len(self.sketches) :])
        for flags in (self.coarse, self.vouched):
            flags.extend(False for _ in self.ids[len(flags) :])

    def __len__(self) -> int:
        return len(self.ids)

    def joined(self, newer: "Gallery") -> "Gallery":
        """Both galleries. Where they hold the same image, the newer captions stand.

        A correction replaces only a correction, so that other tiles retrieve what they did.
        """
        replaced = set(newer.digests)
        corrects = "correction" in newer.authors
        stays = [
            digest not in replaced or (corrects and author != "correction")
            for digest, author in zip(self.digests, self.authors, strict=True)
        ]
        kept = self.only(np.flatnonzero(stays).tolist())
        columns = {name: getattr(kept, name) + getattr(newer, name) for name in _TEXT_COLUMNS}
        return Gallery(np.concatenate([kept.embeddings, newer.embeddings]), **columns)

    def without_strays(self) -> "Gallery":
        """Less the model's captions whose words fit another class, and examples left with none.

        They echo the datasets, which call some houses farmland and some warehouses parked cars.
        """
        if "model" not in self.authors:
            return self
        fits = class_fit(self.captions, self.classes)
        captions = [
            [text for text in texts if author != "model" or fits(text, name)]
            for texts, name, author in zip(self.captions, self.classes, self.authors, strict=True)
        ]
        kept = [row for row, texts in enumerate(captions) if texts]
        return replace(self, captions=captions).only(kept)

    def later(self) -> "Gallery":
        """The examples that lessons are learnt from: corrections, and fine-tuning's."""
        return self.only(np.flatnonzero(np.isin(self.authors, _LATER)).tolist())

    def only(self, rows: list[int]) -> "Gallery":
        columns = {name: [getattr(self, name)[row] for row in rows] for name in _TEXT_COLUMNS}
        return Gallery(self.embeddings[rows], **columns)

    def captions_of(self, rows: Sequence[int] | NDArray[np.int64]) -> list[list[str]]:
        return [self.captions[row] for row in rows]

    def write(self, file: Path, encoder: str) -> None:
        """`encoder` is the checksum of the weights that made the embeddings."""
        flat = pa.array(self.embeddings.ravel(), pa.float16())
        columns = {name: getattr(self, name) for name in _TEXT_COLUMNS}
        columns["embeddings"] = pa.FixedSizeListArray.from_arrays(flat, self.embeddings.shape[1])
        table = pa.table(columns, metadata={"encoder": encoder})
        pq.write_table(table, file, compression="zstd", use_dictionary=False)

    @classmethod
    def read(cls, file: Path, vectors: bool = True) -> "Gallery":
        """Without `vectors`, for a caller whose index holds them, the embeddings are [N, 0]."""
        return cls._of(pq.ParquetFile(file).read(None if vectors else _TEXT_COLUMNS))

    @classmethod
    def read_later(cls, file: Path) -> "Gallery":
        """As `read(file).later()`, without holding the rest."""
        return cls._of(pq.read_table(file, filters=[("authors", "in", _LATER)]))

    @classmethod
    def _of(cls, table: pa.Table) -> "Gallery":
        vectors = "embeddings" in table.column_names
        flat = (
            table["embeddings"].combine_chunks().flatten() if vectors else np.empty(0, np.float16)
        )
        columns = table.select(set(_TEXT_COLUMNS) & set(table.column_names)).to_pydict()
        return cls(np.reshape(flat, (len(table), len(flat) // len(table))), **columns)

    @staticmethod
    def encoder_of(file: Path) -> str:
        return str(pq.read_schema(file).metadata[b"encoder"].decode())


_TEXT_COLUMNS = [each.name for each in fields(Gallery) if each.name != "embeddings"]
