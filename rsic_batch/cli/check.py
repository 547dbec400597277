"""`rsic check`."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rsic_batch.cli.output import JsonOption, err, out, print_json

if TYPE_CHECKING:
    from rsic_batch.datasets.check import Report

_SHOWN_OF_A_KIND = 20


def check(
    dataset: Annotated[str, typer.Argument(help="Captioned images: a folder, table or layer.")],
    as_json: JsonOption = False,
) -> None:
    """Count a dataset's images and list its faults, with file and row."""
    from rsic_batch.datasets.check import check

    with err.status("Reading every image"):
        report = check(dataset)
    if as_json:
        print_json(asdict(report))
    else:
        _show(report)
    if any(problem.is_error for problem in report.problems):
        raise typer.Exit(1)


def _show(report: "Report") -> None:
    out.print(f"{report.images:,} images, {report.captions:,} captions")
    out.print(f"Splits{' (seeded)' if report.seeded_split else ''}: {_counts(report.splits)}")
    out.print(f"Classes: {_counts(report.classes) or 'none'}")
    kinds: Counter[str] = Counter()
    for problem in report.problems:
        kinds[problem.kind] += 1
        if kinds[problem.kind] <= _SHOWN_OF_A_KIND:
            out.print(str(problem), style="red" if problem.is_error else "yellow", soft_wrap=True)
    out.print(f"Problems: {_counts(kinds) or 'none'}")
    if max(kinds.values(), default=0) > _SHOWN_OF_A_KIND:
        out.print(f"The first {_SHOWN_OF_A_KIND} of each kind are shown; --json lists them all.")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
