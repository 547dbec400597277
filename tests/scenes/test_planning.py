import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import from_origin

from rsic_batch.errors import InputError
from rsic_batch.scenes import TileSettings, parse_bands, read_aoi
from tests.scenes.rasters import NORTH, UTM, WEST, ground, plan, read, sparse, write

PIXELS = ground(64, 64)


@pytest.mark.parametrize(
    ("profile", "options", "message"),
    [
        ({"crs": None}, {}, "no CRS.*--crs"),
        ({"crs": 'LOCAL_CS["site",UNIT["metre",1]]'}, {}, "no CRS.*--crs"),
        ({"crs": None}, {"crs": "EPSG:4326"}, "nowhere on the Earth"),
        ({"transform": None}, {"crs": UTM}, "not georeferenced"),
        ({"crs": "+proj=eqc +R=3396190"}, {}, "not on the Earth"),
        ({"transform": from_origin(WEST, NORTH, 30, 30)}, {}, "30.0 m.*--allow-coarse"),
        ({"dtype": "complex64"}, {}, "complex"),
        ({}, {"gsd": 20}, "read at 20 m"),
        ({}, {"gsd": 0.001}, "larger --gsd"),
        ({}, {"bands": (4, 3, 2)}, "no band 4"),
    ],
)
def test_a_bad_scene_is_refused_with_its_name_and_the_cause(tmp_path, profile, options, message):
    with pytest.raises(InputError, match=rf"a\.tif.*{message}"):
        plan(write(tmp_path / "a.tif", PIXELS, **profile), **options)


def test_a_file_that_is_no_raster_is_refused(tmp_path):
    (tmp_path / "a.tif").write_text("hello")
    with pytest.raises(InputError, match=r"a\.tif cannot be opened as a raster"):
        plan(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "options",
    [
        {"gsd": 0},
        {"gsd": np.nan},
        {"overlap": 0.95},
        {"overlap": -1},
        {"bands": (0, 1, 2)},
        {"bands": (1, 2)},
        {"crs": "nowhere"},
    ],
    ids=str,
)
def test_bad_settings_name_their_option(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        TileSettings(224, 0.5, 15, **options)


def test_bands_are_parsed():
    assert parse_bands("3, 2,1") == (3, 2, 1)
    with pytest.raises(InputError, match="--bands"):
        parse_bands("red")


def test_limits_are_met_before_any_work(tmp_path):
    sparse(tmp_path / "wide.tif", 2_000_000, blockxsize=4096, blockysize=4096).close()
    with pytest.raises(InputError, match="limit for a run"):
        plan(tmp_path / "wide.tif")
    sparse(tmp_path / "block.tif", 20_000, blockxsize=16_384, blockysize=16_384).close()
    with pytest.raises(InputError, match="blocks of 768 MB"):
        plan(tmp_path / "block.tif")


@pytest.mark.parametrize(("pixel", "gsd", "coarse"), [(0.1, 0.5, 0), (15, 15, 0), (30, 30, 1)])
def test_the_default_pixel_size_is_the_coarser_of_model_and_scene(tmp_path, pixel, gsd, coarse):
    path = write(tmp_path / "a.tif", PIXELS, from_origin(WEST, NORTH, pixel, pixel))
    scene = plan(path, allow_coarse=True)
    assert (scene.gsd_m, scene.too_coarse) == (pytest.approx(gsd, rel=2e-3), coarse)
    assert scene.area_km2 == pytest.approx((64 * pixel / 1000) ** 2, rel=0.03)


@pytest.mark.parametrize(
    ("pixel", "gsd", "span"), [(2, None, 224), (3, None, 128), (10, None, 128), (10, 10, 224)]
)
def test_a_tile_of_coarse_pixels_spans_fewer_of_them(tmp_path, pixel, gsd, span):
    path = write(tmp_path / "a.tif", ground(896, 896), from_origin(WEST, NORTH, pixel, pixel))
    tiles = read(path, tile_size=224, coarse_from_m=3, gsd=gsd)
    assert (set(tiles.width), tiles.pixels.shape[1:]) == ({span}, (224, 224, 3))
    assert tiles.gsd_m == pytest.approx(pixel * span / 224, rel=2e-3)


def test_crs_serves_only_a_scene_that_has_none(tmp_path):
    bare, own = write(tmp_path / "a.tif", PIXELS, crs=None), write(tmp_path / "b.tif", PIXELS)
    assert plan(bare, crs=UTM).footprint() == plan(own, crs="EPSG:32610").footprint()


def test_the_date_comes_from_the_acquisition_not_the_file(tmp_path):
    with rasterio.open(write(tmp_path / "a.tif", PIXELS), "r+") as file:
        file.update_tags(TIFFTAG_DATETIME="2024:01:01 00:00:00", ACQUISITION_DATE="2020-04-15")
    assert plan(tmp_path / "a.tif").acquired.isoformat() == "2020-04-15T00:00:00+00:00"


def saved_aoi(path, shape, crs=UTM):
    frame = geopandas.GeoDataFrame(geometry=[shape], crs=UTM).to_crs(crs)
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path)
    return read_aoi(path)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", 4326), ("a.gpkg", 3857), ("a.shp", UTM), ("a.parquet", 3035)]
)
def test_an_area_smaller_than_a_tile_gets_the_same_whole_tile(tmp_path, name, crs):
    path = write(tmp_path / "a.tif", ground())
    aoi = saved_aoi(tmp_path / name, shapely.Point(WEST + 40, NORTH - 70).buffer(2), crs)
    tiles, everything = read(path, aoi=aoi), read(path)
    assert list(tiles.tile_id) == [everything.tile_id[9]]
    assert np.array_equal(tiles.pixels[0], everything.pixels[9])


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        (shapely.box(WEST + 32, NORTH - 64, WEST + 96, NORTH - 32), 2),
        (shapely.Point(WEST + 32, NORTH - 10), 2),
        (shapely.LineString([(WEST - 9, NORTH - 9), (WEST + 999, NORTH - 9)]), 4),
        (shapely.Point(WEST, NORTH).buffer(300_000), 16),
        (shapely.Point(WEST, NORTH - 5000).buffer(100), 0),
    ],
    ids=["on tile edges", "point", "line", "all around", "elsewhere"],
)
def test_an_area_selects_the_tiles_that_it_touches(tmp_path, shape, count):
    scene = plan(write(tmp_path / "a.tif", ground()), aoi=saved_aoi(tmp_path / "a.gpkg", shape))
    assert scene.planned == sum(unit.planned for unit in scene.units()) == count


