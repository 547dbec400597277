"""Add a layer up, as a whole or by district."""

import os
import warnings
from typing import TYPE_CHECKING

import numpy as np
import shapely

from rsic_batch.cluster.jobs import refuse_relative_output
from rsic_batch.errors import InputError
from rsic_batch.layer.export import check_target, write_frame
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.summary import Totals, add_up
from rsic_batch.scenes.features import Shapes, read_features, to_lon_lat

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Path = str | os.PathLike[str]
_DECIMALS = 6  # A square decimetre. Below that are only slivers from rounding.


def summarize(
    layer: Path,
    by: Shapes | None = None,
    output: Path | None = None,
    *,
    overwrite: bool = False,
) -> "GeoDataFrame":
    """Hectares of each class (`ha_CLASS`) and tiles with each tag (`tiles_TAG`).

    There is a row for each feature of `by`, with its own columns, index and CRS, or one row for the
    whole layer. `by` is a vector file, a GeoDataFrame or shapes in degrees. Tiles are cut at the
    borders, so counts of them may be fractions. Ground that scenes share counts once, from the
    newer. `output` is written as by `export`. Warns if the layer is unfinished or damaged, or if
    scenes that share ground have no date.
    """
    frame, totals = summary_of(layer, by, output, overwrite)
    if totals.note:
        warnings.warn(totals.note, stacklevel=2)
    return frame


def summary_of(
    layer: Path, by: Shapes | None, output: Path | None, overwrite: bool
) -> tuple["GeoDataFrame", Totals]:
    import geopandas
    import pandas

    opened = open_layer(layer)
    if output:
        refuse_relative_output(output)
        check_target(output, [by], overwrite, layer)
    if by is None:
        totals = add_up(opened)
        features = geopandas.GeoDataFrame(geometry=[totals.extent], crs="OGC:CRS84")
    else:
        features = read_features(by)
        districts = to_lon_lat(features)
        if not shapely.area(districts).any():
            raise InputError("--by holds no polygons, and points and lines have no hectares.")
        totals = add_up(opened, districts)
    columns = {f"ha_{name}": values for name, values in totals.hectares.items()}
    columns |= {f"tiles_{name}": values for name, values in totals.tiles.items()}
    if taken := [name for name in columns if name in features]:
        raise InputError(f"--by already has a column {taken[0]}. Rename or remove it.")
    added = pandas.DataFrame(
        {k: np.round(v, _DECIMALS) for k, v in columns.items()}, features.index
    )
    frame = pandas.concat([features, added], axis=1)
    if output:
        write_frame(frame, output, overwrite=overwrite, layer=layer)
    return frame, totals
