"""Tiles and their captions as one picture, for a notebook or a report."""

import textwrap
import warnings
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.imagery import SceneFinder
from rsic_batch.layer.manifest import Settings
from rsic_batch.scenes import read_window
from rsic_batch.storage import Location, locate

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_WINDOW = ["col_off", "row_off", "width", "height"]
_TILE_PIXELS = 224
_GAP = 10
_LINE_PIXELS, _LINE_CHARACTERS, _CAPTION_LINES = 15, 34, 4
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")  # Pillow's has only Latin.


def show(rows: "DataFrame | Series", columns: int = 4, limit: int | None = 24) -> Image.Image:
    """A contact sheet of a layer's rows, in order. A notebook displays it; `.save(FILE)` keeps it.

    `rows` come from `search`, `caption`, the layer or an export. The first `limit` (all, if None)
    are cut from their scenes, `columns` across. One that cannot be read is grey, with a warning.
    """
    frame = rows.to_frame().T if getattr(rows, "ndim", 0) == 1 else rows
    needed = ["scene", "caption", *_WINDOW]
    if lacking := [name for name in needed if name not in getattr(frame, "columns", ())]:
        raise InputError(f"show takes a layer's rows, and these lack {', '.join(lacking)}.")
    if columns < 1 or (limit is not None and limit < 1):
        raise InputError("show's columns and limit must be 1 or more.")
    shown = frame.iloc[:limit]
    more = f"The first {len(shown):,} of {len(frame):,} tiles" if len(shown) < len(frame) else ""
    return tiles_sheet(shown, locate(Path.cwd()), columns, more if len(shown) else "No tiles")


def tiles_sheet(
    rows: "DataFrame", near: Location, columns: int, footer: str, note: str = ""
) -> Image.Image:
    """`near` is the rows' layer, or a folder that holds it. The column `note` is the last line."""
    finder = SceneFinder(near, Settings.model_validate_json(rows.attrs.get("RSIC_SETTINGS", "{}")))
    cells, problems = [], {}
    for _, series in rows.iterrows():
        row = series.dropna().to_dict()
        try:
            scene = finder.scene_of(row)
            left, top, width, height = (int(row[name]) for name in _WINDOW)
            tile = Image.fromarray(read_window(scene, left, top, width, height, pad=True))
        except (RsicError, KeyError) as error:
            cause = f"A row has no {error}." if isinstance(error, KeyError) else str(error)
            problems[row.get("scene")], tile = cause, None
        cells.append((tile, str(row.get("caption", "")), row.get(note) or _details(row)))
    if problems:
        warnings.warn("\n".join(problems.values()), stacklevel=3)
    return contact_sheet(cells, columns, footer)


def contact_sheet(
    cells: Sequence[tuple[Image.Image | None, str, str]], columns: int, footer: str = ""
) -> Image.Image:
    """Each cell is a picture of 224 x 224 pixels or None, its caption, and a line of details."""
    captions = [textwrap.wrap(c, _LINE_CHARACTERS, max_lines=_CAPTION_LINES) for _, c, _ in cells]
    across = _TILE_PIXELS + _GAP
    down = across + (max(map(len, captions), default=0) + 1) * _LINE_PIXELS + _GAP
    width = max(min(columns, len(cells)), 1) * across + _GAP
    height = ceil(len(cells) / columns) * down + _GAP
    sheet = Image.new("RGB", (width, height + 2 * _LINE_PIXELS * bool(footer)), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.truetype(_FONT, 12)
    for number, ((tile, _, details), lines) in enumerate(zip(cells, captions, strict=True)):
        x, y = _GAP + number % columns * across, _GAP + number // columns * down
        draw.rectangle((x - _GAP, y, x + across, y + down), "white")  # Ends a line that ran over.
        sheet.paste(tile or "lightgrey", (x, y, x + _TILE_PIXELS, y + _TILE_PIXELS))
        for place, line in enumerate([*lines, " ".join(details.split())]):
            colour = "black" if place < len(lines) else "dimgrey"
            draw.text((x, y + _TILE_PIXELS + 4 + place * _LINE_PIXELS), line, colour, font)
    draw.text((_GAP, height), footer, "dimgrey", font)
    return sheet


def _details(row: dict[str, Any]) -> str:
    confidence = row.get("confidence")
    details = [f"{float(confidence):.2f}" if confidence else "", row.get("scene_class")]
    if str(row.get("unfamiliar")).lower() in ("true", "1"):  # A CSV gives it as text.
        details.append("unfamiliar")
    return " · ".join(map(str, filter(None, details)))
