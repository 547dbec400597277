"""The command tree, and the one place where errors become messages and exit statuses."""

import sys
from collections.abc import Sequence

import typer

from rsic_batch.cli.caption import caption
from rsic_batch.cli.check import check
from rsic_batch.cli.demo import demo
from rsic_batch.cli.evaluate import evaluate
from rsic_batch.cli.explain import explain
from rsic_batch.cli.export import export
from rsic_batch.cli.gallery import gallery
from rsic_batch.cli.output import err
from rsic_batch.cli.remove import remove
from rsic_batch.cli.search import search
from rsic_batch.cli.status import status
from rsic_batch.cli.summarize import summarize
from rsic_batch.cli.train import train
from rsic_batch.cli.view import view
from rsic_batch.errors import RsicError

app = typer.Typer(
    help="Caption whole satellite and aerial scenes into a searchable GeoParquet layer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_LAYER_COMMANDS = demo, caption, status, remove, search, export, summarize, view
for command in (*_LAYER_COMMANDS, train, evaluate, explain, check):
    app.command()(command)
app.add_typer(gallery, name="gallery")


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="rsic")
    except RsicError as error:
        err.print(f"rsic: {error}", style="red", soft_wrap=True)
        sys.exit(error.exit_status)
