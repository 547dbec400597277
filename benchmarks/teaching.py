"""What ten examples teach, and what they spoil.

    python -m benchmarks.teaching tag DATA [--model M] [--split val]
    python -m benchmarks.teaching corrections DATA [--model M] [-o FOLDER]

DATA holds `ground/` and `naip/`. The labels are model-labelled. Tiles for which a tag is only
arguable count neither for nor against it.

`tag` teaches each of eight tags from ten random `train` tiles, five times, and scores the split.
The tag gets a new name, so the gallery's labels are no help. For a fair test, M is a model that
was trained with these tags struck from its labels. Then the ten tiles come from one source of
the split, and the rest of that source is scored, for every tag that enough of its tiles have.

`corrections` captions the NAIP chips, corrects ten rows of the whole export, three of them to a
new class, runs `rsic gallery add` and captions again. A tile is spoilt if it gains a tag or a class
that its labels lack, or loses a tag that they have.
"""

import argparse
import random
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np

import rsic_batch
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.rows import tags_of
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder, open_model
from rsic_batch.inference.lessons import Lessons
from rsic_batch.inference.stage import Floats
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training.gallery_add import teach
from rsic_batch.training.lessons import updated_lessons

TAGS = ["pool", "solar", "court", "baseball", "boats", "orchard", "railway", "parking"]
EXAMPLES, DRAWS = 10, 5
COMMON = 0.4  # A tag of this share of a place's tiles is nothing to teach there.
NEW_CLASS, OF_NEW_CLASS = "construction site", 3
SAID = ["caption", "scene_class", "tags"]


def embedded(engine: CaptionEngine, examples: list[Example], size: int) -> Floats:
    tiles = np.stack([load_image(example, size) for example in examples])
    widths = [example.labels.width_m or 0 for example in examples]
    return engine(tiles, widths).embedding.astype(np.float32)


def taught_hits(
    model: ModelFolder, examples: Floats, tiles: Floats, surroundings: Floats | None = None
) -> list[int]:
    """Which `tiles` gain a new tag that is taught from `examples`. All are embeddings."""
    ids, count = list(map(str, range(len(examples)))), len(examples)
    vectors, words = examples.astype(np.float16), [["new"]] * count
    added = Gallery(vectors, ids, ids, [None] * count, words, ["correction"] * count, words)
    gallery = model.gallery().joined(added)
    changes = {id: [("add", "new")] for id in ids}
    lessons = updated_lessons(model.info, changes, gallery, surroundings)
    info = model.info.model_copy(update={"lessons": lessons})
    return list(Lessons(info, gallery.later()).hits(tiles))


def counted(tiles: list[Example], tag: str, hits: list[int]) -> Counter[str]:
    has = np.array([tag in each.labels.tags for each in tiles])
    lacks = ~has & [tag not in each.labels.maybe for each in tiles]
    masks = {"has": has, "lacks": lacks, "right": has[hits], "wrong": lacks[hits]}
    return Counter({name: int(mask.sum()) for name, mask in masks.items()})


def new_tag(ground: list[Example], location: str | None, split: str) -> None:
    model = open_model(location)
    engine, size = CaptionEngine(model, "retrieval"), model.info.tile_size
    scored = [each for each in ground if each.split == split]
    vectors, total = embedded(engine, scored, size), Counter[str]()
    print("| Tag | Tiles with it | Precision | Recall | Other tiles spoilt |\n" + "|---" * 5 + "|")
    for tag in TAGS:
        pool = [each for each in ground if each.split == "train" and tag in each.labels.tags]
        counts = Counter[str]()
        for draw in range(DRAWS):
            examples = embedded(engine, random.Random(draw).sample(pool, EXAMPLES), size)
            counts += counted(scored, tag, taught_hits(model, examples, vectors))
        total += counts
        print(_row(tag, counts), flush=True)
    print(_row("All", total))
    for name, counts in in_one_place(model, scored, vectors).items():
        print(_row(name, counts))


def in_one_place(
    model: ModelFolder, scored: list[Example], vectors: Floats
) -> dict[str, Counter[str]]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for source in sorted({each.labels.source for each in scored}):
        place = [row for row, each in enumerate(scored) if each.labels.source == source]
        for tag, draw in product(model.info.tags, range(DRAWS)):
            pool = [row for row in place if tag in scored[row].labels.tags]
            if EXAMPLES + 2 <= len(pool) < COMMON * len(place):
                chosen = random.Random(draw).sample(pool, EXAMPLES)
                rest = sorted({*place} - {*chosen})
                for name, layer in (("with its layer", vectors[rest]), ("with no layer", None)):
                    hits = taught_hits(model, vectors[chosen], vectors[rest], layer)
                    totals[f"One place, {name}"] += counted([scored[r] for r in rest], tag, hits)
    return totals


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
