"""For each tag, the tiles of a segment that have it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rsic_batch.layer.search.ranking import Floats, Rows

LIKELIEST = 1000  # So many of a tag's best tiles are kept in order.
_SCHEMA = pa.schema(
    {
        "tag": pa.string(),
        "rows": pa.large_list(pa.int64()),
        "chances": pa.large_list(pa.float32()),
        "likeliest": pa.list_(pa.int64()),
    }
)


class Postings(NamedTuple):
    rows: Rows  # Ascending.
    chances: Floats
    likeliest: Rows

    def chances_at(self, rows: Rows) -> Floats:
        """0 for a tile that lacks the tag."""
        places = np.minimum(np.searchsorted(self.rows, rows), len(self.rows) - 1)
        return np.where(self.rows[places] == rows, self.chances[places], 0)


def invert(rows: pa.RecordBatch) -> pa.RecordBatch:
    """From a row for each tile to a row for each tag."""
    lists = pc.split_pattern(rows["tags"].dictionary_decode(), ";")
    tags, owners = lists.flatten().dictionary_encode(), lists.value_parent_indices().to_numpy()
    chances = pc.split_pattern(rows["tag_probabilities"], ";").flatten().cast("float32").to_numpy()
    confidence, unfamiliar = (rows[n].to_numpy(False)[owners] for n in ("confidence", "unfamiliar"))
    columns: list[list[object]] = [tags.dictionary.to_pylist(), [], [], []]
    for number in range(len(tags.dictionary)):
        own = np.flatnonzero(tags.indices.to_numpy() == number)
        best = own[np.lexsort((-confidence[own], -chances[own], unfamiliar[own]))[:LIKELIEST]]
        for column, values in zip(
            columns[1:], (owners[own], chances[own], owners[best]), strict=True
        ):
            column.append(values)
    return pa.record_batch(columns, _SCHEMA)


def by_tag(inverted: pa.RecordBatch) -> dict[str, Postings]:
    return {
        tag: Postings(*(inverted[name][place].values.to_numpy() for name in Postings._fields))
        for place, tag in enumerate(inverted["tag"].to_pylist())
    }
