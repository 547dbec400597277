"""`rsic remove`"""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from rsic_batch.cli.output import JsonOption, out, print_json


def remove(
    layer: Annotated[str, Argument(help="A folder that `rsic caption` wrote.")],
    scenes: Annotated[list[str], Argument(help="As for caption, or as in the scene column.")],
    as_json: JsonOption = False,
) -> None:
    """Drop scenes' rows and failures from a layer. The scenes' own files are not touched."""
    from rsic_batch.layer.remove import remove as remove_scenes

    removal = remove_scenes(layer, scenes)
    if as_json:
        print_json(asdict(removal))
    else:
        lines = [f"Removed {removal.tiles:,} tiles of:", *removal.scenes]
        out.print("\n  ".join(lines), soft_wrap=True)
