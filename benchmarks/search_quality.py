"""Precision at 10 on a mosaic of held-out images, beside a plain substring match.

    python -m benchmarks.search_quality --data FOLDER_WITH_ucm_AND_rsicd [--model M]

The mosaic holds the val and test splits of UCM and RSICD, and is captioned by the real
pipeline. A hit is right if its image has the query's class in its dataset. A missing hit is wrong.
"""

import argparse
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.mosaic import held_out, write_mosaic
from benchmarks.search_queries import ABSENT, TOPICS, Topic
from rsic_batch.api.caption import caption
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.search import SearchIndex

K = 10
EXAMPLES_PER_TOPIC = 5


def caption_mosaic(examples: list[Example], folder: Path, model: str | None) -> pd.DataFrame:
    """The layer's rows by tile id, with each image's own class as `truth`."""
    info = open_model(model).info
    mosaic, size = folder / "mosaic.tif", info.tile_size
    if not mosaic.exists():
        images = (load_image(example, size) for example in examples)
        write_mosaic(images, mosaic, tile_size=size, gsd_m=info.gsd_m, count=len(examples))
    tiles = caption(mosaic, folder / "layer", model=model)
    assert (tiles.width == size).all() and not (tiles.col_off % size).any()
    places = (tiles.row_off * (tiles.col_off.max() // size + 1) + tiles.col_off) // size
    assert sorted(places) == list(range(len(examples))), "Tiles and images must pair up."
    truth = [re.sub("[^a-z]", "", (examples[n].scene_class or "").lower()) for n in places]
    return tiles.assign(truth=truth).set_index("tile_id")


def report(tiles: pd.DataFrame, index: SearchIndex) -> None:
    by_confidence = tiles.sort_values("confidence", ascending=False)

    def precision(hits: Iterable[str], topic: Topic) -> float:
        return float(tiles.truth[list(hits)[:K]].isin(topic.classes).sum() / K)

    def ours(**query: str) -> list[str]:
        return list(index.search(query.get("text"), query.get("like")).rows["tile_id"].to_pylist())

    def substring(text: str) -> pd.Index:
        return by_confidence.index[by_confidence.caption.str.contains(text, False, regex=False)]

    random = np.random.default_rng(0)
    rows = {}
    for topic in TOPICS:
        members = tiles.index[tiles.truth.isin(topic.classes)]
        examples = random.choice(members, EXAMPLES_PER_TOPIC, replace=False)
        same_caption = [substring(tiles.caption[example]).drop(example) for example in examples]
        rows[f"{topic.name} / {topic.paraphrase}"] = {
            ("class", "search"): precision(ours(text=topic.name), topic),
            ("class", "substring"): precision(substring(topic.name), topic),
            ("paraphrase", "search"): precision(ours(text=topic.paraphrase), topic),
            ("paraphrase", "substring"): precision(substring(topic.paraphrase), topic),
            ("example", "search"): np.mean([precision(ours(like=e), topic) for e in examples]),
            ("example", "substring"): np.mean([precision(hits, topic) for hits in same_caption]),
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["MEAN"] = table.mean()
    print(table.round(3).to_string())
    answered = [text for text in ABSENT if ours(text=text)]
    print(f"{len(tiles):,} tiles, {tiles.caption.nunique()} distinct captions.")
    print(f"Of {len(ABSENT)} things that the model has no words for, these got hits: {answered}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", help="By default, the starter.")
    parser.add_argument("--folder", type=Path, help="Keep the mosaic and its layer here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        tiles = caption_mosaic(held_out(options.data), folder, options.model)
        report(tiles, SearchIndex(open_layer(folder / "layer")))


if __name__ == "__main__":
    main()
