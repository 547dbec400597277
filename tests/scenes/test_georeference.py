import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import from_origin

from rsic_batch.scenes.georeference import EARTH, Georeference, footprints
from tests.scenes.rasters import (
    HALF_METRE,
    NORTH,
    TILE,
    UTM,
    WEST,
    cut,
    ground,
    plan,
    read,
    sides_m,
    write,
)

GROUND = ground(128, 192)
COARSE = {"allow_coarse": True}


def same_places(a, b):
    distances = shapely.hausdorff_distance(a[:, None], b[None])
    return len(a) == len(b) and distances.min(axis=1).max() < 1e-7  # A centimetre.


@pytest.fixture
def upright(tmp_path):
    return read(write(tmp_path / "upright.tif", GROUND))


def test_a_footprint_is_where_the_pixels_are(upright):
    to_utm = pyproj.Transformer.from_crs(4326, UTM, always_xy=True)
    bounds = shapely.transform(upright.geometry[4], to_utm.transform, interleaved=False).bounds
    assert bounds == pytest.approx((WEST + 32, NORTH - 64, WEST + 64, NORTH - 32), abs=1e-3)
    assert upright.geometry[4].exterior.is_ccw


@pytest.mark.parametrize(
    ("pixels", "change"),
    [
        (GROUND[:, ::-1], Affine(1, 0, 0, 0, -1, 128)),
        (GROUND[:, :, ::-1], Affine(-1, 0, 192, 0, 1, 0)),
        (GROUND[:, ::-1, ::-1], Affine(-1, 0, 192, 0, -1, 128)),
    ],
    ids=["south up", "mirrored", "upside down"],
)
def test_flipped_rasters_give_the_same_north_up_tiles(tmp_path, upright, pixels, change):
    tiles = read(write(tmp_path / "a.tif", pixels, HALF_METRE @ change))
    for picture, footprint in zip(tiles.pixels, tiles.geometry, strict=True):
        [twin] = np.flatnonzero(shapely.contains(upright.geometry, footprint.centroid))
        assert np.array_equal(picture, upright.pixels[twin])
    assert same_places(tiles.geometry, upright.geometry)


def test_a_rotated_raster_has_rotated_square_footprints(tmp_path):
    transform = HALF_METRE @ Affine.rotation(30)
    tiles = read(write(tmp_path / "a.tif", GROUND, transform))
    centre = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(
        *transform @ (160, 96)
    )
    assert tiles.geometry[5].centroid.coords[0] == pytest.approx(centre, abs=1e-7)
    assert sides_m(tiles.geometry[5]) == pytest.approx(32, rel=1e-3)
    assert np.array_equal(tiles.pixels, cut(GROUND))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", from_origin(15, 60, 4e-6, 4e-6)),
        ("EPSG:4326", from_origin(200, 60, 4e-6, 4e-6)),
        ("EPSG:3857", from_origin(1_670_000, 8_400_000, 0.6, 0.6)),
        ("EPSG:2263", from_origin(1_000_000, 200_000, 1, 1)),
    ],
    ids=["degrees", "degrees past 180", "Web Mercator", "feet"],
)
def test_tiles_are_square_on_the_ground_with_a_true_pixel_size(tmp_path, crs, transform):
    tiles = read(write(tmp_path / "a.tif", ground(400, 400), transform, crs))
    assert sides_m(tiles.geometry[0]) == pytest.approx(TILE * 0.5, rel=0.01)
    assert tiles.gsd_m[0] == pytest.approx(sides_m(tiles.geometry[0]).mean() / TILE, rel=1e-3)
    assert np.abs(shapely.bounds(tiles.geometry)).max() <= 180


def test_control_points_place_a_raster(tmp_path, upright):
    corners = [(0, 0), (192, 0), (0, 128), (192, 128)]
    points = [GroundControlPoint(row, col, *HALF_METRE @ (col, row)) for col, row in corners]
    tiles = read(write(tmp_path / "a.tif", GROUND, transform=None, gcps=points))
    assert same_places(tiles.geometry, upright.geometry)


def test_rpcs_place_a_raster(tmp_path):
    one, lon, lat = np.eye(20)[:3].tolist()
    rpcs = RPC(
        height_off=0,
        height_scale=1,
        lat_off=60,
        long_off=15,
        lat_scale=-3e-4,
        long_scale=9e-4,
        line_num_coeff=lat,
        samp_num_coeff=lon,
        line_off=63.5,
        line_scale=64,
        samp_off=95.5,
        samp_scale=96,
        line_den_coeff=one,
        samp_den_coeff=one,
    )
    scene = plan(write(tmp_path / "a.tif", GROUND, transform=None, crs=None, rpcs=rpcs))
    assert scene.footprint().bounds == pytest.approx((14.9991, 59.9997, 15.0009, 60.0003), abs=1e-6)


def test_tiles_off_the_earth_are_skipped(tmp_path):
    disc = "+proj=geos +h=35785831 +lon_0=140 +ellps=WGS84"
    transform = from_origin(-5.5e6, 5.5e6, 11e6 / 512, 11e6 / 512)
    tiles = read(write(tmp_path / "a.tif", ground(512, 512), transform, disc), **COARSE)
    assert tiles.skipped == 4
    assert shapely.is_valid(tiles.geometry).all()
    assert np.isfinite(tiles.gsd_m).all()
    seen = shapely.union_all(tiles.geometry)
    assert shapely.contains_xy(seen, [140, -150, 0], 0.1).tolist() == [True, True, False]


def test_a_global_grid_is_covered_exactly(tmp_path):
    transform = Affine(2, 0, 0, 0, 2, -90)
    tiles = read(write(tmp_path / "a.tif", ground(90, 180), transform, "EPSG:4326"), **COARSE)
    assert shapely.union_all(tiles.geometry).area == pytest.approx(360 * 180)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    place=st.sampled_from([("EPSG:3413", 0, 0), ("EPSG:3031", 0, 0), ("EPSG:32660", 834e3, 0)]),
    side=st.sampled_from([100, 5000, 200_000]),
    shift=st.tuples(*[st.sampled_from([-1.3, -1, -0.7, -0.5, -0.1, 0, 0.2])] * 2),
)
def test_footprints_at_the_poles_and_180_degrees_keep_their_area(place, side, shift):
    crs, x, y = place
    transform = (side, 0, x + shift[0] * side, 0, -side, y - shift[1] * side)
    [footprint] = footprints(Georeference(crs=crs, transform=transform), np.array([[0, 0, 1, 1]]))
    area, _ = EARTH.geometry_area_perimeter(shapely.segmentize(footprint, 0.5))
    assert footprint.is_valid
    assert shapely.box(-180, -90, 180, 90).covers(footprint)
    assert area == pytest.approx(side**2, rel=0.1)
