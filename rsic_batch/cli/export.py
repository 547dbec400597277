"""`rsic export`"""

from typing import Annotated

import typer

from rsic_batch.cli.output import err

OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace the file even if it holds edits or other data.")
]


def export(
    layer: Annotated[str, typer.Argument(help="A folder that `rsic caption` wrote.")],
    file: Annotated[str, typer.Argument(help="Ends in .parquet, .gpkg, .geojson or .csv.")],
    to_crs: Annotated[
        str | None,
        typer.Option(help="Such as EPSG:32611.", show_default="longitude and latitude"),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a layer as one file for a GIS or a spreadsheet."""
    from rsic_batch.layer.export import write_layer_file
    from rsic_batch.layer.export.projection import LONGITUDE_LATITUDE, parse_crs
    from rsic_batch.layer.reader import open_layer

    crs = parse_crs(to_crs) if to_crs else LONGITUDE_LATITUDE
    with err.status("Exporting"):
        tiles, gaps = write_layer_file(open_layer(layer), file, crs, overwrite=overwrite)
    err.print(f"Wrote {tiles:,} tiles to {file}", soft_wrap=True)
    if gaps.note:
        err.print(gaps.note, style="yellow", soft_wrap=True)
    raise typer.Exit(gaps.incomplete)
