"""`rsic export`"""

from typing import Annotated

import typer

from rsic_batch.cli.output import err


def export(
    layer: Annotated[str, typer.Argument(help="A folder that `rsic caption` wrote.")],
    file: Annotated[str, typer.Argument(help="Ends in .parquet, .gpkg, .geojson or .csv.")],
    to_crs: Annotated[
        str | None,
        typer.Option(help="Such as EPSG:32611.", show_default="longitude and latitude"),
    ] = None,
) -> None:
    """Write a layer as one file for a GIS or a spreadsheet."""
    from rsic_batch.layer.export import export as export_layer

    with err.status("Exporting"):
        tiles = export_layer(layer, file, to_crs)
    err.print(f"Wrote {tiles:,} tiles to {file}", soft_wrap=True)
