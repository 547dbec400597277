"""`rsic summarize`"""

import json
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table

from rsic_batch.cli.export import OverwriteOption
from rsic_batch.cli.output import JsonOption, err, out, print_json
from rsic_batch.cli.search import printable

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from rsic_batch.layer.summary.totals import Amounts, Totals

_MOST_DISTRICTS = 40
_MOST_NAMES = 4


def summarize(
    layer: Annotated[str, typer.Argument(help="A folder that `rsic caption` wrote.")],
    by: Annotated[
        str | None,
        typer.Option(metavar="POLYGONS", help="A vector file in any CRS: a row for each feature."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", help="Write a .parquet, .gpkg, .geojson or .csv file."),
    ] = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Add up hectares by class and tiles by tag, for the whole layer or by district."""
    from rsic_batch.api.summarize import summary_of
    from rsic_batch.layer.export.frames import frame_table
    from rsic_batch.layer.export.projection import attributes

    with err.status("Adding up"):
        frame, totals = summary_of(layer, by, output, overwrite)
    if as_json:
        rows = frame_table(frame)
        plain = rows.select(attributes(rows.schema)).to_pandas(integer_object_nulls=True)
        print_json(
            json.loads(plain.to_json(orient="records", date_format="iso", double_precision=15))
        )
    elif not output:
        for table in [_districts(frame, totals)] if by else _whole_layer(totals):
            out.print(table)
    if output:
        err.print(f"Wrote {len(frame):,} rows to {output}", soft_wrap=True)
    if not any(values.any() for values in totals.hectares.values()):
        reason = "No tile lies in these polygons." if by else "The layer has no tiles."
        err.print(reason, style="yellow")
    if totals.note:
        err.print(totals.note, style="yellow", soft_wrap=True)


def _whole_layer(totals: "Totals") -> list[Table]:
    classes = _table(Column("class"), Column("hectares", justify="right"))
    tags = _table(Column("\ntag"), Column("\ntiles", justify="right"))
    areas, counts = _largest(totals.hectares, 0), _largest(totals.tiles, 0)
    for name, area in areas:
        classes.add_row(name, f"{area:,.2f}")
    classes.add_row("in all", f"{sum(area for _, area in areas):,.2f}", style="bold")
    for name, count in counts:
        tags.add_row(name, f"{count:,.1f}")
    return [classes, tags] if counts else [classes]


def _districts(frame: "GeoDataFrame", totals: "Totals") -> Table:
    """Each is named by a text column: one called name, or else the most varied."""
    texts = frame.select_dtypes(include=["string", "object"]).astype(str)
    label = max(texts, key=lambda c: (str(c).lower() == "name", texts[c].nunique()), default=None)
    table = _table(
        Column(printable(label or "feature"), overflow="fold"),
        Column("hectares", justify="right"),
        Column("hectares by class"),
        *([Column("tiles by tag")] if totals.tiles else []),
    )
    for row in range(min(len(frame), _MOST_DISTRICTS)):
        areas, counts = _largest(totals.hectares, row), _largest(totals.tiles, row)
        table.add_row(
            printable(str(texts[label].iloc[row] if label else row + 1)),
            f"{sum(area for _, area in areas):,.2f}",
            _listed(areas, 2),
            *([_listed(counts, 1)] if totals.tiles else []),
        )
    more = f"{len(frame) - _MOST_DISTRICTS:,} more rows. " * (len(frame) > _MOST_DISTRICTS)
    table.caption = f"{more}-o FILE and --json give everything."
    return table


def _table(*columns: Column) -> Table:
    return Table(*columns, box=None, pad_edge=False, caption_justify="left")


def _largest(amounts: "Amounts", row: int) -> list[tuple[str, float]]:
    found = [(printable(name), float(values[row])) for name, values in amounts.items()]
    return sorted((pair for pair in found if round(pair[1], 6)), key=lambda pair: -pair[1])


def _listed(amounts: list[tuple[str, float]], decimals: int) -> str:
    lines = [f"{name} {amount:,.{decimals}f}" for name, amount in amounts[:_MOST_NAMES]]
    if len(amounts) > _MOST_NAMES:
        lines.append(f"and {len(amounts) - _MOST_NAMES} more")
    return "\n".join(lines)
