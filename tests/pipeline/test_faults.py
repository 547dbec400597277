import os
import signal
from contextlib import contextmanager
from unittest import mock

import geopandas
import pytest

from benchmarks.cheap_stage import CheapEngine, noise, write_scene
from rsic_batch.layer.status import status
from rsic_batch.pipeline import stages
from tests.pipeline.rig import (
    POISON,
    TILE,
    assert_each_tile_once,
    background,
    finish,
    held_process,
    private_mounts,
    rows_of,
    scene,
    stamps,
    wait_for,
)


@pytest.fixture
def arguments(tmp_path, cheap_model):
    return scene(tmp_path / "a.tif", 32, 32), "-o", tmp_path / "layer", "--model", cheap_model


@contextmanager
def held_after_one_batch(arguments, folder):
    with background("caption", *arguments, env={"RIG_HOLD": folder}) as process:
        held_process(folder)
        wait_for(lambda: len(stamps(folder / "layer")) == 2)
        yield process


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_driver_resumes(caption, arguments, tmp_path, stop):
    layer = tmp_path / "layer"
    with held_after_one_batch(arguments, tmp_path) as process:
        process.send_signal(stop)
        result = finish(process)
    if stop == signal.SIGINT:
        assert result.status == 130
        assert "resume" in result.err
        assert "Traceback" not in result.err
    before, found = stamps(layer), status(layer)
    assert (found.captioned, found.pending, len(rows_of(layer))) == (512, 512, 512)

    (layer / "_tmp-half-written").write_text("PAR1")
    assert caption(*arguments).status == 0
    assert_each_tile_once(layer, 1024)
    assert before.items() < stamps(layer).items()
    assert not list(layer.rglob("_tmp*"))


def test_a_second_run_is_refused_while_the_first_goes_on(caption, arguments, tmp_path):
    with held_after_one_batch(arguments, tmp_path) as first:
        second = caption(*arguments, "--overwrite")
        (tmp_path / "go").touch()
        assert finish(first).status == 0
    assert second.status == 2
    assert "Another run" in second.err
    assert_each_tile_once(tmp_path / "layer", 1024)


def test_a_full_disk_stops_the_run_and_loses_nothing(caption, arguments, tmp_path):
    disk, layer = tmp_path / "disk", tmp_path / "layer"
    disk.mkdir()
    script = (
        f'mount -t tmpfs -o size=150k disk {disk}; "$@"; code=$?; cp -a {disk} {layer}; exit $code'
    )
    source = scene(tmp_path / "large.tif", 48, 64)
    options = "-o", disk, *arguments[3:]
    with background("caption", source, *options, wrapper=private_mounts(script)) as process:
        result = finish(process)

    assert result.status == 1
    assert "No space left" in result.err
    assert "Traceback" not in result.err
    found = status(layer)
    assert 0 < found.captioned == len(rows_of(layer)) < 3072
    assert not found.has_faults
    assert caption(source, *arguments[1:]).status == 0
    assert_each_tile_once(layer, 3072)


def test_a_truncated_scene_fails_only_its_lost_units(caption, tmp_path):
    cut, layer = scene(tmp_path / "in/cut.tif", 64, 16), tmp_path / "layer"
    scene(tmp_path / "in/whole.tif", 2, 2, east=600_000)
    os.truncate(cut, cut.stat().st_size * 7 // 8)
    result = caption(tmp_path / "in", "-o", layer, "--json")

    assert result.status == 1
    assert [result.json[key] for key in ("captioned", "failed", "pending")] == [772, 256, 0]
    (failure,) = geopandas.read_file(layer / "_failures.geojson").to_crs(32633).itertuples()
    assert "cut.tif cannot be read" in failure.cause
    assert failure.geometry.bounds == pytest.approx((500_000, 4_999_488, 500_128, 4_999_616), abs=1)
    with mock.patch.object(stages, "read_unit", wraps=stages.read_unit) as read:
        assert caption(tmp_path / "in", "-o", layer).status == 1
    assert read.call_count == 1


def test_a_bad_scene_is_listed_until_it_is_replaced(caption, tmp_path):
    scene(tmp_path / "in/good.tif", 1, 2)
    (tmp_path / "in/bad.tif").write_text("no raster")
    arguments = tmp_path / "in", "-o", tmp_path / "layer"
    assert caption(*arguments).status == 1
    assert [each.scene for each in status(arguments[2]).failures] == [str(tmp_path / "in/bad.tif")]
    scene(tmp_path / "in/bad.tif", 1, 1)
    assert caption(*arguments).status == 0
    assert_each_tile_once(arguments[2], 3)


def test_a_unit_that_breaks_the_model_spares_the_rest_of_its_batch(caption, tmp_path):
    def loader(*arguments):
        def engine(tiles, *more):
            assert tiles.max() < POISON, "too bright"
            return CheapEngine(*arguments)(tiles, *more)

        return engine

    pixels = noise(TILE, TILE)
    pixels[0, 0, 0] = POISON
    write_scene(tmp_path / "in/b.tif", pixels)
    for name in "ac":
        scene(tmp_path / f"in/{name}.tif", 2, 2)
    arguments = tmp_path / "in", "-o", tmp_path / "layer", "--json"
    result = caption(*arguments, loader=loader)

    assert (result.status, result.json["captioned"], result.json["failed"]) == (1, 8, 1)
    assert "too bright" in result.json["failures"][0]["cause"]
    assert caption(*arguments).json["newly_captioned"] == 1
    assert_each_tile_once(tmp_path / "layer", 9)


def test_a_model_that_always_fails_stops_the_run(caption, tmp_path):
    for number in range(30):
        scene(tmp_path / f"in/{number}.tif", 1, 1)
    result = caption(tmp_path / "in", "-o", tmp_path / "layer", loader=lambda *_: lambda *_: 1 / 0)
    found = status(tmp_path / "layer")
    assert result.status == 1
    assert "keeps failing" in result.err
    assert (found.failed, found.pending) == (20, 10)
