"""Precision at 10 for things that are no tag, beside the teacher that the model imitates.

    python -m benchmarks.search_things DATA --folder KEEP [--model M] [--teacher]

The mosaic holds 2,500 images that the starter did not train on. `things.csv` says which images show
each thing: it is model-labelled, from a shuffled sheet of the hits with no captions. A missing hit
is wrong. Hits that it does not list yet are drawn into `KEEP/unjudged/`. `--teacher` takes up to 40
minutes on a core, once.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from benchmarks.mosaic import held_out
from benchmarks.search_quality import K, caption_mosaic
from benchmarks.search_queries import ABSENT, THINGS
from rsic_batch import SearchIndex, open_layer, show
from rsic_batch.datasets.example import Example, load_image

JUDGED = Path(__file__).with_name("things.csv")
TEACHER = "google/siglip-base-patch16-224"


@torch.no_grad()
def teacher_hits(examples: list[Example], cache: Path) -> dict[str, list[str]]:
    """With the prompt that the text map imitates, less 0.7 of the bare prompt."""
    model, inputs = AutoModel.from_pretrained(TEACHER), AutoProcessor.from_pretrained(TEACHER)
    if not cache.exists():
        pixels = (inputs(images=load_image(e, 224), return_tensors="pt") for e in examples)
        np.save(cache, torch.cat([model.get_image_features(**p).pooler_output for p in pixels]))
    images = normalize(torch.from_numpy(np.load(cache)).float())
    prompts = ["an aerial photo", *(f"an aerial photo of {thing}" for thing in THINGS)]
    tokens = inputs(text=prompts, padding="max_length", return_tensors="pt")
    texts = normalize(model.get_text_features(**tokens).pooler_output)
    best = ((texts[1:] - 0.7 * texts[0]) @ images.T).topk(K).indices
    return {t: [examples[row].id for row in rows] for t, rows in zip(THINGS, best, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--model", help="By default, the starter.")
    parser.add_argument("--teacher", action="store_true", help="Rank by SigLIP itself too.")
    options = parser.parse_args()
    (sheets := options.folder / "unjudged").mkdir(parents=True, exist_ok=True)
    examples = held_out(options.data)
    tiles = caption_mosaic(examples, options.folder, options.model)
    index = SearchIndex(open_layer(options.folder / "layer"))

    def ours(text: str) -> list[str]:
        return list(tiles.image[index.search(text, k=K).rows["tile_id"].to_pylist()])

    found = {"search": {thing: ours(thing) for thing in THINGS}}
    if options.teacher:
        found["teacher"] = teacher_hits(examples, options.folder / "teacher.npy")
    shown = pd.read_csv(JUDGED, index_col=["thing", "image"]).shown.to_dict()
    pairs = {(thing, image) for hits in found.values() for thing in hits for image in hits[thing]}
    unjudged = pd.DataFrame(sorted(pairs - shown.keys()), columns=["thing", "image"])
    for thing, images in unjudged.sample(frac=1, random_state=0).groupby("thing").image:
        rows = tiles.set_index("image").loc[images]
        blind = rows.assign(caption=rows.index, scene_class=None, confidence=None)
        show(blind, columns=5).save(sheets / f"{thing}.png")
    if len(unjudged):
        raise SystemExit(f"{len(unjudged)} hits are not in {JUDGED}. See {sheets}.")

    table = pd.DataFrame(
        {
            name: {thing: sum(shown[thing, image] for image in hits[thing]) / K for thing in hits}
            for name, hits in found.items()
        }
    )
    table.loc["MEAN"] = table.mean()
    print(table.round(2).to_string())
    print(f"Of the absent things, these got hits here: {[text for text in ABSENT if ours(text)]}")


if __name__ == "__main__":
    main()
