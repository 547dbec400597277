import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio.transform import from_origin
from rasterio.windows import Window

from rsic_batch.errors import InputError, RsicError
from rsic_batch.scenes import Scene, open_scene, raster, read_unit, read_window
from rsic_batch.scenes import tiles as tiling
from tests.scenes.rasters import (
    NORTH,
    TILE,
    WEST,
    cut,
    difference,
    ground,
    mosaic,
    plan,
    read,
    read_scene,
    sparse,
    write,
)

DECIMETRE = from_origin(WEST, NORTH, 0.1, 0.1)


@pytest.mark.parametrize("layout", [{"tiled": True}, {"blockysize": 3}, {"interleave": "band"}])
def test_tiles_are_the_source_pixels_across_units_and_chunks(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(raster, "_CHUNK_PIXELS", 50_000)
    monkeypatch.setattr(raster, "_CHUNK_WIDTH", 300)
    pixels = ground(17 * TILE, 18 * TILE)
    scene = plan(write(tmp_path / "a.tif", pixels, **layout))
    tiles = read_scene(scene)
    assert len(list(scene.units())) > 1
    assert np.array_equal(tiles.pixels, cut(pixels))
    assert len(set(tiles.tile_id)) == 17 * 18
    # Stored as planes, which the encoder takes without a copy.
    assert read_unit(scene, scene.unit(0)).pixels.transpose(0, 3, 1, 2).flags.c_contiguous


@pytest.mark.parametrize("kind", ["plain", "overviews", "jpeg", "vrt"])
def test_fine_imagery_is_averaged_down(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(raster, "_CHUNK_PIXELS", 20_000)
    pixels = ground(128, 192)
    profile = {"compress": "jpeg", "tiled": True} if kind == "jpeg" else {}
    path = write(tmp_path / "a.tif", pixels.repeat(5, 1).repeat(5, 2), DECIMETRE, **profile)
    if kind == "overviews":
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2, 4, 8], rasterio.enums.Resampling.average)
    if kind == "vrt":
        rasterio.shutil.copy(path, path := tmp_path / "a.vrt", driver="VRT")
    tiles = read(path)
    assert set(tiles.width) == {5 * TILE}
    assert difference(tiles.pixels, cut(pixels)) <= (0 if kind == "plain" else 2)


@pytest.mark.parametrize("layout", [{"tiled": True}, {"blockysize": 16}], ids=str)
def test_detail_too_fine_to_show_is_not_aliased_in_a_jpeg(tmp_path, layout):
    stripes = np.broadcast_to(np.tile(np.uint8([60, 180]), 320), (3, 640, 640))
    tiles = read(write(tmp_path / "a.tif", stripes, DECIMETRE, compress="jpeg", **layout))
    assert np.abs(tiles.pixels - 120.0).max() < 15


def test_overviews_spare_the_full_resolution(tmp_path):
    path = write(tmp_path / "a.tif", np.full((3, 640, 640), 100, np.uint8), DECIMETRE, tiled=True)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([4])
    with rasterio.open(path, "r+") as file:
        file.write(np.full((3, 640, 640), 200, np.uint8))
    assert (read(path).pixels == 100).all()


def test_a_scene_smaller_than_a_tile_is_mirrored_to_fill_it(tmp_path):
    pixels = ground(20, 40)
    tiles = read(write(tmp_path / "a.tif", pixels))
    assert (*tiles.width, *tiles.height, *tiles.valid_fraction) == (40, 20, 1)
    assert np.array_equal(tiles.pixels[0, :20, :40], pixels.transpose(1, 2, 0))
    assert np.array_equal(tiles.pixels[0, 20:40], tiles.pixels[0, 19::-1])
    assert np.array_equal(tiles.pixels[0, :, 40:], tiles.pixels[0, :, 39:15:-1])
    black = read_scene(plan(tmp_path / "a.tif").model_copy(update={"padding": "black"}))
    assert black.pixels.sum() == pixels.sum()
    assert tiles.gsd_m[0] == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(("shape", "count"), [((600, 600), 9), ((200, 2000), 9), ((1, 1), 1)])
@pytest.mark.parametrize("overlap", [0, 0.5])
def test_odd_shapes_are_covered_whole(tmp_path, shape, count, overlap):
    tiles = read(write(tmp_path / "a.tif", ground(*shape)), tile_size=224, overlap=overlap)
    covered = np.zeros(shape, bool)
    for x, y, w, h in zip(tiles.col_off, tiles.row_off, tiles.width, tiles.height, strict=True):
        covered[y : y + h, x : x + w] = True
    assert covered.all()
    assert len(tiles) >= count if overlap else len(tiles) == count


def test_a_squeezed_tile_reports_its_own_pixel_size(tmp_path):
    assert read(write(tmp_path / "a.tif", ground(72, 72))).gsd_m == pytest.approx(72 / 128, 1e-3)


