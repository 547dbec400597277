"""Score a model on held-out images, beside its baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rsic_batch.choices import Decoder, Precision
from rsic_batch.datasets.example import Example, digest, in_threads, load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.splits import SPLITS, parse_split
from rsic_batch.datasets.words import read_tags
from rsic_batch.errors import InputError
from rsic_batch.evaluation.estimate import Estimate, estimate_mean
from rsic_batch.evaluation.metrics import (
    BERTSCORE_MODEL,
    MetricModels,
    choose_metrics,
    score_captions,
)
from rsic_batch.evaluation.truth import Truth, truth_by_group, truth_scores
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder, open_model
from rsic_batch.inference.info import COARSE_WIDTH_M
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.retrieval.shards import ShardedIndex

_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class Evaluation:
    """A system is a decoder, or "nearest": copy the caption of the most similar gallery image."""

    dataset: str
    split: str
    images: int
    seen_left_out: int
    model: str
    decoder: Decoder
    tokeniser: str
    bertscore_model: str
    scores: dict[str, dict[str, Estimate]]  # by system, then by metric
    scene_accuracy: Estimate | None
    retrieval_precision: Estimate | None  # how often the nearest image has the right class
    decoder_share: Estimate  # of the captions that the decoder wrote, and did not pick
    truth: dict[str, Truth]  # where there are tags: "all", "fine", "coarse", then each source
    unavailable: dict[str, str]  # the reason, by metric
    captions: dict[str, dict[str, str]]  # by system, then by image


def evaluate(
    dataset: str | Path,
    model: str | Path | None = None,
    split: str = "test",
    *,
    decoder: Decoder | None = None,
    precision: Precision = "auto",
    metrics: Sequence[str] | None = None,
    skip_seen: bool = False,
    bertscore: str = BERTSCORE_MODEL,
    bleurt: str | None = None,
    spice: str | Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """Caption one split of a dataset and score it, with 95% bootstrap intervals.

    Every decoder is scored unless `decoder` names one; the two baselines always are. Images that
    the model's gallery holds are refused, or left out and counted with `skip_seen`.
    """
    chosen = choose_metrics(metrics)
    listed = _split_of(dataset, split)
    folder = open_model(model)
    examples = _held_out(listed, folder, skip_seen)
    ways: list[Decoder] = [decoder] if decoder else ["fusion", "beam"]
    if "retrieval" not in ways:
        ways.append("retrieval")
    engine = CaptionEngine(folder, ways[0], precision)
    batches = []
    for start in range(0, len(examples), _IMAGES_AT_ONCE):
        part = examples[start : start + _IMAGES_AT_ONCE]
        tiles = in_threads(partial(load_image, size=folder.info.tile_size), part)
        widths = [example.labels.width_m or 0 for example in part]
        batches.append(engine.caption_each_way(np.stack(tiles), ways, widths))
        on_progress(start + len(part), len(examples))

    found = {way: Captions.concatenate([batch[way] for batch in batches]) for way in ways}
    main, gallery = found[ways[0]], folder.gallery()
    nearest = ShardedIndex.of(gallery.embeddings).search(main.embedding, 1).ids[:, 0]
    captions: dict[str, list[str]] = {way: found[way].caption for way in ways}
    captions["nearest"] = [texts[0] for texts in gallery.captions_of(nearest)]
    models = MetricModels(bertscore, bleurt, Path(spice) if spice else None)
    scored = score_captions(captions, [each.captions for each in examples], chosen, models)

    truth: dict[str, Truth] = {}
    if tags := read_tags(
        [dataset], examples, folder.info.tagger.tags if folder.info.tagger else ()
    ):
        lexicon, labels = Lexicon(tags), [example.labels for example in examples]
        for system, texts in captions.items():
            scored.scores[system] = truth_scores(texts, examples, lexicon) | scored.scores[system]
        truth = truth_by_group(main, _groups(examples, folder), labels, lexicon)

    neighbours = [gallery.classes[row] for row in nearest]
    by_class = {
        "scene accuracy": _agreement(examples, main.scene_class, folder),
        "retrieval precision": _agreement(examples, neighbours, folder),
    }
    no_classes = "the model and these images have no class in common"
    ids = [example.id for example in examples]
    return Evaluation(
        dataset=str(dataset),
        split=examples[0].split,
        images=len(examples),
        seen_left_out=len(listed) - len(examples),
        model=folder.info.name,
        decoder=ways[0],
        tokeniser=scored.tokeniser,
        bertscore_model=bertscore,
        scores=scored.scores,
        scene_accuracy=by_class["scene accuracy"],
        retrieval_precision=by_class["retrieval precision"],
        decoder_share=estimate_mean(main.from_decoder),
        truth=truth,
        unavailable=scored.unavailable | {k: no_classes for k, v in by_class.items() if not v},
        captions={system: dict(zip(ids, each, strict=True)) for system, each in captions.items()},
    )


def _groups(examples: list[Example], folder: ModelFolder) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {"all": list(range(len(examples))), "fine": [], "coarse": []}
    for row, example in enumerate(examples):
        coarse = example.is_coarse(folder.info.coarse_width_m or COARSE_WIDTH_M)
        groups["coarse" if coarse else "fine"].append(row)
        if example.labels.source:
            groups.setdefault(f"source {example.labels.source}", []).append(row)
    return groups


def _split_of(dataset: str | Path, name: str) -> list[Example]:
    split = parse_split(name)
    if split is None:
        raise InputError(f"{name!r} is no split. Choose among {', '.join(SPLITS)}.")
    examples = read_dataset(dataset)
    if chosen := [example for example in examples if example.split == split]:
        return chosen
    present = " or ".join(sorted({example.split for example in examples}))
    raise InputError(f"{dataset} has no {split} images. Give --split {present}, or mark some.")


def _held_out(examples: list[Example], folder: ModelFolder, skip_seen: bool) -> list[Example]:
    known = set(folder.gallery().digests)
    is_seen = [each in known for each in in_threads(digest, examples)]
    if any(is_seen) and (all(is_seen) or not skip_seen):
        fix = "Choose another --split" + ("" if all(is_seen) else ", or add --skip-seen")
        raise InputError(
            f"{sum(is_seen):,} of the {len(examples):,} {examples[0].split} images, such as "
            f"{examples[is_seen.index(True)].id}, are in the model's gallery, so they are not "
            f"held out and their scores would flatter it. {fix}."
        )
    return [example for example, seen in zip(examples, is_seen, strict=True) if not seen]


def _agreement(
    examples: list[Example], found: Sequence[str | None], folder: ModelFolder
) -> Estimate | None:
    """The share of images with a class for which it was found; one the model lacks is a miss."""
    merged = folder.info.class_names
    pairs = [
        (merged.get(example.scene_class, example.scene_class), name)
        for example, name in zip(examples, found, strict=True)
        if example.scene_class
    ]
    if not any(wanted in folder.info.scene_classes for wanted, _ in pairs):
        return None
    return estimate_mean([wanted == name for wanted, name in pairs])
