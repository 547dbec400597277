"""`rsic demo`"""

from pathlib import Path
from typing import Annotated

from rich.table import Table
from typer import Option

from rsic_batch.cli.output import err, out


def demo(
    output: Annotated[Path, Option("--output", "-o", help="Folder for the results.")] = Path(
        "demo"
    ),
) -> None:
    """Caption a small drawn scene, to see the whole pipeline work."""
    err.print(
        "The sample scene is drawn, not photographed. The pipeline and model are the real ones."
    )
    with err.status("Captioning (the first run downloads a 240 MB language model)"):
        from rsic_batch.api import demo as sample

        tiles = sample.demo(output)
    table = Table("class", "confidence", "caption", box=None, pad_edge=False)
    for tile in tiles.itertuples():
        table.add_row(tile.scene_class, f"{tile.confidence:.2f}", tile.caption)
    out.print(table)
    out.print(
        f"\nPicture: {output / sample.PICTURE}\nLayer:   {output / sample.LAYER}", soft_wrap=True
    )
    out.print(f"Next:    rsic view {output / sample.LAYER}", soft_wrap=True)
