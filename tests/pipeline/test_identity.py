"""A layer is portable, and holds each scene once."""

import os
import random
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely

import rsic_batch
from benchmarks.cheap_stage import CheapEngine, noise, write_scene
from rsic_batch.layer.writer import LayerWriter
from rsic_batch.storage import Location
from tests.pipeline.rig import TILE, assert_each_tile_once, engine_replaced, rows_of, scene, stamps
from tests.scenes.rasters import mosaic

MOVED = "<PAMDataset><GeoTransform>600000,0.5,0,5000000,0,-0.5</GeoTransform></PAMDataset>"
STATISTICS = '<PAMDataset><Metadata><MDI key="MEAN">1</MDI></Metadata></PAMDataset>'


def copy_with_new_times(old, new):
    return shutil.copytree(old, new, copy_function=shutil.copyfile)


def row_of_scenes(folder, names):
    """Each of 2 x 2 tiles, and east of the one before."""
    return [
        scene(folder / f"{name}.tif", 2, 2, east=500_000 + TILE * number)
        for number, name in enumerate(names)
    ]


@pytest.mark.parametrize("move", [shutil.move, copy_with_new_times])
def test_a_moved_project_resumes(caption, tmp_path, move):
    old, new = tmp_path / "old", tmp_path / "new"
    row_of_scenes(old / "scenes", "ab")
    (old / "scenes/c.tif").write_text("half a download")
    caption(old / "scenes", "-o", old / "town.gpkg")
    ids = set(rows_of(old / "town.layer").tile_id)
    move(old, new)
    scene(new / "scenes/c.tif", 1, 1, east=600_000)
    result = caption(new / "scenes", "-o", new / "town.gpkg", "--json")

    assert (result.status, result.json["newly_captioned"]) == (0, 1)
    assert_each_tile_once(new / "town.layer", 9)
    rows = rows_of(new / "town.layer")
    assert ids < set(rows.tile_id)
    assert set(rows.scene) == set(map(str, (new / "scenes").iterdir()))


@pytest.mark.parametrize("move", [shutil.move, copy_with_new_times])
def test_a_scene_that_changed_after_a_move_is_refused(caption, tmp_path, move):
    caption(scene(tmp_path / "old/a.tif", 1, 1), "-o", tmp_path / "old/layer")
    move(tmp_path / "old", tmp_path / "new")
    result = caption(scene(tmp_path / "new/a.tif", 1, 1, seed=1), "-o", tmp_path / "new/layer")
    assert (result.status, "a.tif has changed" in result.err) == (2, True)


def test_a_new_time_or_statistics_change_nothing_but_a_position_does(caption, rsic, tmp_path):
    source, layer = scene(tmp_path / "a.tif", 2, 2), tmp_path / "layer"
    caption(source, "-o", layer)
    before = stamps(layer)
    os.utime(source, (0, 0))
    Path(f"{source}.aux.xml").write_text(STATISTICS)
    assert (caption(source, "-o", layer).status, stamps(layer)) == (0, before)
    Path(f"{source}.aux.xml").write_text(MOVED)
    refused = caption(source, "-o", layer)
    assert (refused.status, "rsic remove" in refused.err) == (2, True)
    assert rsic("remove", layer, source).status == caption(source, "-o", layer).status == 0
    assert rows_of(layer).to_crs(32633).total_bounds[0] == pytest.approx(600_000)


def test_a_new_scene_may_take_a_renamed_ones_name(caption, tmp_path):
    arguments = tmp_path / "in", "-o", tmp_path / "layer"
    first = scene(tmp_path / "in/a.tif", 2, 2)
    caption(*arguments)
    first.rename(first.with_stem("b"))
    scene(first, 1, 1, east=600_000)
    assert caption(*arguments, "--json").json["newly_captioned"] == 1
    assert_each_tile_once(tmp_path / "layer", 5)


@pytest.mark.parametrize(
    "again",
    [
        lambda files: files[0].with_stem("0").symlink_to(files[0]),
        lambda files: files[0].with_stem("0").hardlink_to(files[0]),
        lambda files: copy_with_new_times(files[0].parent, files[0].parents[1] / "copy"),
        lambda files: (files[0].parent / "loop").symlink_to(files[0].parents[1]),
        lambda files: shutil.make_archive(files[0].parents[1] / "all", "zip", files[0].parent),
        lambda files: mosaic(files[0].with_name("all.vrt"), files),
        lambda files: mosaic(files[0].with_name("two.vrt"), files[1:]),
        lambda files: rasterio.shutil.copy(files[0], files[0].with_suffix(".vrt"), driver="VRT"),
    ],
    ids=["link", "hard link", "copy", "loop", "zip", "mosaic", "mosaic of some", "view"],
)
@pytest.mark.parametrize("captioned_first", [0, 1, 3])
def test_a_scene_reached_twice_is_captioned_once(caption, tmp_path, again, captioned_first):
    files = row_of_scenes(tmp_path / "in/x", "abc")
    if captioned_first:
        caption(*files[-captioned_first:], "-o", tmp_path / "layer")
    again(files)
    for _ in range(2):
        assert caption(tmp_path / "in", "-o", tmp_path / "layer").status == 0
        assert_each_tile_once(tmp_path / "layer", 12)
    assert rows_of(tmp_path / "layer").bounds.round(6).drop_duplicates().shape[0] == 12