def test_an_area_over_many_units_matches_a_test_of_each_tile(tmp_path):
    sparse(tmp_path / "a.tif", 6400).close()
    ring = shapely.Point(WEST + 1500, NORTH - 1700).buffer(1250).boundary.buffer(610)
    scene = plan(tmp_path / "a.tif", aoi=saved_aoi(tmp_path / "a.gpkg", ring))
    x, y = np.meshgrid(WEST + 32 * np.arange(100), NORTH - 32 * np.arange(100))
    touched = shapely.intersects(ring, shapely.box(x, y - 32, x + 32, y)).sum()
    assert scene.planned == pytest.approx(touched, abs=2)


def test_an_area_across_180_degrees_takes_the_short_way(tmp_path):
    path = write(tmp_path / "a.tif", ground(), from_origin(833_914, 64, 0.5, 0.5), "EPSG:32660")
    frame = geopandas.GeoDataFrame(geometry=[shapely.box(833_950, 1, 834_000, 9)], crs=32660)
    frame.to_file(tmp_path / "a.gpkg")
    assert plan(path, aoi=read_aoi(tmp_path / "a.gpkg")).planned == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("not a map", "cannot be read"),
        ('{"type": "FeatureCollection", "features": []}', "no geometry"),
        ('{"type": "Point", "coordinates": [500000, 6650000]}', "beyond 90"),
    ],
)
def test_a_bad_area_is_refused(tmp_path, content, message):
    (tmp_path / "a.geojson").write_text(content)
    with pytest.raises(InputError, match=rf"a\.geojson.*{message}"):
        read_aoi(tmp_path / "a.geojson")
