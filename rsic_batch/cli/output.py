"""Results go to standard output; progress, logs and errors to standard error."""

import json
from typing import Annotated

import typer
from rich.console import Console

# Markup is off because captions and file names are users' text.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
ModelOption = Annotated[
    str | None, typer.Option("--model", help="Model folder.", show_default="the starter model")
]


def print_json(value: object) -> None:
    print(json.dumps(value, default=str, allow_nan=False))