def test_a_huge_sparse_file_decodes_only_what_is_stored(tmp_path, monkeypatch):
    with sparse(tmp_path / "a.tif", 100_000, dtype="uint16") as file:
        file.write(ground(224, 448) * np.uint16(16), window=Window(224 * 300, 224 * 77, 448, 224))
    reads, read_chunk = [], tiling._read_chunk
    monkeypatch.setattr(tiling, "_read_chunk", lambda *a: reads.append(a) or read_chunk(*a))
    scene = plan(tmp_path / "a.tif", tile_size=224)
    parts = [read_unit(scene, unit) for unit in scene.units() if 64 <= unit.rows.start < 96]
    assert scene.planned == 447**2
    assert [len(part) for part in parts if len(part)] == [2]
    assert len(reads) <= 2
    assert (
        difference(max(parts, key=len).pixels[0], ground(224, 448)[:, :, :224].transpose(1, 2, 0))
        < 8
    )


def test_memory_does_not_follow_the_source_resolution(tmp_path):
    with sparse(tmp_path / "a.tif", 8192, from_origin(WEST, NORTH, 1 / 32, 1 / 32)) as file:
        for row in range(0, 8192, 256):
            file.write(ground(), window=Window(row, row, 256, 256))
    scene = plan(tmp_path / "a.tif")
    tracemalloc.start()
    tiles = read_scene(scene)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(tiles) == 8
    assert peak < 8192**2 * 3 / 4


def test_one_huge_strip_is_not_taken_for_a_sparse_file(tmp_path, monkeypatch):
    monkeypatch.setattr(raster, "_CHUNK_PIXELS", 20_000)
    pixels = ground(40 * TILE, TILE)
    path = write(tmp_path / "a.tif", pixels, blockysize=40 * TILE, compress="lzw")
    assert np.array_equal(read(path).pixels, cut(pixels))


@pytest.mark.parametrize(
    "profile",
    [
        {"tiled": True, "compress": "deflate"},
        {"tiled": True, "compress": "jpeg"},
        {"compress": "lzw"},
        {},
        {"driver": "JPEG"},
        {"driver": "JP2OpenJPEG"},
    ],
    ids=str,
)
def test_a_cut_off_file_raises_instead_of_going_black(tmp_path, profile):
    path = write(tmp_path / "a.img", ground(512, 512), **profile)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(RsicError, match=r"a\.img cannot be"):
        read(path)


def test_units_before_the_cut_are_still_read(tmp_path):
    path = write(tmp_path / "a.tif", ground(32 * TILE, 16 * TILE).astype("uint16") * 40, tiled=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    scene = plan(path)
    assert len(read_unit(scene, scene.unit(0))) == 256
    with pytest.raises(RsicError, match="cut off"):
        read_unit(scene, scene.unit(1))


@pytest.mark.parametrize("gsd", [0.5, 2])
@pytest.mark.parametrize("members", ["a", "ba"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text("damaged")])
def test_a_vrt_names_a_member_that_it_cannot_read(tmp_path, harm, members, gsd):
    parts = [write(tmp_path / f"{name}.tif", ground()) for name in members]
    scene = plan(mosaic(tmp_path / "m.vrt", parts), gsd=gsd)
    harm(tmp_path / "a.tif")
    with pytest.raises(RsicError, match=r"a\.tif"):
        read_scene(scene)


@pytest.mark.parametrize("flip", [False, True])
def test_edge_tiles_share_no_ground_and_show_only_their_own(tmp_path, flip):
    pixels = ground(100, 150)
    transform = rasterio.Affine(0.5, 0, WEST, 0, 0.5 if flip else -0.5, NORTH)
    path = write(tmp_path / "a.tif", pixels, transform)
    tiles, scene = read(path), plan(path)
    assert shapely.area(tiles.geometry).sum() == pytest.approx(scene.footprint().area, rel=1e-5)
    assert tiles.gsd_m == pytest.approx(0.5, rel=1e-3)
    assert list(tiles.valid_fraction) == [1] * 6
    corner = pixels[:, 64:, 128:].transpose(1, 2, 0)
    assert np.array_equal(tiles.pixels[-1, :36, :22], corner[:: -1 if flip else 1])
    assert np.array_equal(tiles.pixels[-1, :36, 22:44], tiles.pixels[-1, :36, 21::-1])
    assert np.array_equal(read_window(scene, 128, 0, 22, 64, TILE), tiles.pixels[2])


def test_a_scene_survives_pickle_and_json(tmp_path):
    scene = plan(write(tmp_path / "a.tif", ground()))
    assert pickle.loads(pickle.dumps(scene)) == scene
    assert Scene.model_validate_json(scene.model_dump_json()) == scene
    assert len(scene.model_dump_json()) < 1200


def test_a_row_of_a_layer_leads_back_to_its_pixels(tmp_path):
    south_up = rasterio.Affine(0.5, 0, WEST, 0, 0.5, NORTH)
    path = write(tmp_path / "a.tif", ground().astype("uint16") * 30, south_up)
    tiles, scene = read(path), open_scene(str(path))
    window = tiles.col_off[6], tiles.row_off[6], tiles.width[6], tiles.height[6]
    assert np.array_equal(read_window(scene, *window, size=TILE), tiles.pixels[6])
    assert not read_window(scene, 0, 0, 64, 32, size=32, pad=True)[16:].any()
    with pytest.raises(InputError, match="no window"):
        read_window(scene, 200, 0, 64, 64)
