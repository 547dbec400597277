"""Which bands, and which files, make a natural-colour scene."""

import shutil

import numpy as np
import pytest
from rasterio.transform import from_origin

from rsic_batch.errors import InputError
from rsic_batch.scenes import find_sources, open_scene, read_window
from tests.scenes.rasters import NORTH, WEST, cut, ground, plan, read_scene, write

GROUND = ground(64, 64)
SENTINEL = "T48QUE_20200223T032739_"
LANDSAT_8 = "LC08_L2SP_127049_20200223_20200822_02_T1_"
LANDSAT_5 = "LT05_L1TP_127049_20200223_20200822_02_T1_"


def stack(path, names, pixel=0.5):
    names = [""] * names if isinstance(names, int) else names.split(",")
    pixels = np.ones((len(names), 16, 16), np.uint16)
    return write(
        path, pixels, from_origin(WEST, NORTH, pixel, pixel), attributes={"descriptions": names}
    )


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        (3, (1, 2, 3)),
        (4, (1, 2, 3)),
        (8, (5, 3, 2)),
        (12, (4, 3, 2)),
        (13, (4, 3, 2)),
        ("B2,B3,B4,B8", (3, 2, 1)),
        ("B04,B03,B02", (1, 2, 3)),
        ("B01,B02,B03,B04,B05", (4, 3, 2)),
        ("B8A,B11,B4,B2,B3", (3, 5, 4)),
        ("SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B6,SR_B7", (4, 3, 2)),
        ("B1,B2,B3,B4,B5,B7", (3, 2, 1)),
        ("NIR,Red,Green,Blue", (2, 3, 4)),
        ("B,G,R,N", (3, 2, 1)),
        ("coastal_blue,blue,green_i,green,yellow,red,rededge,nir", (6, 4, 2)),
        ("Band 2 - Blue (490 nm),Band 3 - Green,Red Edge,Band 4 - Red", (4, 2, 1)),
        ("490nm,560nm,665nm,842nm", (3, 2, 1)),
        ("443 nm,490 nm,531 nm,565 nm,610 nm,665 nm,705 nm,865 nm", (6, 4, 2)),
        ("Band 1 (0.66 Micrometers),Band 2 (0.56 Micrometers),Band 3 (0.48 um)", (1, 2, 3)),
        ("b1,b2,b3", (1, 2, 3)),
        ("Band_1,Band_2,Band_3,Band_4", (1, 2, 3)),
        (",,,NIR", (1, 2, 3)),
        ("Band 1,Band 2,Band 3,Band 4,Band 5,Band 6,Band 7,Band 8", (5, 3, 2)),
    ],
)
def test_bands_by_name_or_well_known_order(tmp_path, names, bands):
    assert plan(stack(tmp_path / "a.tif", names)).bands == bands


@pytest.mark.parametrize(
    ("names", "pixel"),
    [
        *((names, 1) for names in (2, 5, 7, 10, "NIR,Red,Green", "Green,Red,RedEdge,NIR")),
        *((names, 1) for names in ("B8,B4,B3", "B1,B2,B3,B4,B5,B6,B7", "VV,VH")),
        *((names, 1) for names in ("842 nm,665 nm,560 nm", "VV,VH,VV/VH")),
        (8, 3),
    ],
)
def test_bands_that_cannot_be_told_are_refused(tmp_path, names, pixel):
    path = stack(tmp_path / "a.tif", names, pixel)
    with pytest.raises(InputError, match=r"a\.tif.*--bands"):
        plan(path)
    assert plan(path, bands=(2, 1, 1)).needs == ("bands",)


def test_the_file_name_says_whose_band_numbers_they_are(tmp_path):
    names = "B1,B2,B3,B4,B5,B6,B7"
    assert plan(stack(tmp_path / f"{LANDSAT_8}all.tif", names)).bands == (4, 3, 2)
    assert plan(stack(tmp_path / f"{LANDSAT_5}all.tif", names)).bands == (3, 2, 1)


def product(folder, pattern, colours, others=""):
    for band, pixels in zip(colours.split(), GROUND, strict=True):
        write(folder / pattern.format(band), pixels[None])
    for band in others.split():
        write(folder / pattern.format(band), ground(64, 64, seed=1)[:1])
    return folder


