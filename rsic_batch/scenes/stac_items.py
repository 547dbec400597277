"""Which assets of a STAC item make its picture."""

import posixpath
from typing import TYPE_CHECKING, Any

from rsic_batch.scenes.bands import Bands, rgb_by_name
from rsic_batch.scenes.products import product_of
from rsic_batch.scenes.redaction import public_name

if TYPE_CHECKING:
    from pystac import Asset, Item

Band = dict[str, Any]

_PREVIEWS = {"thumbnail", "overview", "metadata", "rendered_preview"}
_RASTER_MARKS = ("tif", "jp2", "vrt")


def rgb_assets(item: "Item") -> tuple[list[str], Bands | None]:
    """The keys of the one or three assets to read, or none, and the bands to take from one."""
    rasters = {key: asset for key, asset in item.assets.items() if _is_raster(key, asset)}
    bands = {key: _bands(asset, item, len(rasters) == 1) for key, asset in rasters.items()}
    sensor = product_of(item.id).sensor

    def rgb_among(some: list[Band], keys: list[str]) -> Bands | None:
        names = [band.get("common_name") or band.get("name") for band in some]
        lengths = [f"{band.get('center_wavelength')} um" for band in some]
        return rgb_by_name(names, sensor) or rgb_by_name(keys, sensor) or rgb_by_name(lengths)

    # A ready-made true-colour image is the closest to what the model was trained on.
    for key, asset in rasters.items():
        if key == "visual" or "visual" in (asset.roles or []):
            return [key], rgb_among(bands[key], [])
    for key in rasters:
        if positions := rgb_among(bands[key], []):
            return [key], positions
    singles = [key for key in rasters if len(bands[key]) == 1]
    if positions := rgb_among([{"name": key} | bands[key][0] for key in singles], singles):
        return [singles[position - 1] for position in positions], None
    pictures = [key for key in rasters if len(bands[key]) >= 3] or list(rasters)
    return pictures if len(pictures) == 1 else [], None


def _is_raster(key: str, asset: "Asset") -> bool:
    if {key, *(asset.roles or [])} & _PREVIEWS:
        return False
    kind = asset.media_type or posixpath.splitext(public_name(asset.href))[1]
    return any(mark in kind.lower() for mark in _RASTER_MARKS)


def _bands(asset: "Asset", item: "Item", is_alone: bool) -> list[Band]:
    """A band may leave all but its name to its asset, or to its item's list of bands."""
    shared = _listed(item.properties)
    by_name = {band["name"]: band for band in shared if "name" in band}
    listed = _listed(asset.extra_fields) or shared * is_alone or [{}]
    of_asset = _unprefixed(asset.extra_fields) if len(listed) == 1 else {}
    return [by_name.get(band.get("name"), {}) | of_asset | band for band in listed]


def _listed(fields: dict[str, Any]) -> list[Band]:
    """STAC 1.0 has `eo:bands`, and 1.1 has `bands`, whose fields then begin with `eo:`."""
    return [_unprefixed(band) for band in fields.get("eo:bands") or fields.get("bands") or []]


def _unprefixed(fields: dict[str, Any]) -> Band:
    return {name.removeprefix("eo:"): value for name, value in fields.items()}
