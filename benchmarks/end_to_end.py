"""Scene to layer: the product's default path against the stock and per-tile baselines.

    python -m benchmarks.end_to_end DATA [--cases mosaic small fine]

DATA holds `ground/`, `ucm/` and `rsicd/`. Models load before the clock starts; caches are cold.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import geopandas

from benchmarks.baselines import Baseline
from benchmarks.mosaic import held_out, write_mosaic
from rsic_batch.api.caption import prepare
from rsic_batch.choices import Precision
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder, open_model
from rsic_batch.pipeline.options import Options

_SMALL_SCENES = _FINE_TILES = 300
_ENLARGEMENT = 5


def write_scenes(case: str, examples: list[Example], size: int, folder: Path) -> list[Path]:
    def mosaic(name: str, some: list[Example], side: int, gsd_m: float, compress: str) -> Path:
        images = (load_image(example, side) for example in some)
        return write_mosaic(images, folder / name, side, gsd_m, count=len(some), compress=compress)

    if case == "small":
        chosen = enumerate(examples[:_SMALL_SCENES])
        return [mosaic(f"{i:03}.tif", [example], size, 0.5, "deflate") for i, example in chosen]
    if case == "fine":
        return [mosaic("fine.tif", examples[:_FINE_TILES], size * _ENLARGEMENT, 0.1, "jpeg")]
    return [mosaic("mosaic.tif", examples, size, 0.5, "deflate")]


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def measure(
    model: ModelFolder,
    precision: Precision,
    scenes: list[Path],
    folder: Path,
    samples: dict[str, int],
) -> None:
    engine = CaptionEngine(model, precision=precision)
    options = Options(model=model.path, precision=precision)
    layer = folder / "layer"
    summary, seconds = timed(lambda: prepare(scenes, layer, options, lambda *_: engine).start())
    assert engine.generate.captioner
    rate, shared = summary.captioned / seconds, engine.generate.captioner.prefix_cache
    print(
        f"  rsic-batch  {rate:7.1f} tiles/s on {summary.captioned} tiles, {engine.hardware.dtype}"
    )
    if shared:
        print(f"  {shared.requested / shared.computed:.1f} beam steps for each language-model step")
    ours = geopandas.read_parquet(layer)
    for kind, limit in samples.items():
        baseline = Baseline(model, kind)
        theirs, seconds = timed(lambda: baseline.run(scenes, folder / "plain.parquet", limit))  # noqa: B023
        both = theirs.merge(ours, on=["scene", "col_off", "row_off"], validate="one_to_one")
        same = (both["caption_x"] == both["caption_y"]).mean()
        print(
            f"  {kind:10}  {len(theirs) / seconds:7.2f} tiles/s on {len(theirs)} tiles: "
            f"{rate * seconds / len(theirs):.1f}x, the same caption on {same:.1%} of {len(both)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    cases: Any = ["mosaic", "small", "fine"]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--tiles", type=int, default=2500, help="in the mosaic")
    parser.add_argument("--stock", type=int, default=256, help="tiles that stock takes")
    parser.add_argument("--per-tile", type=int, default=24, help="tiles that per-tile takes")
    options = parser.parse_args()
    model, examples = open_model(options.model), held_out(options.data)[: options.tiles]
    for case in options.cases:
        samples = {"stock": options.stock, "per-tile": options.per_tile}
        samples = samples if case == "mosaic" else {"stock": 96}
        with TemporaryDirectory() as folder:
            print(case, flush=True)
            scenes = write_scenes(case, examples, model.info.tile_size, Path(folder).resolve())
            measure(model, options.precision, scenes, Path(folder), samples)


if __name__ == "__main__":
    main()
