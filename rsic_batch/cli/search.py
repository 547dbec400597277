"""`rsic search`"""

from typing import Annotated, Any

import typer
from rich.table import Column, Table

from rsic_batch.cli.export import OverwriteOption
from rsic_batch.cli.output import JsonOption, err, out, print_json


def search(
    layer: Annotated[str, typer.Argument(help="A folder that `rsic caption` wrote.")],
    text: Annotated[str | None, typer.Argument(help='Such as "boats in a harbor".')] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="TILE_ID", help="Find tiles that look like this. May be repeated."),
    ] = None,
    unlike: Annotated[
        list[str] | None,
        typer.Option(metavar="TILE_ID", help="Leave out tiles like this. May be repeated."),
    ] = None,
    bbox: Annotated[
        str | None,
        typer.Option(metavar="W,S,E,N", help="Only tiles that touch this box, in degrees."),
    ] = None,
    within: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only tiles that touch this file's shapes.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="Only this class. May be repeated.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="Only tiles with this tag. May be repeated.")
    ] = None,
    acquired: Annotated[
        str | None, typer.Option(metavar="FROM/TO", help="Only these dates, such as 2020-04/2021.")
    ] = None,
    min_confidence: Annotated[float, typer.Option(help="From 0 to 1.")] = 0.0,
    k: Annotated[int, typer.Option("-k", help="How many tiles.")] = 10,
    everything: Annotated[bool, typer.Option("--all", help="Every hit, in place of -k.")] = False,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", help="Write a .parquet, .gpkg, .geojson or .csv file."),
    ] = None,
    overwrite: OverwriteOption = False,
    ray: Annotated[
        str | None, typer.Option(help="`local` or an address: build a large index on Ray.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find tiles by words, by example or by place."""
    from rsic_batch.api.search import find, make_filters

    if output:
        from rsic_batch.cluster.jobs import refuse_relative_output
        from rsic_batch.layer.export import check_target, write_rows

        refuse_relative_output(output)
        check_target(output, [within], overwrite, layer)
    filters = make_filters(bbox, within, classes or (), min_confidence, tags or (), acquired)
    with err.status("Searching (the first search of a large layer builds its index)"):
        hits = find(layer, text, like, unlike, filters, None if everything else k, ray)
    if hits.note:
        err.print(hits.note, style="yellow", soft_wrap=True)
    if output:
        count = write_rows([hits.rows], hits.rows.schema, output, overwrite=overwrite, layer=layer)
        doubtful = hits.rows["uncertain"].to_pylist().count(True)
        marked = f", of which {doubtful:,} are marked uncertain" if doubtful else ""
        err.print(f"Wrote {count:,} tiles to {output}{marked}", soft_wrap=True)
    if as_json:
        print_json(hits.records())
    elif len(hits.rows) and not output:
        out.print(_table(hits.records()))


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in text)


def _table(records: list[dict[str, Any]]) -> Table:
    width = max(len(record["tile_id"]) for record in records)
    table = Table(
        Column("score", justify="right", no_wrap=True, min_width=5),
        Column("conf.", justify="right", no_wrap=True, min_width=5),
        Column("caption", overflow="fold"),
        Column("tile_id, latitude, longitude", no_wrap=True, min_width=width, style="cyan"),
        box=None,
        pad_edge=False,
    )
    for record in records:
        marks = "".join(f" ({name})" for name in ("uncertain", "unfamiliar") if record[name])
        table.add_row(
            f"{record['score']:.2f}",
            f"{record['confidence']:.2f}",
            printable(record["caption"]) + marks,
            f"{record['tile_id']}\n{record['latitude']:.5f}, {record['longitude']:.5f}",
        )
    return table
