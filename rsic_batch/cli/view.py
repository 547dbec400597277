"""`rsic view`"""

from typing import Annotated

import typer


def view(
    layer: Annotated[str, typer.Argument(help="A folder that `rsic caption` wrote.")],
    port: Annotated[int, typer.Option(help="On 127.0.0.1.", show_default="a free one")] = 0,
    open_browser: Annotated[bool, typer.Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Show a layer and its imagery on a map, with search."""
    from rsic_batch.viewer.server import view as serve

    serve(layer, port, open_browser)
