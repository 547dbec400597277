"""The rate on Ray, once started, against the rate in one process on the same cores.

    python -m benchmarks.ray_rate DATA [--tiles N] [--model M]

DATA holds `ground/`, `ucm/` and `rsicd/`, and the scene is `end_to_end`'s. Both runs start cold,
and each is timed from its second finished batch to its last, since two captioners finish their
first ones together.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.mosaic import held_out, write_mosaic
from rsic_batch.api.caption import prepare
from rsic_batch.datasets.example import load_image
from rsic_batch.inference.folder import open_model
from rsic_batch.pipeline.options import Options
from rsic_batch.pipeline.stages import BATCH_TILES

_SAME_BATCH_S = 0.1


def steady_rate(name: str, scene: Path, options: Options) -> float:
    marks: list[tuple[float, int]] = []
    started = time.perf_counter()
    job = prepare(scene, scene.with_name(name), options)
    job.start(lambda done, _: marks.append((time.perf_counter() - started, done)))
    # Units of one batch are reported together, and none of the first two may be counted.
    first_s = next(seconds for seconds, done in marks if done >= 2 * BATCH_TILES)
    before = max(done for seconds, done in marks if seconds < first_s + _SAME_BATCH_S)
    last_s, total = marks[-1]
    rate = (total - before) / (last_s - first_s)
    print(f"{name:10} {rate:7.1f} tiles/s on {total - before:,}; started after {first_s:.1f} s")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--tiles", type=int, default=2500)
    options = parser.parse_args()
    size, examples = open_model(options.model).info.tile_size, held_out(options.data, options.tiles)
    with TemporaryDirectory() as folder:
        images = (load_image(example, size) for example in examples)
        scene = write_mosaic(images, Path(folder, "mosaic.tif"), size, count=len(examples))
        on_ray = steady_rate("ray", scene, Options(model=options.model, ray="local"))
        in_process = steady_rate("in-process", scene, Options(model=options.model))
    print(f"Ray runs at {on_ray / in_process:.0%} of the in-process rate (target 90%)")


if __name__ == "__main__":
    main()
