"""Reading alone: our tiler against torchgeo's grid sampler, and what planning costs.

    python -m benchmarks.reading DATA

Needs torchgeo. Both readers run in this process on one thread, deliver batches of tiles, and start
from the path with GDAL's cache empty. Ours also finds collars and makes footprints.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import rasterio
import rasterio.shutil
from rasterio.transform import from_origin

from benchmarks.mosaic import held_out, write_mosaic
from rsic_batch.datasets.example import load_image
from rsic_batch.pipeline.plan import make_plan
from rsic_batch.scenes import TileSettings, find_sources, plan_scene, read_unit
from rsic_batch.storage import locate

TILE = 224
GSD = 0.5
SETTINGS = TileSettings(tile_size=TILE, default_gsd=GSD, max_gsd=15)
LAYOUTS: dict[str, dict[str, Any]] = {
    "JPEG tiles": {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"},
    "deflate tiles": {"tiled": True, "compress": "deflate"},
    "LZW strips": {"compress": "lzw"},
}


def write_sparse_scenes(folder: Path, count: int) -> None:
    """Files of 10,000 tiles each, with a header and no pixels."""
    first, side = folder / "0.tif", 100 * TILE
    place = "EPSG:32633", from_origin(500_000, 5_000_000, GSD, GSD)
    folder.mkdir()
    with rasterio.open(
        first, "w", "GTiff", side, side, 3, *place, "uint8", tiled=True, sparse_ok=True
    ):
        pass
    for number in range(1, count):
        link_elsewhere(first, number)


def link_elsewhere(scene: Path, number: int) -> None:
    """Another scene at no cost in space: a link whose sidecar moves it east."""
    link = scene.with_stem(str(number))
    link.hardlink_to(scene)
    place = f"{500_000 + number},{GSD},0,5000000,0,{-GSD}"
    Path(f"{link}.aux.xml").write_text(
        f"<PAMDataset><GeoTransform>{place}</GeoTransform></PAMDataset>"
    )


def read_ours(folder: Path) -> int:
    scenes = (plan_scene(source, SETTINGS) for source in find_sources([folder]))
    return sum(len(read_unit(scene, unit)) for scene in scenes for unit in scene.units())


def read_torchgeo(folder: Path) -> int:
    from torch.utils.data import DataLoader
    from torchgeo.datasets import RasterDataset, stack_samples
    from torchgeo.samplers import GridGeoSampler

    dataset = RasterDataset(folder)
    sampler = GridGeoSampler(dataset, size=TILE, stride=TILE)
    loader = DataLoader(dataset, batch_size=32, sampler=sampler, collate_fn=stack_samples)
    return sum(len(batch["image"]) for batch in loader)


def plan(folder: Path) -> int:
    layer = locate(folder.with_suffix(".layer"))
    return make_plan([folder], SETTINGS, layer, [], None, lambda scene: True).tiles_left()


def best_of(repeats: int, work: Callable[[], int]) -> tuple[int, float]:
    """The tiles handled, and the CPU seconds of the fastest run."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        tiles = work()
        seconds.append(time.process_time() - start)
    return tiles, min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ucm and rsicd")
    parser.add_argument("--tiles", type=int, default=2025)
    parser.add_argument("--scenes", type=int, default=10_000, help="of 10,000 tiles, to plan")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()

    import torch
    import torchgeo.datasets  # noqa: F401  # Imported before the clock starts.

    torch.set_num_threads(1)
    images = (load_image(example, TILE) for example in held_out(options.data))
    with tempfile.TemporaryDirectory() as scratch:
        mosaic = write_mosaic(images, Path(scratch, "mosaic.tif"), TILE, GSD, count=options.tiles)
        print("| Layout | Tiles | torchgeo, tiles/s | Ours, tiles/s | Ratio |\n" + "|---" * 5 + "|")
        for name, layout in LAYOUTS.items():
            folder = Path(scratch, name)
            folder.mkdir()
            rasterio.shutil.copy(mosaic, folder / "scene.tif", driver="GTiff", **layout)
            their_tiles, theirs = best_of(options.repeats, partial(read_torchgeo, folder))
            tiles, ours = best_of(options.repeats, partial(read_ours, folder))
            their_rate, rate = their_tiles / theirs, tiles / ours
            print(f"| {name} | {tiles} | {their_rate:.0f} | {rate:.0f} | {rate / their_rate:.1f} |")

        write_sparse_scenes(Path(scratch, "many"), options.scenes)
        tiles, seconds = best_of(1, partial(plan, Path(scratch, "many")))
        print(f"\nPlanned {tiles:,} tiles in {options.scenes:,} scenes in {seconds:.1f} CPU s.")


if __name__ == "__main__":
    main()
