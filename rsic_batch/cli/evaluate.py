"""`rsic evaluate`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rsic_batch.choices import Decoder, Precision
from rsic_batch.cli.output import JsonOption, ModelOption, err, out, print_json

if TYPE_CHECKING:
    from rsic_batch.evaluation.estimate import Estimate
    from rsic_batch.evaluation.evaluate import Evaluation

_HEADINGS = {"retrieval": "retrieval\n(baseline)", "nearest": "nearest\n(baseline)"}


def evaluate(
    dataset: Annotated[str, typer.Argument(help="Captioned images: a folder, table or layer.")],
    model: ModelOption = None,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    decoder: Annotated[
        Decoder | None, typer.Option(help="Score one decoder.", show_default="all three")
    ] = None,
    precision: Annotated[Precision, typer.Option(help="The model's arithmetic.")] = "auto",
    metrics: Annotated[
        str | None, typer.Option(help="Such as bleu,cider.", show_default="all")
    ] = None,
    skip_seen: Annotated[
        bool, typer.Option("--skip-seen", help="Leave out images that the gallery holds.")
    ] = False,
    bertscore: Annotated[
        str | None, typer.Option(help="BERTScore's model.", show_default="DistilBERT")
    ] = None,
    bleurt: Annotated[str | None, typer.Option(help="A BLEURT model's name or folder.")] = None,
    spice: Annotated[str | None, typer.Option(help="A folder of CoreNLP 3.6.0's jars.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model on held-out images, beside two baselines."""
    from rsic_batch.evaluation.evaluate import evaluate
    from rsic_batch.evaluation.metrics import BERTSCORE_MODEL

    with err.status("Reading the dataset") as status:
        result = evaluate(
            dataset,
            model,
            split,
            decoder=decoder,
            precision=precision,
            metrics=metrics.split(",") if metrics else None,
            skip_seen=skip_seen,
            bertscore=bertscore or BERTSCORE_MODEL,
            bleurt=bleurt,
            spice=spice,
            on_progress=lambda done, total: status.update(
                f"Captioned {done:,} of {total:,}" if done < total else "Scoring"
            ),
        )
    if as_json:
        print_json(asdict(result))
    else:
        _show(result)


def _show(result: "Evaluation") -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    out.print(f"{result.model} on {result.images:,} {result.split} images of {result.dataset}")
    if result.seen_left_out:
        out.print(f"Left out: {result.seen_left_out:,} that the model's gallery holds")
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for system in result.scores:
        table.add_column(_HEADINGS.get(system, system), justify="right")
    for metric in result.scores[result.decoder]:
        row = [scores[metric] for scores in result.scores.values()]
        table.add_row(metric, *(f"{each.value:.3f}" for each in row))
        table.add_row("", *map(_interval, row), style="dim")
    out.print(table)
    if result.truth:
        headings = (
            "Images",
            "true",
            "covers",
            "Tag\nprec.",
            "Tag\nrecall",
            "Calib.\nerror",
            "Unfam.",
        )
        groups = Column(result.decoder, overflow="fold")
        columns = (Column(heading, justify="right", no_wrap=True) for heading in headings)
        table = Table(groups, *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for group, truth in result.truth.items():
            images, *figures = asdict(truth).values()
            cells = ("" if value is None else f"{value:.3f}" for value in figures)
            table.add_row(Text(group.removeprefix("source ")), f"{images:,}", *cells)
        out.print(table)
    shares = {
        "Scene accuracy": result.scene_accuracy,
        "Retrieval precision": result.retrieval_precision,
        f"Share of {result.decoder} captions that the decoder wrote": result.decoder_share,
    }
    for name, share in shares.items():
        if share:
            out.print(f"{name}: {share.value:.3f} ({_interval(share)})")
    out.print(f"Ranges are 95% bootstrap intervals. Tokeniser: {result.tokeniser}.")
    if "BERTScore" in result.scores[result.decoder]:
        out.print(f"BERTScore's model: {result.bertscore_model}")
    for metric, reason in result.unavailable.items():
        out.print(f"{metric} is unavailable: {reason}.", style="yellow", soft_wrap=True)


def _interval(estimate: "Estimate") -> str:
    return f"{estimate.low:.3f}-{estimate.high:.3f}"
