import ipaddress
import os
import secrets
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks.cheap_stage import write_cheap_model
from tests.cluster.nodes import kill_session, session_of
from tests.pipeline.rig import (
    TILE,
    assert_each_tile_once,
    background,
    command,
    held_process,
    scene,
    stamps,
    wait_for,
)


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


def test_importing_changes_no_environment_variable():
    script = (
        "import os, ray; before = dict(os.environ)\n"
        "import rsic_batch.cluster.caption, rsic_batch.cluster.tile_index\n"
        "print(*(name for name in os.environ if os.environ[name] != before.get(name)))"
    )
    env = {name: value for name, value in os.environ.items() if "RAY_DATA" not in name}
    run = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, check=True)
    assert run.stdout.split() == []


def test_a_local_ray_stays_on_loopback_and_dies_with_its_driver(tmp_path, capfd, monkeypatch):
    layer, model = tmp_path / "layer", write_cheap_model(tmp_path / "model", TILE)
    arguments = "caption", scene(tmp_path / "a.tif", 64, 64), "-o", layer, "--model", model
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", raising=False)  # The product's job.
    env = {"RIG_HOLD": tmp_path, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short,
        background(*arguments, "--ray", "local", env=env | {"RAY_TMPDIR": short}) as driver,
    ):
        try:
            actor = held_process(tmp_path)
            processes = session_of(driver)
            assert actor in {process.pid for process in processes}
            sockets = [each for process in processes for each in process.net_connections("tcp")]
            assert any(each.status == "LISTEN" for each in sockets)
            assert all(is_loopback(end) for s in sockets for end in (s.laddr, s.raddr) if end)
            assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
            before = wait_for(lambda: stamps(layer))
            driver.kill()
            wait_for(lambda: actor not in {process.pid for process in session_of(driver)})
        finally:
            kill_session(driver)

    assert command(capfd, *arguments).status == 0
    assert_each_tile_once(layer, 4096)
    assert before.items() < stamps(layer).items()
