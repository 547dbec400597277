"""`rsic` with a cheap engine that can be told to misbehave, here or in a process of its own.

RIG_HOLD names a folder: after its first batch, an engine writes PID.pid there and waits until a
file called `go` or PID.go appears. With RIG_POISON set, a tile whose first red is POISON kills
the process. RIG_GPU names a folder too: the engine claims to be on a GPU, and if a file called
`break` is there, takes it and fails from then on. RIG_PATCH is JSON: values by their dotted names.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.cheap_stage import CheapEngine, noise, write_scene
from rsic_batch.api import caption as api
from rsic_batch.cli.app import main
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.status import status
from rsic_batch.pipeline.gpu import GpuEngine

ROOT = Path(__file__).parents[2]
TILE = 16
POISON = 250
GPU = "Test GPU"


@dataclass
class RiggedLoader:
    hold: str | None = None
    poison: bool = False
    gpu: str | None = None

    def __call__(self, *arguments):
        engine, calls, faults = CheapEngine(*arguments), [], []

        def rigged(tiles, *more):
            if self.poison and (tiles[:, 0, 0, 0] == POISON).any():
                os.kill(os.getpid(), signal.SIGKILL)
            if self.hold and calls:
                Path(self.hold, f"{os.getpid()}.pid").touch()
                gates = [Path(self.hold, name) for name in ("go", f"{os.getpid()}.go")]
                wait_for(lambda: any(gate.exists() for gate in gates))
            if self.gpu:
                with suppress(FileNotFoundError):
                    Path(self.gpu, "break").rename(Path(self.gpu, f"{os.getpid()}.broken"))
                    faults.append("CUDA error: an illegal memory access was encountered")
            if faults:
                raise RuntimeError(faults[0])
            calls.append(len(tiles))
            return engine(tiles, *more)

        return GpuEngine(rigged, GPU, lambda: next(iter(faults), None)) if self.gpu else rigged


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def held_process(folder):
    return int(wait_for(lambda: next(folder.glob("*.pid"), None)).stem)


def scene(file, rows, columns, seed=None, **profile):
    """A scene of rows x columns tiles. 16 x 16 make one unit. Each name has its own pixels."""
    seed = list(file.name.encode()) if seed is None else seed
    return write_scene(file, noise(rows * TILE, columns * TILE, seed), **profile)


@contextmanager
def engine_replaced(loader):
    with mock.patch.object(api, "prepare", partial(api.prepare, load_engine=loader)):
        yield


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(capfd, *arguments, loader=CheapEngine):
    capfd.readouterr()
    with engine_replaced(loader):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Result(stop.code or 0, *capfd.readouterr())


@contextmanager
def background(*arguments, env=None, wrapper=()):
    with subprocess.Popen(
        [*wrapper, sys.executable, "-m", "tests.pipeline.rig", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    out, err = process.communicate(timeout=900)
    return Result(process.returncode, out, err)


def run():
    # A shell that runs tests in the background would have them ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    setting = os.environ.get
    for name, value in json.loads(setting("RIG_PATCH", "{}")).items():
        mock.patch(name, value).start()
    loader = RiggedLoader(setting("RIG_HOLD"), "RIG_POISON" in os.environ, setting("RIG_GPU"))
    with engine_replaced(loader):
        main()


def rows_of(layer):
    import geopandas

    frame = geopandas.read_parquet(layer) if isinstance(layer, Path) else open_layer(layer).read()
    return frame.sort_values("tile_id", ignore_index=True)


def assert_each_tile_once(layer, tiles):
    found, rows = status(layer), rows_of(layer)
    assert (found.planned, found.captioned, found.failed, found.pending) == (tiles, tiles, 0, 0)
    assert not found.has_faults
    assert len(rows) == rows.tile_id.nunique() == tiles
    embeddings = [part.embeddings() for part in open_layer(layer).parts]
    assert len(np.concatenate(embeddings)) == tiles


def stamps(layer):
    return {file.name: file.stat().st_mtime_ns for file in layer.glob("part-*")}


def private_mounts(script):
    """A command prefix: `script` mounts what only its "$@" will see."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        import pytest

        pytest.skip("needs `unshare` and the right to make a mount namespace")
    return [*prefix, "sh", "-c", script, "sh"]


if __name__ == "__main__":
    from tests.pipeline import rig  # Under this name, Ray's workers can import it too.

    rig.run()