def test_members_are_held_by_a_mosaic_but_not_by_a_crop(caption, tmp_path):
    files = row_of_scenes(tmp_path, "ab")
    whole = mosaic(tmp_path / "m.vrt", files)
    caption(whole, "-o", tmp_path / "layer")
    result = caption(*files, "-o", tmp_path / "layer", "--json")
    assert result.json["captioned"] == 8
    assert result.json["repeats"] == [{"scene": str(f), "held_by": str(whole)} for f in files]

    crop = mosaic(tmp_path / "crop.vrt", files[:1])
    crop.write_text(crop.read_text().replace('rasterXSize="32"', 'rasterXSize="16"'))
    [planned] = caption(crop, files[0], "-o", tmp_path / "l", "--dry-run", "--json").json["scenes"]
    assert planned["scene"] == str(files[0])


def test_a_mosaic_with_a_missing_member_fails_and_names_it(caption, tmp_path):
    files = row_of_scenes(tmp_path, "ab")
    arguments = mosaic(tmp_path / "m.vrt", files), "-o", tmp_path / "layer"
    files[1].unlink()
    result = caption(*arguments)
    assert (result.status, f"{files[1]} does not exist" in result.err) == (2, True)


def test_different_scenes_keep_their_rows_and_the_plan_says_what_they_share(caption, tmp_path):
    layer = tmp_path / "layer"
    caption(scene(tmp_path / "a.tif", 10, 10), "-o", layer)
    arguments = scene(tmp_path / "b.tif", 10, 10, east=500_060), "-o", layer
    beside = scene(tmp_path / "c.tif", 10, 10, east=500_140)
    plan = caption(*arguments, beside, "--dry-run", "--json").json
    assert plan["shared_km2"] == pytest.approx(20 * 80 / 1e6, rel=0.01)
    assert [row["shared_km2"] for row in plan["scenes"]] == [plan["shared_km2"], 0]
    assert "0.2 ha" in caption(*arguments).out
    assert_each_tile_once(layer, 200)


def test_equal_pixels_in_two_places_or_on_two_days_are_two_scenes(caption, tmp_path):
    first = scene(tmp_path / "in/T48QUE_20200223T032739_TCI.tif", 1, 1)
    shutil.copy(first, tmp_path / "in/T48QUE_20200228T032739_TCI.tif")
    shutil.copy(first, tmp_path / "in/b.tif")
    (tmp_path / "in/b.tif.aux.xml").write_text(MOVED)
    assert caption(tmp_path / "in", "-o", tmp_path / "layer", "--json").json["captioned"] == 3


def test_equal_band_files_of_two_days_are_two_scenes_and_gap_masks_are_none(caption, tmp_path):
    for day in ("20010415", "20010501"):
        for seed, band in enumerate(("B1", "B2", "B3", "GM_B1")):
            name = f"LE07_L1TP_042034_{day}_20200822_02_T1_{band}.TIF"
            write_scene(tmp_path / "in" / name, noise(TILE, TILE, seed)[:1])
    result = caption(tmp_path / "in", "-o", tmp_path / "layer", "--json")
    assert (result.status, result.json["captioned"]) == (0, 2)


def test_a_product_is_held_once_in_whichever_form(caption, rsic, tmp_path):
    pixels, arguments = noise(TILE, TILE), (tmp_path / "in", "-o", tmp_path / "layer")
    for band, values in zip(("B04", "B03", "B02"), pixels, strict=True):
        write_scene(tmp_path / f"in/T48QUE_20200223T032739_{band}.tif", values[None])
    assert caption(*arguments, "--bands", "1", "--json").json["captioned"] == 3
    assert "in grey" in caption(*arguments).err
    assert rsic("remove", arguments[2], arguments[0]).status == caption(*arguments).status == 0
    write_scene(tmp_path / "in/T48QUE_20200223T032739_TCI.tif", pixels)
    assert caption(*arguments).status == 0
    assert rows_of(arguments[2]).caption.tolist() == ["colour {} {} {}".format(*pixels[:, 0, 0])]


