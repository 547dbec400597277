"""Real Ray nodes, started as `ray start` starts them, on loopback and with no outside request."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.pipeline.rig import ROOT, wait_for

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
    def node(self, *options, wrapper=()):
        """Gives the process that leads the node's session."""
        agents = "dashboard-agent-listen", "dashboard-agent-grpc", "metrics-export"
        ports = [f"--{name}-port={port}" for name, port in zip(agents, free_ports(3), strict=True)]
        command = [*wrapper, BIN / "ray", "start", "--block", *ports, *options]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--disable-usage-stats"]
        command += [f"--object-store-memory={_OBJECT_STORE_BYTES}"]
        log = self.home / f"{secrets.token_hex(4)}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                command, env=os.environ | self.env, stdout=out, stderr=out, start_new_session=True
            )
        try:
            wait_for(lambda: "--block" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            kill_session(process)

    def worker(self, *options, wrapper=()):
        return self.node(f"--address={self.address}", *options, wrapper=wrapper)

    def submit(self, *entrypoint, options=()):
        command = [BIN / "ray", "job", "submit", "--address", self.jobs_url, "--working-dir", "."]
        return subprocess.run(
            [*command, *options, "--", "python", *map(str, entrypoint)],
            cwd=ROOT,
            env=os.environ | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )


@contextmanager
def start_cluster(*head_options):
    with ExitStack() as stack:
        # A short path, because Ray makes Unix sockets in it.
        home = Path(stack.enter_context(TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
        # Without this file, Ray asks cloud metadata addresses where it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        # `ray start` sends one report even with statistics off. This socket refuses it.
        sink = stack.enter_context(socket.socket())
        sink.bind(("127.0.0.1", 0))
        env = {
            "HOME": str(home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.getsockname()[1]}/",
            "RAY_health_check_period_ms": "500",  # A killed node is noticed sooner.
            # A busy machine must not look like a broken one.
            "RAY_raylet_start_wait_time_s": "300",
            "RAY_agent_register_timeout_ms": "300000",
            "RAY_worker_register_timeout_seconds": "300",
        }
        gcs, jobs, client = free_ports(3)
        cluster = Cluster(home, env, f"127.0.0.1:{gcs}", f"http://127.0.0.1:{jobs}")
        ports = f"--port={gcs}", f"--dashboard-port={jobs}", f"--ray-client-server-port={client}"
        cluster.head = stack.enter_context(cluster.node("--head", *ports, *head_options))
        yield cluster


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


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
