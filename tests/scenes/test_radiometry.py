import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp as Colour

from rsic_batch.scenes import read_picture, scene_radiometry
from tests.scenes.rasters import TILE, cut, difference, ground, plan, read, read_scene, write

GROUND = ground()
INFRARED = ground(seed=1)[:1]
BLUE_FIRST = GROUND[::-1]


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (GROUND.astype("uint16"), {}),
        (GROUND.astype("float32"), {}),
        (BLUE_FIRST, {"attributes": {"colorinterp": [Colour.blue, Colour.green, Colour.red]}}),
        (BLUE_FIRST, {"attributes": {"descriptions": ["Blue", "Green", "Red"]}}),
        (np.vstack([GROUND, INFRARED * (INFRARED > 100)]), {"photometric": "RGB", "alpha": "YES"}),
    ],
    ids=["in 16 bits", "in floats", "tagged", "described", "infrared as alpha"],
)
def test_8_bit_colours_are_left_alone(tmp_path, pixels, options):
    tiles = read(write(tmp_path / "a.tif", pixels, **options))
    assert np.array_equal(tiles.pixels, cut(GROUND))
    assert (tiles.valid_fraction == 1).all()


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("uint16", 257, 0), ("uint16", 8, 0), ("int16", 12, 1000), ("float32", 0.0015, 0)],
)
def test_deeper_values_are_stretched_back_to_the_photo(tmp_path, dtype, gain, offset):
    pixels = (GROUND.astype(float) * gain + offset).astype(dtype)
    assert difference(read(write(tmp_path / "a.tif", pixels)).pixels, cut(GROUND)) < 8


def test_bands_can_be_chosen(tmp_path):
    path = write(tmp_path / "a.tif", BLUE_FIRST)
    assert np.array_equal(read(path, bands=(3, 2, 1)).pixels, cut(GROUND))
    assert np.array_equal(read(path, bands=(2,)).pixels, cut(GROUND[[1, 1, 1]]))


def test_the_stretch_is_one_for_the_scene_and_for_every_worker(tmp_path):
    pixels = ground(32 * TILE, 16 * TILE).astype("uint16") * 40
    pixels[:, 16 * TILE :] //= 4
    pixels[:, -TILE:, :TILE] = pixels[:, :TILE, :TILE]
    scene = plan(write(tmp_path / "a.tif", pixels))
    tiles, stretch = read_scene(scene).pixels, scene_radiometry(scene).stretch
    assert np.array_equal(tiles[0], tiles[-16])
    assert tiles[256:].mean() < 0.6 * tiles[:256].mean()
    scene_radiometry.cache_clear()
    assert scene_radiometry(scene).stretch == stretch


@pytest.mark.parametrize(("fill", "nodata"), [(np.nan, None), (-9999, None), (5, 5), (0, None)])
def test_missing_data_does_not_sway_the_stretch(tmp_path, fill, nodata):
    pixels = np.dstack([GROUND / 600, np.full(GROUND.shape, fill)]).astype("float32")
    tiles = read(write(tmp_path / "a.tif", pixels, nodata=nodata))
    assert tiles.skipped == 16
    assert difference(tiles.pixels, cut(GROUND)) < 8


def test_an_underexposed_photo_is_lifted_but_dark_water_is_not(tmp_path):
    dark = GROUND // 4
    assert np.array_equal(read(write(tmp_path / "water.tif", dark)).pixels, cut(dark))
    dark[:, 100:130] = 230
    assert np.median(read(write(tmp_path / "town.tif", dark)).pixels) > 2 * np.median(dark)


def test_the_noise_of_a_flat_scene_is_not_blown_up(tmp_path):
    water = np.random.default_rng(0).normal(400, 5, (3, 128, 128)).astype("uint16")
    assert read(write(tmp_path / "a.tif", water)).pixels.std() < 6


def test_a_palette_gives_its_colours(tmp_path):
    indexes = np.arange(3, dtype="uint8").repeat(TILE)[None, None].repeat(TILE, axis=1)
    path = write(tmp_path / "a.tif", indexes, nodata=2)
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {0: (10, 90, 200), 1: (0, 0, 0), 2: (9, 9, 9)})
    tiles = read(path)
    assert tiles.pixels[:, 5, 5].tolist() == [[10, 90, 200], [0, 0, 0]]


def test_a_picture_needs_no_place(tmp_path):
    path = write(tmp_path / "a.tif", GROUND.astype("uint16") * 16, transform=None, crs=None)
    assert difference(read_picture(path), GROUND.transpose(1, 2, 0)) < 8
    assert read_picture(path, longest_side=64).shape == (64, 64, 3)
