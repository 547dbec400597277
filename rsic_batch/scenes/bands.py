"""Which bands of a raster are red, green and blue."""

from collections.abc import Sequence

from rasterio import DatasetReader
from rasterio.enums import ColorInterp

from rsic_batch.errors import InputError

_COLOURS = ("red", "green", "blue")


def rgb_by_name(names: Sequence[str | None]) -> tuple[int, ...] | None:
    """The positions of red, green and blue, counted from 1, if all three are named."""
    lowered = [(name or "").strip().lower() for name in names]
    if not set(_COLOURS) <= set(lowered):
        return None
    return tuple(lowered.index(colour) + 1 for colour in _COLOURS)


def choose_bands(
    dataset: DatasetReader, name: str, asked: tuple[int, ...] | None
) -> tuple[int, ...]:
    """Three bands, or one for grey or a palette."""
    if dataset.count == 0:
        raise InputError(
            f"{name} is a container with no bands of its own. "
            "Extract the image from it with gdal_translate."
        )
    if asked and max(asked) > dataset.count:
        raise InputError(
            f"{name} has {dataset.count} band(s), so it has no band {max(asked)}. Change --bands."
        )
    return (
        asked
        # Descriptions come first: GDAL tags any three 8-bit bands as RGB unless told otherwise.
        or rgb_by_name(dataset.descriptions)
        or rgb_by_name([colour.name for colour in dataset.colorinterp])
        or ((1, 2, 3) if dataset.count >= 3 else (1,))
    )


def tagged_alpha(dataset: DatasetReader, bands: Sequence[int]) -> int | None:
    tags = enumerate(dataset.colorinterp, start=1)
    return next((n for n, tag in tags if tag == ColorInterp.alpha and n not in bands), None)
