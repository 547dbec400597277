"""The `demo` verb."""

from pathlib import Path

from geopandas import GeoDataFrame

from rsic_batch.api.caption import caption
from rsic_batch.errors import InputError
from rsic_batch.sample.drawing import draw_scene
from rsic_batch.sample.plot import draw_captions

SCENE, LAYER, PICTURE = "drawn-scene.tif", "layer", "captions.png"


def demo(output: str | Path = "demo") -> GeoDataFrame:
    """Draw a small scene into the folder `output`, caption it, and picture the result."""
    folder = Path(output)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / SCENE).exists() and any((folder / n).exists() for n in (LAYER, PICTURE)):
            raise InputError(f"{folder} has a {LAYER} or {PICTURE} of its own. Give a new folder.")
        draw_scene(folder / SCENE)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error}. Give another folder.") from error
    tiles = caption(folder / SCENE, folder / LAYER, overwrite=True)
    draw_captions(folder / SCENE, tiles, folder / PICTURE)
    return tiles
