"""`rsic gallery`."""

from typing import Annotated

from typer import Argument, Option, Typer

from rsic_batch.cli.output import ModelOption, out

gallery = Typer(help="Change the examples that a model retrieves from.", no_args_is_help=True)


@gallery.command()
def add(
    dataset: Annotated[str, Argument(help="Captioned images, or a layer that you corrected.")],
    output: Annotated[str, Option("--output", "-o", help="The new model's folder.")],
    model: ModelOption = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another model.")] = False,
) -> None:
    """Make a model that also knows your examples, with no training."""
    from rsic_batch.training.gallery_add import add_to_gallery

    location = add_to_gallery(dataset, output, model, overwrite)
    out.print(f"The model is in {location}", soft_wrap=True)
