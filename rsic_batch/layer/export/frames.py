"""A user's GeoDataFrame as flat columns that every format can hold."""

from typing import TYPE_CHECKING

import pyarrow as pa

from rsic_batch.errors import InputError
from rsic_batch.layer.export.projection import with_shapes

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import Series


def frame_table(frame: "GeoDataFrame") -> pa.Table:
    """One batch, with a named index as columns and the layer's settings from `frame.attrs`."""
    indexes = [name for name in frame.index.names if name and name not in frame]
    plain = frame.reset_index(indexes) if indexes else frame
    plain = plain.drop(columns=frame.active_geometry_name)
    if "bbox" in plain and all(isinstance(box, dict) for box in plain["bbox"]):
        plain = plain.drop(columns="bbox")  # GeoParquet's, which is worked out again.
    names = [str(name) for name in plain.columns]
    folded = [name.casefold() for name in [*names, "geometry"]]
    if twice := sorted({name for name in folded if folded.count(name) > 1}):
        raise InputError(
            f"Two columns would be named {twice[0]}, since a GIS ignores case. Rename one."
        )
    columns = {name: _flat(column) for name, (_, column) in zip(names, plain.items(), strict=True)}
    notes = {key: value for key, value in frame.attrs.items() if str(key).startswith("RSIC_")}
    return with_shapes(columns, frame.geometry.to_numpy()).replace_schema_metadata(notes)


def _flat(column: "Series") -> pa.Array:
    """Text, numbers, truth values and times stay so. Anything else is written as text."""
    from pandas.api.types import infer_dtype

    if column.dtype == "category":
        column = column.astype(object)
    kinds = ("floating", "integer", "mixed-integer-float", "boolean", "datetime64", "date")
    if column.dtype != "geometry" and infer_dtype(column) in kinds:
        return pa.array(column, from_pandas=True)
    texts = column.astype(object).map(str, na_action="ignore").astype(object)
    return pa.array(texts, pa.string(), from_pandas=True)
