"""What ten examples teach, and what they spoil.

    python -m benchmarks.teaching tag DATA [--model M] [--split val]
    python -m benchmarks.teaching corrections DATA [--model M] [-o FOLDER]

DATA holds `ground/` and `naip/`. The labels are model-labelled. Tiles for which a tag is only
arguable count neither for nor against it.

`tag` teaches each of eight tags from ten random `train` tiles, five times, and scores the split.
The tag gets a new name, so the gallery's labels are no help. For a fair test, M is a model that
was trained with these tags struck from its labels.

`corrections` captions the NAIP chips, corrects ten rows of the whole export, three of them to a
new class, runs `rsic gallery add` and captions again. A tile is spoilt if it gains a tag or a class
that its labels lack, or loses a tag that they have.
"""

import argparse
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
from numpy.typing import NDArray

import rsic_batch
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.rows import tags_of
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.inference.lessons import Lessons
from rsic_batch.training.assemble import gallery_of
from rsic_batch.training.gallery_add import teach
from rsic_batch.training.lessons import updated_lessons

TAGS = ["pool", "solar", "court", "baseball", "boats", "orchard", "railway", "parking"]
EXAMPLES, DRAWS = 10, 5
NEW_CLASS, OF_NEW_CLASS = "construction site", 3
SAID = ["caption", "scene_class", "tags"]


def embedded(engine: CaptionEngine, examples: list[Example], size: int) -> NDArray[np.float16]:
    tiles = np.stack([load_image(example, size) for example in examples])
    return engine(tiles, [example.labels.width_m or 0 for example in examples]).embedding


def new_tag(ground: list[Example], model: str | None, split: str) -> None:
    folder = open_model(model)
    engine, size = CaptionEngine(folder, "retrieval"), folder.info.tile_size
    scored, known = [each for each in ground if each.split == split], folder.gallery()
    vectors, total = embedded(engine, scored, size).astype(np.float32), Counter[str]()
    print("| Tag | Tiles with it | Precision | Recall | Other tiles spoilt |\n" + "|---" * 5 + "|")
    for tag in TAGS:
        pool = [each for each in ground if each.split == "train" and tag in each.labels.tags]
        has = np.array([tag in each.labels.tags for each in scored])
        lacks = ~has & [tag not in each.labels.maybe for each in scored]
        counts = Counter(has=DRAWS * int(has.sum()), lacks=DRAWS * int(lacks.sum()))
        for draw in range(DRAWS):
            examples = random.Random(draw).sample(pool, EXAMPLES)
            ids = [each.id for each in examples]
            added = gallery_of(examples, ids, embedded(engine, examples, size), "correction", None)
            gallery = known.joined(replace(added, tags=[["new"]] * EXAMPLES))
            lessons = updated_lessons([], {id: [("add", "new")] for id in ids}, gallery)
            info = folder.info.model_copy(update={"lessons": lessons})
            hits = list(Lessons(info, gallery.later()).hits(vectors))
            counts.update(right=has[hits].sum(), wrong=lacks[hits].sum())
        total.update(counts)
        print(_row(tag, counts), flush=True)
    print(_row("All", total))


def _row(name: str, counts: Counter[str]) -> str:
    has, lacks, right, wrong = (counts[key] for key in ("has", "lacks", "right", "wrong"))
    precision = f"{right / (right + wrong):.2f}" if right + wrong else "-"
    recall = f"{right / has:.2f}" if has else "-"
    return f"| {name} | {has // DRAWS} | {precision} | {recall} | {wrong / lacks:.2%} |"


def corrected(tiles: gpd.GeoDataFrame, labels: dict[str, Example]) -> dict[str, list[str]]:
    """By scene: the first three that may show construction, and seven of a wrong class."""
    sites = [s for s, e in labels.items() if "construction" in e.labels.tags + e.labels.maybe]
    edits = {
        scene: ["a construction site", NEW_CLASS, ";".join([NEW_CLASS, *labels[scene].labels.tags])]
        for scene in sites[:OF_NEW_CLASS]
    }
    wrong = [s for s, e in labels.items() if tiles.scene_class[s] != e.scene_class]
    for scene in random.Random(0).sample(sorted({*wrong} - {*sites}), EXAMPLES - OF_NEW_CLASS):
        label = labels[scene]
        edits[scene] = [label.captions[0], label.scene_class or "", ";".join(label.labels.tags)]
    return edits


def is_spoilt(before: list[str], after: list[str], label: Example) -> bool:
    old, new = set(tags_of(before[2])), set(tags_of(after[2]))
    gained = (new - old) | ({after[1]} - {before[1]})
    gained = {"construction" if name == NEW_CLASS else name for name in gained}
    arguable = {*label.labels.tags, *label.labels.maybe}
    lost_its_class = before[1] == label.scene_class != after[1] != NEW_CLASS
    return bool(gained - arguable or (old - new) & {*label.labels.tags} or lost_its_class)


def ten_corrections(ground: list[Example], chips: Path, model: str | None, folder: Path) -> None:
    def captioned(name: str, by: str | None) -> gpd.GeoDataFrame:
        tiles = rsic_batch.caption(chips, folder / name, model=by, decoder="retrieval")
        return tiles.set_index("scene", drop=False)

    before = captioned("before", model)
    labels = {each.image: each for each in ground if each.image in before.index}
    assert len(labels) == len(before), "Each chip should be one tile."
    rsic_batch.export(folder / "before", folder / "tiles.gpkg", overwrite=True)
    edits, rows = corrected(before, labels), gpd.read_file(folder / "tiles.gpkg", layer=0)
    for scene, cells in edits.items():
        rows.loc[rows.scene == scene, SAID] = cells
    rows.to_file(folder / "corrected.gpkg")
    report = teach(folder / "corrected.gpkg", folder / "taught", model, overwrite=True)
    print(*report.lines(), sep="\n")

    after, others = captioned("after", report.model), [s for s in labels if s not in edits]
    old, new = ({s: list(t.loc[s, SAID].fillna("")) for s in labels} for t in (before, after))
    spoilt = sum(is_spoilt(old[scene], new[scene], labels[scene]) for scene in others)
    risen = (after.confidence[others] > before.confidence[others] + 1e-4).sum()
    print(f"\nCorrections that stick: {sum(new[s] == edits[s] for s in edits)} of {len(edits)}")
    print(f"Other tiles changed: {sum(old[s] != new[s] for s in others)} of {len(others)}")
    print(f"Spoilt: {spoilt} ({spoilt / len(others):.1%}). More confident: {risen}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["tag", "corrections"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("-o", "--output", type=Path, help="A new folder to keep the layers in")
    options = parser.parse_args()
    ground = read_dataset(options.data / "ground")
    if options.trial == "tag":
        new_tag(ground, options.model, options.split)
        return
    with TemporaryDirectory() as scratch:
        folder = options.output or Path(scratch)
        ten_corrections(ground, options.data / "naip", options.model, folder)


if __name__ == "__main__":
    main()
