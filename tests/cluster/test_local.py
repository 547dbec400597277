import ipaddress
import secrets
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
