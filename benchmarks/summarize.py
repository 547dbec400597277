"""`summarize` against geopandas' `overlay`, on a generated layer and districts. Linux only.

    python -m benchmarks.summarize [--tiles 1000000] [--polygons 1000]

Both go from the layer's folder and a GeoPackage to hectares by district and class, each in its own
process. The districts are Voronoi cells in UTM with winding borders, a vertex every 200 m.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import geopandas
import numpy as np
import pandas
import shapely

from benchmarks.search_layers import generate_layer
from benchmarks.search_speed import in_new_process
from rsic_batch.api.summarize import summarize

_EQUAL_AREA = "EPSG:6933"
Method = Callable[[Path, Path], pandas.DataFrame]


def write_districts(layer: Path, count: int, file: Path) -> None:
    outline = summarize(layer)
    outline = outline.to_crs(outline.estimate_utm_crs())
    box = outline.total_bounds
    seeds = np.random.default_rng(0).uniform(box[:2], box[2:], (count, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds)))
    cells = shapely.segmentize(cells & shapely.box(*box), 200)
    cells = shapely.transform(cells, lambda xy: xy + 60 * np.sin(xy[:, ::-1] * math.tau / 1500))
    columns = {"district": np.arange(count)}
    geopandas.GeoDataFrame(columns, geometry=shapely.make_valid(cells), crs=outline.crs).to_file(
        file
    )


def ours(layer: Path, districts: Path) -> pandas.DataFrame:
    found = summarize(layer, districts).set_index("district").filter(regex="^ha_")
    return found.rename(columns=lambda name: name.removeprefix("ha_"))


def overlay(layer: Path, districts: Path) -> pandas.DataFrame:
    """It neither counts tags nor looks for shared ground."""
    tiles = geopandas.read_parquet(layer, columns=["scene_class", "geometry"]).to_crs(_EQUAL_AREA)
    pieces = tiles.overlay(geopandas.read_file(districts).to_crs(_EQUAL_AREA))
    return (pieces.area / 10_000).groupby([pieces.district, pieces.scene_class]).sum().unstack()


def _timed(method: Method, layer: Path, districts: Path) -> tuple[pandas.DataFrame, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    return method(layer, districts), time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=1_000_000)
    parser.add_argument("--polygons", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="Keep the generated files here, for reuse.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(asked.folder or Path(scratch), asked.tiles, asked.polygons)


def compare(folder: Path, tiles: int, polygons: int) -> None:
    layer = generate_layer(folder / f"layer-{tiles}", tiles, width=2)
    districts = folder / f"districts-{tiles}-{polygons}.gpkg"
    if not districts.exists():
        write_districts(layer, polygons, districts)

    results = []
    for method in (ours, overlay):
        (areas, wall, cpu), memory = in_new_process(_timed, method, layer, districts)
        print(
            f"{method.__name__}: {wall:.1f} s, {cpu:.1f} s of CPU, peak {memory:,} MB", flush=True
        )
        results.append((areas, wall, cpu))
    (found, *our_times), (expected, *their_times) = results
    expected = expected.reindex_like(found).fillna(0)
    error = ((found - expected).abs() / expected.clip(lower=1)).to_numpy().max()
    wall, cpu = np.divide(their_times, our_times)
    print(f"{tiles:,} tiles, {polygons:,} polygons: {wall:.1f}x, {cpu:.1f}x by CPU time")
    print(f"Largest difference in a district's class, of its area or 1 ha if more: {error:.4%}")


if __name__ == "__main__":
    main()
