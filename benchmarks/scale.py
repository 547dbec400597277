"""How the pipeline grows with the job, with the model replaced by a cheap stage.

    python -m benchmarks.scale [growth] [resume] [--tiles N] [--scenes N] [--ray local]

Tiles are 16 pixels wide, and are really read and written. Each run has a process of its own,
whose imports are not timed. Memory is that process's peak (Linux), so on Ray it is the driver's.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.cheap_stage import CheapEngine, noise, write_cheap_model, write_scene
from benchmarks.reading import link_elsewhere
from rsic_batch.api.caption import CaptionJob, prepare
from rsic_batch.layer.parts import Part, part_name
from rsic_batch.layer.writer import write_layer
from rsic_batch.pipeline.options import Options

_TILE_SIZE = 16
_SCENE_SIDE = 100  # In tiles.
_SCENE_TILES = _SCENE_SIDE**2


class Cost(NamedTuple):
    planned: int
    captioned: int
    seconds: float
    peak_mb: float


def write_inputs(folder: Path, scenes: int) -> None:
    """The scenes are one file, linked many times and put in a different place each time."""
    write_cheap_model(folder / "model", _TILE_SIZE)
    side = _SCENE_SIDE * _TILE_SIZE
    first = write_scene(folder / "scenes/0.tif", noise(side, side))
    for number in range(1, scenes):
        link_elsewhere(first, number)


def job_in(folder: Path, scenes: str = "scenes", ray: str | None = None) -> CaptionJob:
    options = Options(model=folder / "model", ray=ray)
    return prepare(folder / scenes, folder / "layer", options, CheapEngine)


def run(folder: Path, ray: str | None) -> Cost:
    started = time.perf_counter()
    job = job_in(folder, ray=ray)
    summary = job.start()
    ended = time.perf_counter()
    if summary.status.captioned != summary.status.planned:
        raise RuntimeError(f"Tiles were lost: {summary.status}")
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return Cost(summary.status.planned, summary.captioned, ended - started, peak_kb / 1024)


def measure(folder: Path, ray: str | None = None) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(run, folder, ray).result()


def growth(folder: Path, tiles: int, ray: str | None) -> None:
    costs = []
    for name, size in (("small", tiles // 10), ("large", tiles)):
        write_inputs(folder / name, size // _SCENE_TILES)
        cost = measure(folder / name, ray)
        print(f"{cost.captioned:>11,} tiles {cost.seconds:7.1f} s {cost.peak_mb:6.0f} MB")
        costs.append(cost)
    small, large = costs
    print(
        f"{large.captioned / small.captioned:.0f}x the tiles: {large.seconds / small.seconds:.1f}x "
        f"the time (target 11), {large.peak_mb / small.peak_mb:.2f}x the memory (target 1.3)"
    )


def resume(folder: Path, scenes: int) -> None:
    """A layer with every scene done but the last. Its parts are hard links to the first's."""
    write_inputs(folder, scenes)
    first = job_in(folder, "scenes/0.tif")
    first.start()
    started = time.perf_counter()
    job, original = job_in(folder), first.plan.records[0]
    planning_s = time.perf_counter() - started
    with write_layer(job.run.layer, job.revision) as layer:
        for record in [each for each in job.plan.records if each.id != original.id][:-1]:
            for unit in record.units:
                source, copy = (
                    Part(layer.location, part_name(r.id, unit)) for r in (original, record)
                )
                os.link(source.file.path, copy.file.path)
                os.link(source.embeddings_file.path, copy.embeddings_file.path)
                layer.record(copy.name, layer.finished[source.name])
    cost = measure(folder)
    print(
        f"{cost.planned:,} tiles in {scenes:,} scenes: planned in {planning_s:.1f} s; "
        f"resumed and the last {cost.captioned:,} finished in {cost.seconds:.1f} s "
        f"(target 60 each), {cost.peak_mb:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["growth", "resume"])
    parser.add_argument("--tiles", type=int, default=1_000_000, help="in growth's larger run")
    parser.add_argument("--scenes", type=int, default=10_000, help="to resume, 10,000 tiles each")
    parser.add_argument("--ray", help="run growth on Ray")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        if "growth" in options.cases:
            growth(folder, options.tiles, options.ray)
        if "resume" in options.cases:
            resume(folder, options.scenes)


if __name__ == "__main__":
    main()
