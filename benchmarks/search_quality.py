"""Precision at 10 on a mosaic of held-out tiles, beside a substring match on their captions.

    python -m benchmarks.search_quality GROUND [--split test] [--model M]

The mosaic holds one split's fine tiles, and is captioned by the real pipeline. Each tag that ten or
more of them have is looked for. A hit is right if its labels have the tag, if only as `maybe`,
and a missing hit is wrong.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.mosaic import write_mosaic
from benchmarks.search_queries import ABSENT, PARAPHRASES
from rsic_batch import SearchIndex, caption, open_layer
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.inference.folder import open_model

K = 10
EXAMPLES_PER_TAG = 5


def caption_mosaic(examples: list[Example], folder: Path, model: str | None) -> pd.DataFrame:
    """The layer's rows by tile id, with each image's id as `image` and its labels as `truth`."""
    info = open_model(model).info
    mosaic, size = folder / "mosaic.tif", info.tile_size
    if not mosaic.exists():
        images = (load_image(example, size) for example in examples)
        write_mosaic(images, mosaic, tile_size=size, gsd_m=info.gsd_m, count=len(examples))
    tiles = caption(mosaic, folder / "layer", model=model)
    assert (tiles.width == size).all() and not (tiles.col_off % size).any()
    places = (tiles.row_off * (tiles.col_off.max() // size + 1) + tiles.col_off) // size
    assert sorted(places) == list(range(len(examples))), "Tiles and images must pair up."
    own = [examples[place] for place in places]
    tiles = tiles.assign(image=[each.id for each in own], truth=[each.labels for each in own])
    return tiles.set_index("tile_id")


def report(tiles: pd.DataFrame, index: SearchIndex) -> None:
    def ours(**query: Any) -> list[str]:
        return list(index.search(**query, k=K).rows["tile_id"].to_pylist())

    def substring(text: str) -> list[str]:
        found = tiles[tiles.caption.str.contains(text, regex=False)]
        return list(found.nlargest(K, "confidence").index)

    def precision(hits: Iterable[str], tag: str) -> float:
        return sum(tag in (*each.tags, *each.maybe) for each in tiles.truth[list(hits)]) / K

    counts, random, rows = (
        Counter(t for each in tiles.truth for t in each.tags),
        np.random.default_rng(0),
        {},
    )
    for tag in sorted(tag for tag, count in counts.items() if count >= K):
        members = [id for id, labels in tiles.truth.items() if tag in labels.tags]
        examples = random.choice(members, EXAMPLES_PER_TAG, replace=False)
        rows[f"{tag} / {PARAPHRASES[tag]}"] = {
            ("name", "search"): precision(ours(text=tag), tag),
            ("name", "substring"): precision(substring(tag), tag),
            ("paraphrase", "search"): precision(ours(text=PARAPHRASES[tag]), tag),
            ("paraphrase", "substring"): precision(substring(PARAPHRASES[tag]), tag),
            ("example", "search"): np.mean([precision(ours(like=each), tag) for each in examples]),
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["MEAN"] = table.mean()
    print(table.round(2).to_string())
    answered = [text for text in ABSENT if ours(text=text)]
    print(f"{len(tiles):,} tiles, {tiles.caption.nunique()} distinct captions.")
    print(f"Of {len(ABSENT)} things that are absent, these got hits: {answered}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ground", type=Path)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--model", help="By default, the starter.")
    parser.add_argument("--folder", type=Path, help="Keep the mosaic and its layer here.")
    options = parser.parse_args()
    coarse_width_m = open_model(options.model).info.coarse_width_m
    listed = (each for each in read_dataset(options.ground) if each.split == options.split)
    examples = [each for each in listed if not each.is_coarse(coarse_width_m)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        tiles = caption_mosaic(examples, folder, options.model)
        report(tiles, SearchIndex(open_layer(folder / "layer")))


if __name__ == "__main__":
    main()
