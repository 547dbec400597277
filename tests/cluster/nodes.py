"""Real Ray nodes, on loopback and with no outside request."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.pipeline.rig import ROOT, background, wait_for

BIN = Path(sys.executable).parent
# Smaller than the pixels that the tests send, so that they must flow and not pile up.
_OBJECT_STORE_BYTES = 200_000_000


@dataclass
class Cluster:
    home: Path
    env: dict
    address: str
    jobs_url: str
    head: subprocess.Popen | None = None

    @contextmanager
    def node(self, command, ready):
        """Gives the process that leads the node's session, once it has printed `ready`."""
        log = self.home / f"{secrets.token_hex(4)}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                command, env=os.environ | self.env, stdout=out, stderr=out, start_new_session=True
            )
        try:
            wait_for(lambda: ready in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            kill_session(process)

    def worker(self, cpus, wrapper=()):
        script = [sys.executable, Path(__file__).with_name("worker_node.py"), self.address]
        return self.node([*wrapper, *script, str(cpus)], ready="joined")

    def caption(self, *arguments, patch=None, **env):
        """The rig's driver, in the background. `patch` holds values by their names in `cluster`."""
        patch = {f"rsic_batch.cluster.{name}": value for name, value in (patch or {}).items()}
        env = self.env | env | {"RIG_PATCH": json.dumps(patch)}
        return background("caption", *arguments, "--ray", self.address, env=env)

    def submit(self, script):
        """A line of shell as one job."""
        command = [BIN / "ray", "job", "submit", "--address", self.jobs_url, "--working-dir", "."]
        return subprocess.run(
            [*command, "--", "sh", "-c", script],
            cwd=ROOT,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )


def quiet_environment():
    return {
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_metrics_collection": "0",
        # A busy machine must not look like a broken one.
        "RAY_agent_register_timeout_ms": "300000",
        "RAY_worker_register_timeout_seconds": "300",
        "RAY_worker_niceness": "0",
    }


@contextmanager
def start_cluster(*options, **more_env):
    """A head. `options` go to `ray start`; a callable one is first given the cluster."""
    with ExitStack() as stack:
        # A short path, because Ray makes Unix sockets in it.
        home = Path(stack.enter_context(TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
        # Without this file, Ray asks cloud metadata addresses where it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        # `ray start` sends one report even with statistics off. This socket refuses it.
        sink = stack.enter_context(socket.socket())
        sink.bind(("127.0.0.1", 0))
        env = quiet_environment() | more_env
        env |= {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.getsockname()[1]}/",
            "RAY_health_check_period_ms": "500",  # A killed node is noticed sooner.
        }
        names = ("", "dashboard-", "ray-client-server-")
        ports = free_ports(len(names))
        cluster = Cluster(home, env, f"127.0.0.1:{ports[0]}", f"http://127.0.0.1:{ports[1]}")
        command = [BIN / "ray", "start", "--head", "--block", "--num-gpus=0"]
        command += [option(cluster) if callable(option) else option for option in options]
        command += ["--include-log-monitor=false"]
        command += [f"--{name}port={port}" for name, port in zip(names, ports, strict=True)]
        # An agent whose port is taken lives on without a word, and every job is refused.
        command += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        command += ["--memory=4000000000"]  # Room for one captioner, whatever this machine has.
        command += [f"--object-store-memory={_OBJECT_STORE_BYTES}"]
        cluster.head = stack.enter_context(cluster.node(command, ready="--block"))
        yield cluster


def free_ports(count):
    """From below the range that the kernel hands out, where Ray's own sockets could take them.

    Each process starts at a place of its own, so that parallel workers do not pick the same ones.
    """

    def is_free(port):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return True

    return list(islice(filter(is_free, range(20_000 + os.getpid() % 1000 * 10, 32_768)), count))


def session_of(leader):
    """The live processes that descend from one that was started in a session of its own."""
    members = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader.pid and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def kill_session(leader):
    for process in session_of(leader):
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    leader.wait()
