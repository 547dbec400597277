"""Train and score every model of both papers on UCM-captions, and print the tables.

    python -m benchmarks.papers UCM_FOLDER -o runs/papers

Each row is a model folder in the output, with its scores beside it. Run again, it resumes.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import rsic_batch
from rsic_batch.choices import Decoder
from rsic_batch.inference.folder import INFO, open_model

RESNET, EFFICIENTNET = "resnet18.a1_in1k", "efficientnet_b0.ra_in1k"
T5, GPT2 = "google-t5/t5-small", "distilbert/distilgpt2"
METRICS = ("BLEU-1", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "BERTScore")

# One schedule for every row, fixed before any was scored.
ENCODER_SCHEDULE = {"epochs": 3, "batch_size": 32, "learning_rate": 1e-3}
CAPTIONER_SCHEDULE = {"epochs": 6, "batch_size": 16, "learning_rate": 2e-3}

Result = dict[str, Any]  # An `Evaluation`, as JSON.


@dataclass(frozen=True)
class Row:
    title: str
    recipe: dict[str, Any]
    published: dict[str, float]
    encoder: str | None = None  # the row whose encoder it reuses


def encoder_row(title: str, backbone: str, loss: str | None, accuracy: float | None) -> Row:
    encoder = {
        "model": {"backbone": backbone},
        "losses": {"supcon": 0, "classes": 0, "words": 0} | ({loss: 1} if loss else {}),
        "augment": "paper",
        "views": 2,
        "early_size": 128,
        "outliers": 0,
        "schedule": ENCODER_SCHEDULE if loss else {"epochs": 0},
    }
    untrained = {"model": {"fusion": "none"}, "views": 1, "schedule": {"epochs": 0}}
    published = {"accuracy": accuracy} if accuracy else {}
    return Row(title, {"encoder": encoder, "captioner": untrained}, published)


def captioner_row(title: str, encoder: str, published: Sequence[float], **model: Any) -> Row:
    parts = {"neck": "pyramid", "attention": "dual", "fusion": "none", "language_model": T5}
    model = {"prompt": "nearest", "max_prompt_tokens": 96, **parts, **model}
    captioner = {"model": model, "views": 1, "focus": 0, "schedule": CAPTIONER_SCHEDULE}
    recipe = {"encoder": {"schedule": {"epochs": 0}}, "captioner": captioner}
    return Row(title, recipe, dict(zip(METRICS, published, strict=False)), encoder)


def fusion_row(title: str, published: Sequence[float], **model: Any) -> Row:
    return captioner_row(title, "b0-supcon", published, **model)


def multiscale_row(title: str, neck: str, published: Sequence[float]) -> Row:
    return captioner_row(title, "resnet-ce", published, neck=neck, attention="soft")


# Barata's Table III, on RSICD. ResNet-18 stands in for EfficientNet-B5, and B0 for V2-M.
ENCODERS = {
    "resnet-ce": encoder_row("ResNet-18, cross-entropy", RESNET, "classes", 0.9231),
    "resnet-supcon": encoder_row("ResNet-18, SupCon", RESNET, "supcon", 0.9460),
    "b0-pretrained": encoder_row("EfficientNet-B0, as pretrained", EFFICIENTNET, None, None),
    "b0-ce": encoder_row("EfficientNet-B0, cross-entropy", EFFICIENTNET, "classes", 0.9476),
    "b0-supcon": encoder_row("EfficientNet-B0, SupCon", EFFICIENTNET, "supcon", 0.9588),
}
# Barata's Table V, on UCM, in the order of METRICS. It does not say which BERTScore it used.
FUSION = {
    "soft": fusion_row(
        "Soft attention", (0.8521, 0.7218, 0.4645, 0.8065, 3.4001), neck="grid", attention="soft"
    ),
    "dual": fusion_row("Pyramid dual attention", (0.8421, 0.6955, 0.4625, 0.8109, 3.4218)),
    "gpt2-simple": fusion_row(
        "DistilGPT-2, simple fusion",
        (0.8402, 0.6861, 0.4345, 0.7822, 3.2936),
        language_model=GPT2,
        fusion="simple",
    ),
    "t5-simple": fusion_row(
        "T5-small, simple fusion", (0.8555, 0.7075, 0.4624, 0.8158, 3.5288), fusion="simple"
    ),
    "t5-cold": fusion_row(
        "T5-small, cold fusion", (0.8495, 0.7070, 0.4535, 0.8065, 3.4547), fusion="cold"
    ),
}
# Prudviraj, Sravani and Mohan's Table 1, on COCO.
MULTISCALE = {
    "butd": multiscale_row("BuTd", "butd", (0.763, 0.335, 0.264, 0.554, 1.146)),
    "wmsc": multiscale_row("WMSC", "wmsc", (0.789, 0.363, 0.279, 0.569, 1.202)),
    "amsc": multiscale_row("AMSC", "amsc", (0.792, 0.379, 0.284, 0.573, 1.214)),
    "rpn": multiscale_row(
        "Recurrent pooling", "recurrent_pooling", (0.812, 0.394, 0.298, 0.588, 1.304)
    ),
}
ROWS = ENCODERS | FUSION | MULTISCALE


def train_row(name: str, dataset: str, output: Path) -> None:
    row = ROWS[name]
    source = row.encoder and output / row.encoder
    if row.encoder and not (output / row.encoder / INFO).exists():
        train_row(row.encoder, dataset, output)
    print(f"Training {name}", file=sys.stderr)
    rsic_batch.train(dataset, output / name, recipe=row.recipe | {"name": name}, from_model=source)


def score_row(name: str, dataset: str, output: Path) -> None:
    if stored_result(name, output) is None:
        print(f"Scoring {name}", file=sys.stderr)
        decoder: Decoder = "retrieval" if name in ENCODERS else "beam"
        metrics = () if name in ENCODERS else METRICS
        result = rsic_batch.evaluate(dataset, output / name, decoder=decoder, metrics=metrics)
        stamp = {"fingerprint": open_model(output / name).fingerprint}
        (output / f"{name}.json").write_text(json.dumps(asdict(result) | stamp))


def stored_result(name: str, output: Path) -> Result | None:
    """None unless the scores are those of the model that is there now."""
    if not ((output / f"{name}.json").exists() and (output / name / INFO).exists()):
        return None
    result: Result = json.loads((output / f"{name}.json").read_text())
    return result if result["fingerprint"] == open_model(output / name).fingerprint else None


def tables(results: dict[str, Result]) -> Iterator[str]:
    yield from markdown(
        ["Encoder", "Scene accuracy", "Retrieval precision", "Paper's accuracy, on RSICD"],
        [
            [
                row.title,
                cell(results[name]["scene_accuracy"], interval=True),
                cell(results[name]["retrieval_precision"], interval=True),
                f"{row.published['accuracy']:.3f}" if row.published else "",
            ]
            for name, row in ENCODERS.items()
            if name in results
        ],
    )
    for rows, source in ((FUSION, "UCM"), (MULTISCALE, "COCO")):
        scored = [(row, results[name]["scores"]) for name, row in rows.items() if name in results]
        lines = [caption_line(row.title, scores["beam"], row.published) for row, scores in scored]
        for _, scores in scored[:1]:  # The rows share an encoder, and so their neighbours.
            lines.append(caption_line("Baseline: nearest caption", scores["nearest"], {}))
            lines.append(caption_line("Baseline: consensus", scores["retrieval"], {}))
        yield from markdown([f"Ours / the paper's, on {source}", *METRICS], lines)


def caption_line(title: str, scores: Result, published: dict[str, float]) -> list[str]:
    return [title] + [
        cell(scores.get(metric), interval=metric == "CIDEr")
        + (f" / {published[metric]:.3f}" if metric in published else "")
        for metric in METRICS
    ]


def cell(estimate: dict[str, float] | None, interval: bool) -> str:
    if estimate is None:
        return "unavailable"
    spread = f" ({estimate['low']:.2f} to {estimate['high']:.2f})" if interval else ""
    return f"{estimate['value']:.3f}{spread}"


def markdown(header: list[str], lines: list[list[str]]) -> Iterator[str]:
    if lines:
        yield from (f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))
        yield ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="UCM-captions, with classes")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--only", choices=["train", "score"], help="one phase (default: both)")
    options = parser.parse_args()
    output = options.output.resolve()
    for name in options.rows:
        if options.only != "score":
            train_row(name, options.dataset, output)
        if options.only != "train":
            score_row(name, options.dataset, output)
    results = {name: result for name in ROWS if (result := stored_result(name, output))}
    print("\n".join(tables(results)))


if __name__ == "__main__":
    main()
