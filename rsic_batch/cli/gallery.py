"""`rsic gallery`."""

from typing import Annotated

from typer import Argument, Option, Typer

from rsic_batch.cli.output import ModelOption, out

gallery = Typer(help="Teach a model by example.", no_args_is_help=True)


@gallery.command()
def add(
    dataset: Annotated[str, Argument(help="Captioned images, or an export that you corrected.")],
    output: Annotated[str, Option("--output", "-o", help="The new model's folder.")],
    model: ModelOption = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another model.")] = False,
    layer: Annotated[
        str | None, Option("--layer", help="The layer that the examples are from.")
    ] = None,
) -> None:
    """Make a model that has learnt from your corrections, with no training."""
    from rsic_batch.training.gallery_add import teach

    report = teach(dataset, output, model, overwrite, layer)
    for line in report.lines():
        out.print(line, soft_wrap=True)
    if report.picture:
        out.print(f"Some of them are in {report.picture}", soft_wrap=True)
    out.print(f"The model is in {report.model}", soft_wrap=True)