@pytest.mark.parametrize(
    ("pattern", "colours", "others", "date"),
    [
        (SENTINEL + "{}_10m.tif", "B04 B03 B02", "B08 AOT WVP", "2020-02-23 03:27:39"),
        ("S2A_48QUE_20200223_0_L2A/{}.tif", "B04 B03 B02", "B01 B8A SCL", "2020-02-23"),
        ("HLS.L30.T48QUE.2020054T032739.v2.0.{}.tif", "B04 B03 B02", "Fmask", "2020-02-23"),
        (LANDSAT_8 + "{}.TIF", "SR_B4 SR_B3 SR_B2", "SR_B1 ST_B10 QA_PIXEL", "2020-02-23"),
        (LANDSAT_5 + "{}.TIF", "B3 B2 B1", "B4 B5 B6 B7 BQA", "2020-02-23"),
        ("LE71270492020054SGS00_{}.TIF", "B3 B2 B1", "B4", "2020-02-23"),
        ("{}.tif", "B04 B03 B02", "B08", "None"),
        ("farm_{}.tif", "red green blue", "nir", "None"),
    ],
)
def test_band_files_make_one_dated_colour_scene(tmp_path, pattern, colours, others, date):
    scene = plan(product(tmp_path, pattern, colours, others))
    assert np.array_equal(read_scene(scene).pixels, cut(GROUND))
    assert str(scene.acquired).startswith(date)
    again = open_scene(scene.name, scene.bands)
    assert np.array_equal(read_window(again, 0, 0, 64, 64, 64), cut(GROUND)[0])
    assert plan(tmp_path / pattern.format(colours.split()[1])).source == scene.source


def test_a_true_colour_file_wins_at_its_finest(tmp_path):
    images = tmp_path / "S2A_MSIL2A_20200223T032739_N0214.SAFE/GRANULE/L2A_T48QUE"
    for size in ("10m", "20m"):
        product(images / f"IMG_DATA/R{size}", f"{SENTINEL}{{}}_{size}.tif", "B04 B03 B02")
        write(images / f"IMG_DATA/R{size}/{SENTINEL}TCI_{size}.tif", GROUND)
    write(images / "QI_DATA/MSK_DETFOO_B01.tif", GROUND[:1])
    zipped = shutil.make_archive(
        tmp_path / "zips/product", "zip", images.parents[2], images.parents[1].name
    )
    for argument in (images.parents[1], zipped, next(images.rglob("*B02_10m.tif"))):
        scene = plan(argument)
        assert scene.name.endswith("TCI_10m.tif")
        assert scene.acquired.year == 2020
    assert plan(images, bands=(2, 3, 4)).name.endswith("B02_10m.tif")


def test_each_date_is_a_scene(tmp_path):
    for day in ("23", "28"):
        product(tmp_path, f"T48QUE_202002{day}T032739_{{}}.tif", "B04 B03 B02")
    assert [len(source.hrefs) for source in find_sources([tmp_path])] == [3, 3]


def test_band_files_without_blue_are_refused_until_bands_are_given(tmp_path):
    product(tmp_path, SENTINEL + "{}.tif", "B08 B04 B03")
    with pytest.raises(InputError, match=r"B04\.tif is one band.*--bands"):
        plan(tmp_path / f"{SENTINEL}B04.tif")
    scene = plan(tmp_path, bands=(8, 4, 3))
    assert scene.bands == (8, 4, 3)
    assert np.array_equal(read_scene(scene).pixels, cut(GROUND))
    assert plan(tmp_path / f"{SENTINEL}B04.tif", bands=(1,)).bands == (1,)


@pytest.mark.parametrize("count", [1, 3])
def test_squares_of_a_map_sheet_are_no_bands(tmp_path, count):
    for number in (2, 3, 4):
        place = from_origin(WEST + 32 * number, NORTH, 0.5, 0.5)
        write(tmp_path / f"sentinel2/sheet_B{number}.tif", GROUND[:count], place)
    assert [len(plan(source.name).bands) for source in find_sources([tmp_path])] == [count] * 3


def test_real_sentinel_2(real_data):
    thailand = plan(real_data / "sentinel2/thailand")
    assert (thailand.bands, str(thailand.acquired.date())) == ((4, 3, 2), "2020-02-23")
    assert plan(real_data / "sentinel2/brazil_12_bands.tif").bands == (4, 3, 2)
