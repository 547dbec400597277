"""Jobs and faults on one real two-core Ray head."""

import os
import signal
from functools import partial

import numpy as np
import pytest
import yaml

import rsic_batch
from benchmarks.cheap_stage import noise, write_cheap_model, write_scene
from rsic_batch.inference.folder import open_model
from tests.cluster.nodes import kill_session, session_of, start_cluster
from tests.pipeline.rig import (
    POISON,
    TILE,
    assert_each_tile_once,
    command,
    finish,
    held_process,
    private_mounts,
    rows_of,
    scene,
    stamps,
    wait_for,
)
from tests.tiny import SIZE, recipe


@pytest.fixture(scope="module")
def cluster():
    with start_cluster("--num-cpus=2") as cluster:
        yield cluster


@pytest.fixture
def model(tmp_path):
    return write_cheap_model(tmp_path / "model", TILE)


@pytest.fixture
def in_process(capfd):
    return partial(command, capfd, "caption")


def test_both_jobs_run_and_match_the_in_process_layer(
    cluster, tiny_dataset, tiny_language_models, tiny_model, tmp_path
):
    settings = tmp_path / "recipe.yaml"
    settings.write_text(yaml.safe_dump(recipe(tiny_language_models["t5"], epochs=1)))
    source = write_scene(tmp_path / "a.tif", noise(18, 24).repeat(SIZE, 1).repeat(SIZE, 2))
    caption = f"python jobs/caption_scenes.py {source} --model {tiny_model} --gsd 0.5"
    job = cluster.submit(
        f"python jobs/train_model.py {tiny_dataset} -o {tmp_path / 'model'} --recipe {settings}"
        f" && ! {caption} -o out"
        f" && {caption} -o {tmp_path / 'ray'} --precision float32 --shards 2"
    )
    assert job.returncode == 0, job.stdout
    assert "Worker 0 trains on CPU" in job.stdout
    assert len(open_model(tmp_path / "model").gallery()) == 32
    assert "out is a relative path" in job.stdout
    assert " s, on CPU." in job.stdout

    rsic_batch.caption(source, tmp_path / "here", model=tiny_model, precision="float32", gsd=0.5)
    assert_each_tile_once(tmp_path / "ray", 432)
    there, here = rows_of(tmp_path / "ray"), rows_of(tmp_path / "here")
    exact = ["tile_id", "caption", "neighbour_id", "geometry"]
    assert there[exact].equals(here[exact])
    assert np.allclose(there.similarity, here.similarity, atol=1e-4)


def test_actors_are_killed_amid_more_pixels_than_the_object_store_holds(
    cluster, in_process, tmp_path
):
    # Overlap makes 300 MB of tiles from a small file: five batches, the last in a second wave.
    source = write_scene(tmp_path / "a.tif", noise(2688, 2688))
    arguments = source, "--overlap", 0.75, "--model", write_cheap_model(tmp_path / "model", 224)
    rig = {"RIG_HOLD": tmp_path, "patch": {"layout.Layout.wave_batches": 4}}
    with cluster.caption(*arguments, "-o", tmp_path / "ray", "--shards", 2, **rig) as driver:
        victims = [held_process(tmp_path)]
        titles = {process.pid: process.cmdline()[0] for process in session_of(cluster.head)}
        victims.append(next(pid for pid, title in titles.items() if "ShardActor" in title))
        victims += [pid for pid, title in titles.items() if "Tiler" in title]
        for pid in victims:
            os.kill(pid, signal.SIGKILL)
        (tmp_path / "go").touch()
        result = finish(driver)

    assert result.status == 0, result.err
    assert len(victims) == 3
    assert_each_tile_once(tmp_path / "ray", 45 * 45)
    in_process(*arguments, "-o", tmp_path / "here")
    assert rows_of(tmp_path / "ray").equals(rows_of(tmp_path / "here"))


def test_a_unit_that_always_kills_its_actor_fails_alone(cluster, in_process, model, tmp_path):
    pixels = noise(TILE, TILE)
    pixels[0, 0, 0] = POISON
    write_scene(tmp_path / "in/b.tif", pixels)
    for name, size in (("a", 2), ("c", 16), ("d", 16)):
        scene(tmp_path / f"in/{name}.tif", size, size)
    layer = tmp_path / "layer"
    arguments = tmp_path / "in", "-o", layer, "--model", model, "--json"
    with cluster.caption(*arguments, RIG_POISON=1) as driver:
        result = finish(driver)

    assert (result.status, result.json["captioned"], result.json["failed"]) == (1, 516, 1)
    (failure,) = result.json["failures"]
    assert failure["scene"].endswith("b.tif")
    assert "died 3 times" in failure["cause"]
    assert failure["footprint"]["type"] == "Polygon"
    before = stamps(layer)
    assert in_process(*arguments).json["newly_captioned"] == 1
    assert before.items() < stamps(layer).items()
    assert_each_tile_once(layer, 517)


def test_the_pool_grows_onto_a_new_node_and_outlives_it(cluster, model, tmp_path):
    layer = tmp_path / "layer"
    arguments = scene(tmp_path / "a.tif", 64, 64), "-o", layer, "--model", model
    with cluster.caption(*arguments, RIG_HOLD=tmp_path) as driver:
        held_process(tmp_path)
        with cluster.worker(cpus=2) as node:
            wait_for(lambda: any((tmp_path / f"{p.pid}.pid").exists() for p in session_of(node)))
            kill_session(node)
        (tmp_path / "go").touch()
        result = finish(driver)
    assert result.status == 0, result.err
    assert_each_tile_once(layer, 4096)


def test_a_path_that_a_node_cannot_see_is_refused(cluster, model, tmp_path):
    private = tmp_path / "private"
    hidden, shared = scene(private / "a.tif", 1, 1), scene(tmp_path / "a.tif", 1, 1)
    own_disk = private_mounts(f'mount -t tmpfs disk {private} && exec "$@"')
    cases = (hidden, tmp_path / "layer", hidden), (shared, private / "layer", private / "layer")
    with cluster.worker(cpus=1, wrapper=own_disk):
        for source, layer, unseen in cases:
            with cluster.caption(source, "-o", layer, "--model", model) as driver:
                result = finish(driver)
            assert result.status == 2, result.err
            assert f"cannot see {unseen}" in result.err
            assert not layer.exists()