def test_remove_drops_rows_embeddings_and_failures(caption, rsic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept, gone = row_of_scenes(tmp_path / "in", "ab")
    cut = scene(tmp_path / "in/x/a.tif", 32, 16, seed=1)
    os.truncate(cut, cut.stat().st_size * 3 // 4)
    Path("in/bad.tif").write_text("no raster")
    assert caption("in", "-o", "layer", "--json").json["failed"] == 256
    gone.unlink()

    for names, words in ((["in/b.tif", "c.tif"], "has no scene c.tif"), (["a.tif"], "could be")):
        refused = rsic("remove", "layer", *names)
        assert (refused.status, words in refused.err) == (2, True)
    removed = rsic("remove", "layer", "in/b.tif", "in/x", "bad.tif", "--json").json
    assert (removed["tiles"], len(removed["scenes"])) == (260, 3)
    assert_each_tile_once(tmp_path / "layer", 4)
    assert len(list(Path("layer/_embeddings").iterdir())) == 1
    assert cut.exists()
    assert rsic_batch.remove("layer", shutil.copy(kept, "copy.tif")).scenes == [str(kept)]
    assert rows_of(tmp_path / "layer").empty


class Killed(BaseException):
    pass


def killed_at_write(number, work):
    """Runs `work`. From the given write or deletion on, nothing more reaches the disk."""
    writes = count()

    def mortal(method):
        def call(*arguments):
            if next(writes) >= number:
                raise Killed
            return method(*arguments)

        return call

    with (
        mock.patch.object(Location, "publish", mortal(Location.publish)),
        mock.patch.object(Location, "delete", mortal(Location.delete)),
        mock.patch.object(LayerWriter, "_save_now_and_then", LayerWriter.save),
        suppress(Killed),
    ):
        work()


class Project:
    """A user's folder of scenes and its layer. Each scene has four tiles of ground of its own."""

    def __init__(self, root, model, seed):
        self.folder, self.model, self.random = root / "0", model, random.Random(seed)
        self.numbers = count(1)
        self.files = {}  # Each scene's file name, by its number.
        self.add()
        self.resume()

    def add(self):
        number = next(self.numbers)
        self.files[number] = self.free_name()
        scene(self.path(number), 2, 2, seed=number, east=500_000 + 100 * number)

    def rename(self):
        old = self.path(number := self.any_scene())
        self.files[number] = self.free_name()
        old.rename(self.path(number))
        self.resume()  # Until then, another scene under the old name would be a changed one.

    def copy(self):
        shutil.copy(self.path(self.any_scene()), self.folder / f"in/copy{next(self.numbers)}.tif")

    def touch(self):
        os.utime(self.path(self.any_scene()), (0, next(self.numbers)))

    def move(self):
        move = self.random.choice([shutil.move, copy_with_new_times])
        self.folder = move(self.folder, self.folder.with_name(str(next(self.numbers))))

    def remove(self):
        path = self.path(number := self.any_scene())

        def remove():
            with suppress(rsic_batch.InputError):  # It may not have been captioned yet.
                rsic_batch.remove(self.folder / "layer", path)

        killed_at_write(self.random.randrange(8), remove)
        if len(self.files) > 1 and self.random.random() < 0.7:
            remove()
            content = path.read_bytes()
            for file in [f for f in path.parent.iterdir() if f.read_bytes() == content]:
                file.unlink()
            del self.files[number]

    def kill(self):
        killed_at_write(self.random.randrange(8), self.resume)

    def resume(self):
        rsic_batch.caption(self.folder / "in", self.folder / "layer", model=self.model)

    def any_scene(self):
        return self.random.choice(list(self.files))

    def free_name(self):
        return next(f"{n}.tif" for n in count() if f"{n}.tif" not in self.files.values())

    def path(self, number):
        return self.folder / "in" / self.files[number]

    def places(self):
        centres = shapely.centroid(
            rsic_batch.open_layer(self.folder / "layer").read().to_crs(32633).geometry
        )
        return sorted(map(tuple, np.rint(shapely.get_coordinates(centres)).tolist()))


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_changes_leaves_each_footprint_once(cheap_model, tmp_path, seed):
    steps = ["add", "add", "rename", "copy", "touch", "move", "remove", "kill", "kill", "resume"]
    with engine_replaced(CheapEngine):
        project = Project(tmp_path, cheap_model, seed)
        for step in project.random.choices(steps, k=20):
            getattr(project, step)()
            assert len(places := project.places()) == len(set(places)), step
        project.resume()
    assert project.places() == [
        (500_000 + 100 * number + x, 5_000_000 - y)
        for number in sorted(project.files)
        for x in (4, 12)
        for y in (12, 4)
    ]
    assert_each_tile_once(project.folder / "layer", 4 * len(project.files))
    assert {Path(name).parent for name in rows_of(project.folder / "layer").scene} == {
        project.folder / "in"
    }
