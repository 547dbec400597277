"""Start-up time and peak memory of whole commands.

python -m benchmarks.commands start
python -m benchmarks.commands memory --data DATA [--tiles 2000 20000]
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from benchmarks.mosaic import held_out, write_mosaic
from rsic_batch.datasets.example import load_image
from rsic_batch.inference.folder import STARTER, open_model
from rsic_batch.sample.drawing import draw_scene

RSIC = "-m", "rsic_batch"
LOAD_WEIGHTS = """
import sys, pathlib, torch, transformers, safetensors.torch
for kind in (transformers.AutoTokenizer, transformers.AutoModel):
    kind.from_pretrained(sys.argv[1], local_files_only=True)
for file in pathlib.Path(sys.argv[2]).glob("*.safetensors"):
    safetensors.torch.load_file(file)
"""


def run(*arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of one Python process."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def compare(name: str, ours: Sequence[object], floor: Sequence[object], repeats: int) -> None:
    mine, least = np.min([(run(*ours)[0], run(*floor)[0]) for _ in range(repeats)], axis=0)
    print(f"{name}: {mine:.2f} s, {mine / least:.2f}x the floor of {least:.2f} s")


def start(folder: Path) -> None:
    compare("--help", (*RSIC, "--help"), ("-c", "import typer, rich.console"), 7)
    draw_scene(folder / "scene.tif")
    caption = *RSIC, "caption", folder / "scene.tif", "-o", folder / "layer", "--overwrite"
    floor = "-c", LOAD_WEIGHTS, open_model().info.captioner.language_model, STARTER
    compare("one small scene", caption, floor, 3)


def memory(folder: Path, data: Path, sizes: Sequence[int]) -> None:
    examples = held_out(data)

    def images() -> Iterator[NDArray[np.uint8]]:
        for turn in count():
            for example in examples:
                image = np.rot90(load_image(example, 224), turn)
                yield image[::-1] if turn // 4 % 2 else image

    for size in sizes:
        scene = write_mosaic(images(), folder / f"{size}.tif", count=size, compress="jpeg")
        seconds, peak = run(*RSIC, "caption", scene, "-o", folder / f"layer-{size}")
        print(
            f"{size} tiles: {peak:.2f} GB, {size / seconds:.1f} tiles/s from command to exit",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["start", "memory"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--tiles", type=int, nargs="+", default=[2000, 20000])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.what == "start":
            start(Path(folder))
        else:
            memory(Path(folder), options.data, options.tiles)


if __name__ == "__main__":
    main()
