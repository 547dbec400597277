"""A picture of where the model looked for each word, beside the captions that it retrieved."""

import io
import math
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from rsic_batch.choices import Decoder
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.errors import InputError
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import open_model
from rsic_batch.models.decoder.vocabulary import UNKNOWN
from rsic_batch.storage import locate

_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_COLUMNS = 5
_PANEL_INCHES = 1.7


@dataclass(frozen=True)
class Explanation:
    caption: str
    words: list[str]
    attention: NDArray[np.float32]  # [words, height, width]
    neighbour_id: str
    similarity: float
    retrieved: list[str]


def explain(
    image: str | Path,
    output: str | Path,
    model: str | Path | None = None,
    *,
    decoder: Decoder = "fusion",
) -> Explanation:
    """Caption a whole image as one tile, and draw the attention of each word into `output`."""
    source, target = locate(image), locate(output)
    kind = target.suffix.removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"{output} must end in one of .{', .'.join(_FORMATS)}.")
    if source == target:
        raise InputError(f"{output} is the image itself. Give -o another name.")
    folder = open_model(model)
    tile = load_image(Example(source.name, (), None, "test", source.url), folder.info.tile_size)
    engine, gallery = CaptionEngine(folder), folder.gallery()
    found = engine.caption_each_way(tile[None], [decoder])[decoder]
    explanation = Explanation(
        found.caption[0],
        *attention_by_word(engine, tile, found.caption[0]),
        found.neighbour_id[0],
        float(found.similarity[0]),
        list(dict.fromkeys(gallery.captions[gallery.ids.index(found.neighbour_id[0])])),
    )
    picture = io.BytesIO()
    with rc_context({"text.parse_math": False}):  # A caption may hold dollar signs.
        _draw(tile, explanation).savefig(picture, format=kind, dpi=120, bbox_inches="tight")
    try:
        target.publish(picture.getvalue())
    except OSError as error:
        raise InputError(f"{output} cannot be written ({error}). Give -o another name.") from error
    return explanation


@torch.inference_mode()
def attention_by_word(
    engine: CaptionEngine, tile: NDArray[np.uint8], caption: str
) -> tuple[list[str], NDArray[np.float32]]:
    """The caption's words, and for each a picture [h, w] of the decoder's attention to `tile`."""
    captioner = engine.generate.captioner
    assert captioner
    decoder, vocabulary = captioner.decoder, captioner.vocabulary
    maps = engine.encode.fast.maps(torch.tensor(tile)[None])
    words, limit = caption.split(), decoder.spec.max_tokens
    tokens = vocabulary.encode([caption], limit).to(engine.hardware.device)
    _, weights = decoder(decoder.neck(maps), tokens[None, :, :-1])
    pictures = decoder.neck.locate(maps, weights[0, 0].float())
    # A word is chosen at its first piece.
    starts = vocabulary.encode([" ".join(words[:i]) for i in range(len(words))], limit)
    return words, pictures[(starts >= UNKNOWN).sum(1)].cpu().numpy()


def _draw(tile: NDArray[np.uint8], explanation: Explanation) -> Figure:
    rows = max(3, math.ceil(len(explanation.words) / _COLUMNS))
    size = ((_COLUMNS + 2) * _PANEL_INCHES, rows * (_PANEL_INCHES + 0.45) + 0.5)
    figure = Figure(size, layout="constrained")
    figure.suptitle(textwrap.fill(explanation.caption, 100), fontsize=14, fontweight="bold")
    left, right = figure.subfigures(1, 2, width_ratios=[2, _COLUMNS], squeeze=False)[0]
    _draw_retrieved(left, tile, explanation)
    panels = right.subplots(rows, _COLUMNS, squeeze=False).ravel()
    for panel in panels:
        panel.set_axis_off()
    for panel, word, weights in zip(panels, explanation.words, explanation.attention, strict=False):
        extent = panel.imshow(tile.mean(2), cmap="gray", vmin=0, vmax=255).get_extent()
        panel.imshow(weights, cmap="inferno", alpha=0.55, extent=extent, interpolation="bicubic")
        panel.set_title(word)
        # Colours span each word's own range, so this tells a sharp look from a nearly even one.
        peak = f"peak {weights.max() / weights.mean():.1f} x mean"
        panel.text(0.5, -0.03, peak, transform=panel.transAxes, ha="center", va="top", size=8)
    return figure


def _draw_retrieved(figure: SubFigure, tile: NDArray[np.uint8], explanation: Explanation) -> None:
    above, below = figure.subplots(2, 1)
    above.imshow(tile)
    lines = [f"Retrieved: {explanation.neighbour_id} (similarity {explanation.similarity:.2f})"]
    lines += [f"\N{BULLET} {caption}" for caption in explanation.retrieved]
    text = "\n".join(textwrap.fill(line, 48, subsequent_indent="   ") for line in lines)
    below.text(0, 1, text, va="top", fontsize=9, linespacing=1.4)
    above.set_axis_off()
    below.set_axis_off()
