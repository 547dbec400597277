"""Jobs and faults on one real two-core Ray head."""

import os
import signal
from functools import partial

import numpy as np
import pytest

import rsic_batch
from benchmarks.cheap_stage import noise, write_cheap_model, write_scene
from rsic_batch.inference.folder import open_model
from tests.cluster.nodes import kill_session, session_of, start_cluster
from tests.pipeline.rig import (
    POISON,
    TILE,
    assert_each_tile_once,
    background,
    command,
    finish,
    held_process,
    private_mounts,
    rows_of,
    scene,
    stamps,
    wait_for,
)


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def model(tmp_path):
    return write_cheap_model(tmp_path / "model", TILE)


@pytest.fixture
def on_ray(cluster):
    def start(*arguments, **env):
        return background("caption", *arguments, "--ray", cluster.address, env=cluster.env | env)

    return start


@pytest.fixture
def in_process(capfd):
    return partial(command, capfd, "caption")


def test_both_jobs_run_and_match_the_in_process_layer(cluster, tiny_dataset, tiny_recipe, tmp_path):
    model = tmp_path / "model"
    job = cluster.submit("jobs/train_model.py", tiny_dataset, "-o", model, "--recipe", tiny_recipe)
    assert job.returncode == 0, job.stdout

    info = open_model(model).info
    ground = noise(18, 24).repeat(info.tile_size, 1).repeat(info.tile_size, 2)
    source = write_scene(tmp_path / "a.tif", ground)
    options = "--model", model, "--precision", "float32", "--gsd", 0.5, "--shards", 2
    job = cluster.submit("jobs/caption_scenes.py", source, "-o", tmp_path / "ray", *options)
    assert job.returncode == 0, job.stdout

    rsic_batch.caption(source, tmp_path / "here", model=model, precision="float32", gsd=0.5)
    assert_each_tile_once(tmp_path / "ray", 432)
    there, here = rows_of(tmp_path / "ray"), rows_of(tmp_path / "here")
    exact = ["tile_id", "caption", "neighbour_id", "geometry"]
    assert there[exact].equals(here[exact])
    assert np.allclose(there.similarity, here.similarity, atol=1e-4)


def test_a_job_with_more_pixels_than_the_object_store_holds_does_not_hang(cluster, tmp_path):
    model = write_cheap_model(tmp_path / "model", 224)
    # Overlap makes 300 MB of tiles from a small file.
    arguments = write_scene(tmp_path / "a.tif", noise(2688, 2688)), "--overlap", 0.75
    rig = "-m", "tests.pipeline.rig", "caption", *arguments, "--model", model
    job = cluster.submit(*rig, "-o", tmp_path / "layer")
    assert job.returncode == 0, job.stdout
    assert_each_tile_once(tmp_path / "layer", 45 * 45)


def test_a_relative_output_in_a_job_is_refused(cluster, tmp_path):
    job = cluster.submit("jobs/caption_scenes.py", scene(tmp_path / "a.tif", 1, 1), "-o", "out")
    assert job.returncode
    assert "out is a relative path" in job.stdout


def test_killed_tiler_captioner_and_shard_actors(cluster, on_ray, in_process, model, tmp_path):
    arguments = scene(tmp_path / "a.tif", 64, 64), "--model", model
    rig = {
        "RIG_HOLD": tmp_path,
        "RIG_PATCH": '{"rsic_batch.cluster.layout.Layout.wave_batches": 6}',
    }  # The last 2 batches make a second wave.
    with on_ray(*arguments, "-o", tmp_path / "ray", "--shards", 2, **rig) as driver:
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
    assert_each_tile_once(tmp_path / "ray", 4096)
    in_process(*arguments, "-o", tmp_path / "here")
    assert rows_of(tmp_path / "ray").equals(rows_of(tmp_path / "here"))


def test_a_unit_that_always_kills_its_actor_fails_alone(on_ray, in_process, model, tmp_path):
    pixels = noise(TILE, TILE)
    pixels[0, 0, 0] = POISON
    write_scene(tmp_path / "in/b.tif", pixels)
    for name, size in (("a", 2), ("c", 16), ("d", 16)):
        scene(tmp_path / f"in/{name}.tif", size, size)
    layer = tmp_path / "layer"
    arguments = tmp_path / "in", "-o", layer, "--model", model, "--json"
    with on_ray(*arguments, RIG_POISON=1) as driver:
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


def test_the_pool_grows_onto_a_new_node_and_outlives_it(cluster, on_ray, model, tmp_path):
    layer = tmp_path / "layer"
    arguments = scene(tmp_path / "a.tif", 64, 64), "-o", layer, "--model", model
    with on_ray(*arguments, RIG_HOLD=tmp_path) as driver:
        held_process(tmp_path)
        with cluster.worker(cpus=2) as node:
            wait_for(lambda: any((tmp_path / f"{p.pid}.pid").exists() for p in session_of(node)))
            kill_session(node)
        (tmp_path / "go").touch()
        result = finish(driver)
    assert result.status == 0, result.err
    assert_each_tile_once(layer, 4096)


def test_ctrl_c_on_a_node_with_a_gpu(cluster, on_ray, in_process, model, tmp_path):
    """The GPU is only a resource that the node declares: this checks where actors are put."""
    layer = tmp_path / "layer"
    # Three full batches of 1,024 tiles, since any of them may be the first to finish.
    arguments = scene(tmp_path / "a.tif", 48, 64), "-o", layer, "--model", model
    with (
        cluster.worker(cpus=0, gpus=1) as node,
        on_ray(*arguments, RIG_HOLD=tmp_path, RIG_GPU=tmp_path) as driver,
    ):
        assert held_process(tmp_path) in {process.pid for process in session_of(node)}
        wait_for(lambda: rsic_batch.status(layer).captioned == 1024)
        driver.send_signal(signal.SIGINT)
        result = finish(driver)
    assert result.status == 130, result.err
    assert "Traceback" not in result.err
    assert in_process(*arguments, "--json").json["newly_captioned"] == 3072 - 1024
    assert_each_tile_once(layer, 3072)


def test_a_path_that_a_node_cannot_see_is_refused(cluster, on_ray, model, tmp_path):
    private = tmp_path / "private"
    hidden, shared = scene(private / "a.tif", 1, 1), scene(tmp_path / "a.tif", 1, 1)
    own_disk = private_mounts(f'mount -t tmpfs disk {private} && exec "$@"')
    cases = (hidden, tmp_path / "layer", hidden), (shared, private / "layer", private / "layer")
    with cluster.worker(cpus=1, wrapper=own_disk):
        for source, layer, unseen in cases:
            with on_ray(source, "-o", layer, "--model", model) as driver:
                result = finish(driver)
            assert result.status == 2, result.err
            assert f"cannot see {unseen}" in result.err
            assert not layer.exists()
