"""`ray_cluster.yaml` under Ray's own autoscaler, whose fake provider starts nodes as processes.

A GPU here is only a resource that a node declares.
"""

import re
import signal
import time

import psutil
import pytest
import yaml
from ray.autoscaler._private.fake_multi_node import node_provider as fake

import rsic_batch
from benchmarks.cheap_stage import write_cheap_model
from rsic_batch.storage import locate
from tests.cluster.nodes import session_of, start_cluster
from tests.pipeline.rig import (
    ROOT,
    TILE,
    assert_each_tile_once,
    command,
    finish,
    held_process,
    scene,
    wait_for,
)

UNIT = 256


def config_for(cluster, idle_minutes=5):
    """The project's node types, with an eighth of the CPUs and two workers of each at most."""
    types = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())["available_node_types"]
    head = types.pop("head") | {"max_workers": 0}
    for kind in types.values():
        kind["max_workers"] = 2
        kind["resources"] |= {"CPU": kind["resources"]["CPU"] // 8, "object_store_memory": 10**8}
    config = {
        "cluster_name": "fake",
        "max_workers": 4,
        "idle_timeout_minutes": idle_minutes,
        "head_node_type": fake.FAKE_HEAD_NODE_TYPE,
        "available_node_types": types | {fake.FAKE_HEAD_NODE_TYPE: head},
        "provider": {
            "type": "external",  # As `fake_multinode`, it needs a file that Ray's wheel lacks.
            "module": f"{fake.__name__}.FakeMultiNodeProvider",
            "gcs_address": cluster.address,
            "launch_multiple": True,
            "disable_node_updaters": True,
        },
    }
    steps = (
        "initialization",
        "setup",
        "head_setup",
        "worker_setup",
        "head_start_ray",
        "worker_start_ray",
    )
    config |= {f"{step}_commands": [] for step in steps} | {
        "file_mounts": {},
        "cluster_synced_files": [],
    }
    file = cluster.home / "autoscaler.yaml"
    locate(file).publish(yaml.safe_dump(config).encode())  # It is read again every second.
    return f"--autoscaling-config={file}"


@pytest.fixture
def cluster():
    with start_cluster(
        config_for,
        "--num-cpus=0",
        '--resources={"gpus_on_demand": 1}',
        "--include-dashboard=false",
        RAY_FAKE_CLUSTER="1",
        RAY_CLOUD_INSTANCE_ID=fake.FAKE_HEAD_NODE_ID,
        RAY_enable_autoscaler_v2="1",  # As under `ray up` and KubeRay.
        AUTOSCALER_UPDATE_INTERVAL_S="1",
        RAY_DATA_MIN_GAP_BETWEEN_AUTOSCALING_REQUESTS="1",
        RAY_DATA_LOW_UTIL_REQUEST_RELEASE_DELAY_S="0",
    ) as cluster:
        yield cluster


def launched(cluster):
    log = (cluster.home / "ray/session_latest/logs/monitor.log").read_text()
    found = re.findall(r"Adding (\d+) node\(s\) of type (\w+)", log)
    return [kind for count, kind in found for _ in range(int(count))]


def workers(cluster):
    return sum(process.name() == "raylet" for process in session_of(cluster.head)) - 1


def test_a_job_gets_the_nodes_that_it_uses_and_gives_them_back(cluster, tmp_path, capfd):
    def captioned():
        return rsic_batch.status(layer).captioned

    def next_captioner(*known):
        held = wait_for(lambda: {int(file.stem) for file in tmp_path.glob("*.pid")} - {*known})
        return held.pop()

    layer, model = tmp_path / "layer", write_cheap_model(tmp_path / "model", TILE)
    arguments = scene(tmp_path / "a.tif", 128, 128), "-o", layer, "--model", model
    patch = {"layout.Layout.batch_tiles": UNIT, "pace.NODE_START_S": 20}
    with cluster.caption(*arguments, patch=patch, RIG_HOLD=tmp_path, RIG_GPU=tmp_path) as driver:
        # A cold job of 64 batches starts one node, and no more while its pace is unknown.
        first = held_process(tmp_path)
        wait_for(lambda: captioned() == UNIT)
        time.sleep(3)  # Ray Data and the autoscaler each look once a second.
        assert launched(cluster) == ["gpu_worker"]

        # A captioner whose GPU fails is replaced, and its batch is done again.
        (tmp_path / "break").touch()
        (tmp_path / f"{first}.go").touch()
        second = next_captioner(first)
        assert not psutil.pid_exists(first)

        # At that pace the job is long, so the pool grows onto a new node.
        third = next_captioner(first, second)
        assert psutil.Process(second).ppid() != psutil.Process(third).ppid()
        assert launched(cluster) == ["gpu_worker"] * 2

        # With nothing left but the two batches of one captioner, the other goes.
        (tmp_path / f"{third}.go").touch()
        wait_for(lambda: captioned() == 62 * UNIT and not psutil.pid_exists(third))
        driver.send_signal(signal.SIGINT)
        result = finish(driver)

    config_for(cluster, idle_minutes=0.01)
    assert result.status == 130, result.err
    assert "Traceback" not in result.err
    assert rsic_batch.status(layer).failed == 0
    assert command(capfd, "caption", *arguments, "--json").json["newly_captioned"] == 2 * UNIT
    assert_each_tile_once(layer, 64 * UNIT)
    wait_for(lambda: workers(cluster) == 0)
    assert launched(cluster) == ["gpu_worker"] * 2
