"""Teach a model a class that it has never seen, from ten examples, in both ways.

    python -m benchmarks.new_class UCM_FOLDER -o runs/new-class [--split test]

One model is trained on UCM without four classes. Each is then added to it alone. An image is
captioned as its class if the caption has the class's word. Run again, it resumes.
"""

import argparse
import csv
import random
import re
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import rsic_batch
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.evaluation.overlap import quick_scores
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model

WORDS = {"harbor": "harbor", "golfcourse": "golf", "storagetanks": "tank", "tenniscourt": "tennis"}
EXAMPLES = 10
RECIPE = {
    "encoder": {"early_size": 128, "schedule": {"epochs": 4}},
    "captioner": {"views": 1, "schedule": {"epochs": 6}},
}


def write_table(examples: Iterable[Example], file: Path) -> Path:
    with file.open("w", newline="", encoding="utf-8") as stream:
        table = csv.writer(stream)
        table.writerow(["image", "caption", "class", "split"])
        table.writerows([e.image, t, e.scene_class, e.split] for e in examples for t in e.captions)
    return file


def score(model: str, name: str, examples: list[Example]) -> tuple[float, float]:
    """The share of the class's images that are captioned as it, and the old classes' CIDEr."""
    new = [example for example in examples if example.scene_class == name]
    old = [example for example in examples if example.scene_class not in WORDS]
    folder = open_model(model)
    tiles = np.stack([load_image(example, folder.info.tile_size) for example in old + new])
    captions = CaptionEngine(folder)(tiles).caption
    named = [bool(re.search(WORDS[name], caption)) for caption in captions[len(old) :]]
    return float(np.mean(named)), quick_scores(captions[: len(old)], [e.captions for e in old])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="UCM-captions, with classes")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    options = parser.parse_args()
    folder, examples = options.output.resolve(), read_dataset(options.dataset)
    folder.mkdir(parents=True, exist_ok=True)
    known = write_table((e for e in examples if e.scene_class not in WORDS), folder / "known.csv")
    base = rsic_batch.train(known, folder / "base", recipe=RECIPE)
    scored = [example for example in examples if example.split == options.split]
    print("| Class | Way | Seconds | Captioned as it | Other classes' CIDEr |\n" + "|---" * 5 + "|")
    for name in WORDS:
        pool = [e for e in examples if (e.scene_class, e.split) == (name, "train")]
        table = write_table(random.Random(0).sample(pool, EXAMPLES), folder / f"{name}.csv")
        named_before, before = score(base, name, scored)
        for way in ("gallery add", "train --from"):
            output, started = folder / f"{name}-{way.split()[0]}", time.perf_counter()
            if way == "gallery add":
                model = rsic_batch.add_to_gallery(table, output, base, overwrite=True)
            else:
                model = rsic_batch.train(table, output, from_model=base, overwrite=True)
            seconds = time.perf_counter() - started
            named, after = score(model, name, scored)
            print(
                f"| {name} | `{way}` | {seconds:.0f} | {named_before:.0%} to {named:.0%} "
                f"| {before:.2f} to {after:.2f} ({after / before - 1:+.1%}) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
