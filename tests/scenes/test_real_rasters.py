"""Awkward files from other projects' test data, and real scenes."""

import numpy as np
import pytest
import rasterio
import shapely

from rsic_batch.errors import InputError
from rsic_batch.scenes import scene_radiometry
from tests.scenes import rasters


@pytest.fixture
def path(real_data):
    return lambda pattern: next(real_data.glob(f"[rs]*s/{pattern}"))


@pytest.fixture
def read(path):
    return lambda name, **more: rasters.read(path(name), tile_size=224, allow_coarse=True, **more)


@pytest.mark.parametrize(
    "name",
    [
        "cog_rgb.tif",
        "cog_rgb_mask.tif",
        "201404*mask.tif",
        "201404*nodata.tif",
        "image_rgba*",
        "RGBA.uint16.tif",
        "RGB.byte.tif",
        "rgb.tif",
        "massachusetts*",
        "rasterio_cogeo.tif",
    ],
)
def test_valid_fraction_is_that_of_the_declared_mask(path, read, name):
    tiles = read(name)
    with rasterio.open(path(name)) as file:
        mask = file.dataset_mask() > 0
    windows = zip(tiles.col_off, tiles.row_off, tiles.width, tiles.height, strict=True)
    truth = [mask[y : y + h, x : x + w].mean() for x, y, w, h in windows]
    assert len(tiles) > 0
    assert tiles.valid_fraction == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize(("name", "share"), [("oam_5b36*", 0.27), ("oam_5b90*", 0.84)])
def test_undeclared_collars(read, name, share):
    assert read(name).valid_fraction.mean() == pytest.approx(share, abs=0.02)


def test_infrared_tagged_as_alpha_changes_nothing(path, read):
    tiles = read("m_3211605*")
    with rasterio.open(path("m_3211605*")) as file:
        colour = file.read([1, 2, 3]).mean(axis=(1, 2))
    assert list(tiles.valid_fraction) == [1]
    assert tiles.pixels[0, :200].mean(axis=(0, 1)) == pytest.approx(colour, abs=1)


def test_band_choice(path):
    def plan(name):
        return rasters.plan(path(name), allow_coarse=True)

    names = "RGBA.uint16.tif", "rgb.tif", "s2_band.jp2"
    assert [plan(name).bands for name in names] == [(3, 2, 1), (1, 2, 3), (1,)]
    assert scene_radiometry(plan("cog_cmap.tif")).palette is not None


@pytest.mark.parametrize("name", ["all-nodata.tif", "inverted_lat.tif"])
def test_scenes_without_a_valid_pixel(read, name):
    tiles = read(name)
    assert len(tiles) == 0 < tiles.skipped


@pytest.mark.parametrize("name", ["RGB.byte.gcp.vrt", "RGB.byte.rpc.vrt"])
def test_control_points_and_rpcs(read, name):
    bounds = shapely.total_bounds(read(name).geometry)
    assert bounds == pytest.approx((-123.49, 49.486, -123.40, 49.528), abs=0.01)


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("cog_dateline.tif", [(179.9, 51.7), (-179.9, 51.7)], (0, 51.7)),
        ("nt_*", [(10, -89.9), (-179.9, -70), (179.9, -70)], (0, -30)),
        ("goes.tif", [(-75, 0.1), (-150, 0.1)], (100, 0)),
    ],
)
def test_footprints_do_not_wrap_the_globe(read, name, inside, outside):
    tiles = read(name)
    assert shapely.is_valid(tiles.geometry).all()
    assert np.isfinite(shapely.get_coordinates(tiles.geometry)).all()
    covered = shapely.union_all(tiles.geometry)
    assert shapely.contains_xy(covered, inside).all()
    assert not shapely.contains_xy(covered, *outside)


@pytest.mark.parametrize("name", ["mapserver_r*.tif", "mapserver_g*.tif", "rotated.tif", "float_*"])
def test_a_transform_without_a_crs(path, read, name):
    with pytest.raises(InputError, match="--crs"):
        read(name)
    with rasterio.open(path(name)) as file:
        centre = file.transform @ (file.width / 2, file.height / 2)
    found = shapely.union_all(read(name, crs="EPSG:3857").geometry).centroid
    assert np.multiply(found.coords[0], 111_319.49) == pytest.approx(centre, abs=0.1)


@pytest.mark.parametrize(
    ("name", "message"),
    [("389225*", "not georeferenced"), ("100_0005*", "not georeferenced"), ("*mars*", "MARS")],
)
def test_scenes_that_are_nowhere_on_earth(read, name, message):
    with pytest.raises(InputError, match=message):
        read(name)
