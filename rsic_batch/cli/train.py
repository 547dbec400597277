"""`rsic train`."""

from typing import Annotated

from typer import Argument, Option

from rsic_batch.cli.output import out


def train(
    datasets: Annotated[list[str], Argument(help="Folders or tables of captioned images.")],
    output: Annotated[str, Option("--output", "-o", help="The model folder to make.")],
    recipe: Annotated[
        str | None,
        Option(
            help="A recipe's name, or a YAML file.", show_default="default; finetune with --from"
        ),
    ] = None,
    from_model: Annotated[
        str | None, Option("--from", help="A model to fine-tune, or `starter`.")
    ] = None,
    workers: Annotated[int, Option(help="Training workers, one for each GPU.")] = 1,
    ray: Annotated[str | None, Option(help="`local`, or a Ray cluster's address.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another model.")] = False,
) -> None:
    """Train a model on captioned images. Run it again to resume."""
    from rsic_batch.api.train import train as run

    model = run(
        datasets,
        output,
        recipe=recipe,
        from_model=from_model,
        workers=workers,
        ray=ray,
        overwrite=overwrite,
    )
    out.print(f"The model is in {model}", soft_wrap=True)
