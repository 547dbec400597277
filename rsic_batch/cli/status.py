"""`rsic status`"""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from rsic_batch.cli.output import JsonOption, out, print_json

if TYPE_CHECKING:
    from rsic_batch.layer.status import Status

_COUNTS = ("planned", "captioned", "skipped", "failed", "pending")
_MOST_PARTS = 5


def status(
    layer: Annotated[str, typer.Argument(help="A folder that `rsic caption` wrote.")],
    as_json: JsonOption = False,
) -> None:
    """Account for every tile of a layer, and find failed, missing or damaged parts."""
    from rsic_batch.layer.status import status as status_of

    found = status_of(layer)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        print_status(found)
    raise typer.Exit(found.has_faults)


def print_status(found: "Status") -> None:
    from rsic_batch.layer.failures import FAILURES, describe_failures

    scenes = f"{found.scenes:,} scene{'s' * (found.scenes != 1)}"
    out.print(f"{found.layer}: {scenes}, model {found.model}", soft_wrap=True)
    table = Table(box=None, padding=(0, 2), pad_edge=False)
    for name in _COUNTS:
        table.add_column(name, justify="right")
    table.add_row(*(f"{getattr(found, name):,}" for name in _COUNTS))
    out.print(table)

    notes = []
    if not found.planned:
        notes.append("The layer is empty: no scene reaches into the area of interest.")
    elif found.skipped == found.planned:
        notes.append("The layer is empty: the tiles have no valid pixel, only nodata or collar.")
    if found.failures:
        notes.append(describe_failures(found.failures))
        notes.append(f"Each failure's cause and footprint is in {found.layer}/{FAILURES}")
    for parts, label in (
        (found.missing_parts, "Missing parts"),
        (found.damaged_parts, "Damaged parts"),
        (found.unexpected_parts, "Parts that do not belong here, and should be moved out"),
    ):
        if parts:
            more = f" and {len(parts) - _MOST_PARTS:,} more" if len(parts) > _MOST_PARTS else ""
            notes.append(f"{label}: {', '.join(parts[:_MOST_PARTS])}{more}")
    if found.failed or found.pending:
        notes.append("Run `rsic caption` again to do only the failed and pending tiles.")
    for note in notes:
        out.print(note, soft_wrap=True)
