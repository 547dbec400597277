"""What a search gives back."""

from typing import Any, NamedTuple

import pyarrow as pa
import shapely

from rsic_batch.layer.search.ranking import Ranking


class Hits(NamedTuple):
    rows: pa.Table  # The layer's columns, `score` and `uncertain`, best first.
    note: str | None = None  # Why there are none, why they may be amiss, or what the layer lacks.

    def records(self) -> list[dict[str, Any]]:
        """The rows as JSON can hold them, with a GeoJSON geometry and a point inside it."""
        records: list[dict[str, Any]] = self.rows.to_pylist()
        for record in records:
            footprint = shapely.from_wkb(record["geometry"])
            record["geometry"] = shapely.geometry.mapping(footprint)
            record["longitude"], record["latitude"] = footprint.point_on_surface().coords[0]
            record["acquired"] = record["acquired"] and record["acquired"].isoformat()
        return records


def explain(
    text: str | None, ranking: Ranking, found: bool, filtered: bool, by_example: bool
) -> str | None:
    if not ranking.literal:
        if ranking.unknown_words:
            unknown = ", ".join(f'"{word}"' for word in ranking.unknown_words)
            reason = f"The model has no words for {unknown}"
        else:
            reason = f'No caption in this layer says "{text}"'
        if found:
            return f"{reason}. These are the nearest in meaning."
        if not filtered:
            return f"{reason}, and nothing here is close in meaning."
    if found:
        return None
    tile = "No tile that passes the filters" if filtered else "No tile"
    if text is not None:
        return f'{tile} matches "{text}".'
    if by_example:
        return f"{tile} is alike."
    return "No tile passes the filters." if filtered else "There are no tiles to show."
