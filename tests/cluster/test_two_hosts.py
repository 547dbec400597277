"""Both jobs on two hosts that share only an S3 server. It takes minutes and needs root:

RSIC_TEST_HOSTS=1 pytest tests/cluster/test_two_hosts.py
"""

import os
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
import yaml

from benchmarks.cheap_stage import noise, write_cheap_model, write_scene
from tests.cluster.hosts import cut_off, join, new_host, until_printed
from tests.cluster.nodes import quiet_environment, session_of
from tests.pipeline.rig import TILE, scene, wait_for
from tests.tiny import SIZE, recipe

pytestmark = [
    pytest.mark.skipif("RSIC_TEST_HOSTS" not in os.environ, reason="RSIC_TEST_HOSTS is not set"),
]

STORE, HEAD, WORKER = (f"192.0.2.{number}" for number in (1, 2, 3))  # Reserved for examples.


def ray_start(ip):
    """Told that it is a cluster, each Ray process would seek a route to a public address."""
    script = (
        "from ray._private import ray_constants, services\n"
        "ray_constants.ENABLE_RAY_CLUSTER = True\n"
        f"services.get_node_ip_address = lambda *_: '{ip}'\n"
        "from ray.scripts.scripts import main; main()"
    )
    options = f"--node-ip-address={ip}", "--num-cpus=1", "--object-store-memory=200000000"
    return "python", "-c", script, "start", "--block", "--include-log-monitor=false", *options


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    disk, logs = tmp_path_factory.mktemp("disk"), tmp_path_factory.mktemp("logs")
    env = quiet_environment() | {
        "AWS_ENDPOINT_URL": f"http://{STORE}:9000",
        "PYTHONPATH": "",  # The code must come with the job.
        "RAY_TMPDIR": "/dev/shm",  # Each host has its own, and it is short enough for sockets.
    }
    with ExitStack() as stack:
        enter = stack.enter_context
        store, head, worker = (enter(new_host(ip, disk, env)) for ip in (STORE, HEAD, WORKER))
        join(store, head, worker)

        def start(host, ready, *command):
            process = enter(host.start(*command, folder=logs))
            until_printed(process, ready)
            return process

        start(store, "Running on", "moto_server", "--host", STORE, "--port", 9000)
        python(store, "import boto3; boto3.client('s3').create_bucket(Bucket='site')")
        head.run("sh", "-c", "echo {} > ~/ray_bootstrap_config.yaml")  # See `start_cluster`.
        start(head, "--block", *ray_start(HEAD), "--head")
        start_worker = partial(
            start, worker, "--block", *ray_start(WORKER), f"--address={HEAD}:6379"
        )
        submit = "ray", "job", "submit", "--address=http://127.0.0.1:8265", "--working-dir=.", "--"
        yield SimpleNamespace(
            store=store,
            head=head,
            worker=worker,
            start_worker=start_worker,
            node=start_worker(),
            job=partial(head.start, *submit, folder=logs),
        )


def python(host, script):
    return host.run("python", "-c", script)


def upload(site, folder):
    python(
        site.store,
        "from pathlib import Path; from rsic_batch.storage import locate\n"
        f"root = Path('{folder}')\n"
        "for file in filter(Path.is_file, root.rglob('*')):\n"
        "    locate(f's3://site/{root.name}/{file.relative_to(root)}').publish(file)",
    )


def assert_each_tile_once(site, layer, tiles):
    imports = "from tests.pipeline import rig; from rsic_batch.storage import locate"
    python(site.store, f"{imports}; rig.assert_each_tile_once(locate('{layer}'), {tiles})")


def succeeded(job):
    assert job.wait() == 0, job.log.read_text()
    return job.log.read_text()


def test_both_hosts_train_a_model_and_caption_with_it(
    site, tiny_dataset, tiny_language_models, tmp_path
):
    write_scene(tmp_path / "in/a.tif", noise(18, 24).repeat(SIZE, 1).repeat(SIZE, 2))
    upload(site, tmp_path / "in")
    upload(site, tiny_dataset)
    settings = tmp_path / "recipe.yaml"
    settings.write_text(yaml.safe_dump(recipe(tiny_language_models["t5"], epochs=1)))

    training = f"s3://site/{tiny_dataset.name}", "--recipe", settings, "--workers", 2
    with site.job("python", "jobs/train_model.py", *training, "-o", "s3://site/model") as job:
        assert "Worker 1 trains on CPU" in succeeded(job)
    captioning = "s3://site/in/", "--model", "s3://site/model", "--gsd", 0.5
    with site.job("python", "jobs/caption_scenes.py", *captioning, "-o", "s3://site/a") as job:
        succeeded(job)
    assert_each_tile_once(site, "s3://site/a", 432)


def test_a_job_outlives_a_short_cut_and_a_long_one(site, tmp_path):
    def held_on(node):
        return next((p.pid for p in session_of(node) if (tmp_path / f"{p.pid}.pid").exists()), None)

    def do_one_batch(captioner):
        (tmp_path / f"{captioner}.go").touch()
        time.sleep(3)
        for suffix in ("go", "pid"):
            (tmp_path / f"{captioner}.{suffix}").unlink()

    scene(tmp_path / "large/a.tif", 96, 96)
    write_cheap_model(tmp_path / "large/model", TILE)
    upload(site, tmp_path / "large")
    rig = "env", f"RIG_HOLD={tmp_path}", "python", "-m", "tests.pipeline.rig", "caption"
    arguments = "s3://site/large/a.tif", "--model", "s3://site/large/model", "-o", "s3://site/b"
    with site.job(*rig, *arguments) as job:
        # The link fails as a captioner publishes, and is back before Ray gives its node up.
        captioner = wait_for(lambda: held_on(site.node))
        with cut_off(site.store, site.worker):
            do_one_batch(captioner)
            time.sleep(5)
        assert wait_for(lambda: held_on(site.node)) == captioner

        # This time Ray gives it up. The node comes back as a new one, and is used again.
        with cut_off(site.store, site.worker):
            do_one_batch(captioner)
            wait_for(lambda: "DEAD" in site.head.run("ray", "list", "nodes") or time.sleep(10))
        wait_for(lambda: site.node.poll() is not None)
        node = site.start_worker()
        wait_for(lambda: held_on(node))
        (tmp_path / "go").touch()
        succeeded(job)
    assert_each_tile_once(site, "s3://site/b", 96 * 96)
