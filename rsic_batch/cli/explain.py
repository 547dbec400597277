"""`rsic explain`."""

from typing import Annotated

import typer

from rsic_batch.choices import Decoder
from rsic_batch.cli.output import ModelOption, err, out


def explain(
    image: Annotated[str, typer.Argument(help="An image, which is captioned whole as one tile.")],
    output: Annotated[str, typer.Option("--output", "-o", help="The picture: .png, .pdf, .svg.")],
    model: ModelOption = None,
    decoder: Annotated[Decoder, typer.Option(help="How the caption is chosen.")] = "fusion",
) -> None:
    """Draw where the model looked for each word, beside the captions that it retrieved."""
    from rsic_batch.evaluation.explain import explain

    out.print(explain(image, output, model, decoder=decoder).caption, soft_wrap=True)
    err.print(f"Wrote {output}", soft_wrap=True)
