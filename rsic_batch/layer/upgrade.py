"""The only place that knows older layer formats. They are upgraded as they are read."""

from collections.abc import Sequence

import pyarrow as pa

from rsic_batch.layer.schema import SCHEMA


def upgrade_rows(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    """`rows` with the columns `names`. Format 1 lacks `bands` and `tags`."""
    for position, name in enumerate(names):
        if name not in rows.schema.names:
            kind = SCHEMA.field(name).type
            rows = rows.add_column(position, pa.field(name, kind), pa.nulls(len(rows), kind))
    return rows
