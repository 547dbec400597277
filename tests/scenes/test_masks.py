import numpy as np
import pytest
import rasterio

from tests.scenes.rasters import TILE, ground, read, write

VALID = np.ones((TILE, 3 * TILE), bool)
VALID[:, : TILE + TILE // 4] = False


def with_mask(path, kind, dtype, gain):
    pixels = ground(*VALID.shape).astype(dtype) * gain
    if kind == "nodata":
        return write(path, np.where(VALID, pixels, 7), nodata=7)
    if kind == "alpha":
        alpha = VALID[None].astype(dtype) * 255
        return write(path, np.vstack([pixels, alpha]), photometric="RGB", alpha="YES")
    write(path, pixels)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "internal"), rasterio.open(path, "r+") as f:
        f.write_mask(VALID)
    return path


@pytest.mark.parametrize(("dtype", "gain"), [("uint8", 1), ("uint16", 40), ("float32", 0.002)])
@pytest.mark.parametrize("kind", ["nodata", "alpha", "internal", "sidecar"])
def test_declared_holes_are_counted_and_blacked_out(tmp_path, kind, dtype, gain):
    tiles = read(with_mask(tmp_path / "a.tif", kind, dtype, gain))
    assert (tiles.skipped, *tiles.valid_fraction) == (1, 0.75, 1)
    assert not tiles.pixels[0, :, : TILE // 4].any()
    assert tiles.pixels[0, :, TILE // 4 :].all()


def test_nodata_in_an_aux_file_counts(tmp_path):
    pixels = np.where(VALID, ground(*VALID.shape), 7)
    assert read(write(tmp_path / "a.tif", pixels, nodata=7, profile="GeoTIFF")).skipped == 1


def test_one_valid_pixel_keeps_its_tile(tmp_path):
    pixels = np.zeros((3, 128, 128), np.uint8)
    pixels[:, 70, 3] = 90
    tiles = read(write(tmp_path / "a.tif", pixels, nodata=0))
    assert (*tiles.row_off, *tiles.valid_fraction) == (TILE, 1 / TILE**2)


def test_burnt_out_specks_stay_white_when_white_is_nodata(tmp_path):
    pixels = ground(TILE, TILE)
    pixels[:, 30:34, 30:34] = 255
    pixels[0, :10] = 255
    tiles = read(write(tmp_path / "a.tif", pixels, nodata=255))
    assert tiles.valid_fraction[0] == 1 - 16 / TILE**2
    assert (tiles.pixels[0, 30:34, 30:34] == 255).all()


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize(
    ("gain", "offset", "dtype", "profile"),
    [
        (1, 0, "uint8", {}),
        (1, 0, "uint8", {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}),
        (1, 0, "uint16", {}),
        (257, 0, "uint16", {}),
        (16, 1000, "uint16", {}),
        (1 / 255, 0, "float32", {}),
    ],
    ids=str,
)
def test_an_undeclared_collar_is_skipped(tmp_path, level, gain, offset, dtype, profile):
    rows, cols = np.indices((256, 256))
    collar = rows + cols < 200
    pixels = np.where(collar, level, ground()).astype(float) * gain + offset
    tiles = read(write(tmp_path / "a.tif", pixels.astype(dtype), **profile))
    truth = 1 - collar.reshape(4, TILE, 4, TILE).mean(axis=(1, 3)).ravel()
    assert tiles.skipped == 3
    assert tiles.valid_fraction == pytest.approx(truth[truth > 0], abs=0.05)


def test_a_white_collar_is_found_in_a_unit_far_from_the_edge(tmp_path):
    pixels = np.full((3, 48 * 16, 48 * 16), 255, np.uint8)
    pixels[:, 384:400, 384:400] = ground(16, 16)
    assert (
        len(read(write(tmp_path / "a.tif", pixels, tiled=True, blockxsize=64), tile_size=16)) == 1
    )


@pytest.mark.parametrize("level", [(2, 4, 7), (3, 3, 3), (252, 252, 254)], ids=str)
def test_dark_water_and_snow_are_kept(tmp_path, level):
    pixels = ground()
    noise = np.random.default_rng(0).normal(0, 2, (128, 256))
    pixels[:, :128] = np.clip(np.reshape(level, (3, 1, 1)) + noise, 0, 255)
    assert (read(write(tmp_path / "a.tif", pixels)).valid_fraction == 1).sum() == 16


def test_a_burnt_out_roof_and_a_black_shadow_are_no_collar(tmp_path):
    pixels = ground()
    pixels[:, :128, 64:192] = 255
    pixels[:, 160:200, 64:192] = 0
    assert (read(write(tmp_path / "a.tif", pixels)).valid_fraction == 1).sum() == 16


@pytest.mark.parametrize(
    ("dtype", "gain", "white", "profile"),
    [
        ("uint8", 1, False, {}),
        ("uint8", 1, False, {"nodata": 0}),
        ("uint8", 1, True, {}),
        ("uint16", 5, False, {}),
        ("int16", 40, False, {}),
    ],
    ids=str,
)
def test_a_noisy_collar_is_skipped_and_sways_no_colour(tmp_path, dtype, gain, white, profile):
    clean = np.full((3, 256, 1024), 255 * white, dtype)
    clean[:, :, -256:] = ground().astype(dtype) * gain
    noisy, noise = clean.copy(), np.random.default_rng(0).integers(0, 5, (3, 256, 768))
    noisy[:, :, :768] = 255 - noise if white else noise
    tiles = read(write(tmp_path / "noisy.tif", noisy, **profile))
    assert (tiles.skipped, list(tiles.valid_fraction)) == (48, [1] * 16)
    assert np.array_equal(tiles.pixels, read(write(tmp_path / "clean.tif", clean)).pixels)


def test_a_noisy_collar_is_not_lifted_with_a_dark_scene(tmp_path):
    pixels = ground() // 4
    pixels[:, 100:130] = 230
    pixels[:, :, :TILE] = np.random.default_rng(0).integers(0, 5, (3, 256, TILE))
    assert read(write(tmp_path / "a.tif", pixels)).skipped == 4
