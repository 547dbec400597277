"""Whether a model says the same of one town in two years, and knows what is no picture of ground.

    python -m benchmarks.robustness DATA [--model M]

DATA holds `naip/`, `naip-2016/`, `sentinel2/` and `ground/`. The radar is simulated; the
elevation is matplotlib's sample of the Jacksboro fault.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib import cbook, colormaps
from matplotlib.colors import LightSource, Normalize
from numpy.typing import NDArray
from PIL import Image

from rsic_batch import caption
from rsic_batch.datasets.example import load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model

_TILES = 24


def same_class(data: Path, model: str | None, folder: Path) -> str:
    earlier = sorted((data / "naip-2016").glob("*.tif"))
    later = [data / "naip" / file.name.replace("2016", "2020") for file in earlier]
    then, now = (
        caption(files, folder / name, model=model, decoder="retrieval").sort_values("scene")
        for name, files in (("then", earlier), ("now", later))
    )
    return f"{(then.scene_class.to_numpy() == now.scene_class.to_numpy()).mean():.0%} of {len(now)}"


def drawn(data: Path, size: int) -> Iterator[tuple[str, list[NDArray[np.floating]]]]:
    """Each kind's pictures [H, W, 3], from 0 to 1."""
    random = np.random.default_rng(0)
    listed = [each for each in read_dataset(data / "ground") if each.split == "test"]
    ground = [load_image(each, size) / 255 for each in listed[:: len(listed) // _TILES][:_TILES]]
    yield "noise", [random.random((size, size, 3)) for _ in ground]
    decibels = [np.log(random.exponential(each[..., :2] ** 2 + 0.01)) for each in ground]
    yield "radar, grey", [Normalize()(each[..., [0, 0, 0]]) for each in decibels]
    colours = (np.dstack([each, each[..., 0] - each[..., 1]]) for each in decibels)
    yield "radar, two polarisations", [np.clip((each + 5) / 6, 0, 1) for each in colours]
    sample: Any = cbook.get_sample_data("jacksboro_fault_dem.npz")
    heights = sample["elevation"].astype(float)
    patches = [heights[r : r + 128, c : c + 128] for r in (0, 100, 200) for c in (0, 90, 180, 270)]
    yield "elevation, grey", [colormaps["gray"](Normalize()(each))[..., :3] for each in patches]
    yield (
        "elevation, coloured",
        [
            LightSource().shade(each, colormaps[ramp], vert_exag=0.1)[..., :3]
            for each in patches
            for ramp in ("terrain", "gist_earth")
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    options = parser.parse_args()
    model, sentinel = open_model(options.model), options.data / "sentinel2" / "brazil_12_bands.tif"
    with TemporaryDirectory() as folder:
        print(
            "The same class in both years:", same_class(options.data, options.model, Path(folder))
        )
        for kind, bands in (("grey band", "8"), ("infrared", "8,4,3"), ("short-wave", "12,8,4")):
            layer = Path(folder, kind)
            tiles = caption(
                sentinel, layer, model=options.model, bands=bands, gsd=3, decoder="retrieval"
            )
            print(f"Unfamiliar, Sentinel-2 {kind}: {tiles.unfamiliar.sum()} of {len(tiles)}")
    engine, size = CaptionEngine(model, "retrieval"), model.info.tile_size
    for kind, pictures in drawn(options.data, size):
        images = (Image.fromarray((255 * np.asarray(each)).astype(np.uint8)) for each in pictures)
        found = engine(np.stack([np.asarray(image.resize((size, size))) for image in images]))
        print(f"Unfamiliar, {kind}: {found.unfamiliar.sum()} of {len(found)}")


if __name__ == "__main__":
    main()
