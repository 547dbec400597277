"""Test hosts on one machine: each has its own network, name and disk. None can reach outside."""

import os
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.nodes import kill_session
from tests.pipeline.rig import ROOT, wait_for


@dataclass
class Host:
    pid: int  # Of a process that holds its namespaces.
    ip: str
    env: dict

    def prefix(self):
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", f"--wd={ROOT}"]

    def run(self, *command):
        done = subprocess.run(
            [*self.prefix(), *map(str, command)], env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def start(self, *command, folder):
        """Gives the process, whose `log` is a file in `folder`."""
        log = Path(folder, f"{self.ip}-{secrets.token_hex(4)}.log")
        with log.open("w") as out:
            process = subprocess.Popen(
                [*self.prefix(), *map(str, command)],
                env=self.env,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )
        process.log = log
        try:
            yield process
        finally:
            kill_session(process)


@contextmanager
def new_host(ip, disk, env):
    """`disk` is an empty folder, where this host alone sees what it writes."""
    script = (
        f"mount -t tmpfs disk {disk} && mount -t tmpfs shm /dev/shm && hostname {ip}"
        " && ip link set lo up && echo ready && exec cat"
    )
    command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        places = dict.fromkeys(("HOME", "TMPDIR"), str(disk))
        yield Host(holder.pid, ip, os.environ | env | places)


def join(switch, *hosts):
    """One subnet with no gateway. A host's cable is named after the last part of its address."""
    switch.run("ip", "link", "add", "bridge0", "up", "type", "bridge")
    switch.run("ip", "address", "add", f"{switch.ip}/24", "dev", "bridge0")
    for host in hosts:
        peer = "type", "veth", "peer", "eth0", "netns", host.pid
        switch.run("ip", "link", "add", _cable(host), "up", "master", "bridge0", *peer)
        host.run("sh", "-c", f"ip address add {host.ip}/24 dev eth0 && ip link set eth0 up")


@contextmanager
def cut_off(switch, host):
    """Packets vanish, and the host's own link stays up: the worst way to lose a network."""
    switch.run("ip", "link", "set", _cable(host), "nomaster")
    yield
    switch.run("ip", "link", "set", _cable(host), "master", "bridge0")


def until_printed(process, text):
    wait_for(lambda: text in process.log.read_text() or process.poll() is not None)
    assert text in process.log.read_text(), process.log.read_text()


def _cable(host):
    return f"cable{host.ip.rpartition('.')[2]}"
