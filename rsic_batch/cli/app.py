"""The command tree, and the one place where errors become messages and exit statuses."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import typer

from rsic_batch.cli.gallery import gallery
from rsic_batch.cli.output import err
from rsic_batch.errors import RsicError

app = typer.Typer(
    help="Caption whole satellite and aerial scenes into a searchable GeoParquet layer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name in "demo caption status search export view train evaluate explain check".split():
    if find_spec(f"rsic_batch.cli.{name}"):
        app.command()(getattr(import_module(f"rsic_batch.cli.{name}"), name))


app.add_typer(gallery, name="gallery")


@app.callback()
def _root() -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="rsic")
    except RsicError as error:
        err.print(f"rsic: {error}", style="red", soft_wrap=True)
        sys.exit(error.exit_status)
