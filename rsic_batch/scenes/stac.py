"""Sources from a STAC item or item collection."""

import json
import posixpath
from typing import TYPE_CHECKING

from rsic_batch.errors import InputError
from rsic_batch.scenes.bands import rgb_by_name
from rsic_batch.scenes.hrefs import resolve
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import Source
from rsic_batch.scenes.web import is_web
from rsic_batch.storage import is_url

if TYPE_CHECKING:
    from pystac import Asset, Item

_PREVIEWS = {"thumbnail", "overview", "metadata", "rendered_preview"}
_RASTER_MARKS = ("tif", "jp2", "vrt")


def sources(href: str, document: bytes, item_id: str | None = None) -> list[Source]:
    """A source for each item in the document at `href`, or for the one with `item_id`."""
    import pystac  # Slow to import, and most runs have no catalogue.

    try:
        content = json.loads(document)
        entries = content["features"] if content["type"] == "FeatureCollection" else [content]
        items = [pystac.Item.from_dict(entry) for entry in entries]
    except (ValueError, LookupError, TypeError, pystac.STACError, pystac.STACTypeError):
        raise InputError(
            f"{public_name(href)} is not a STAC item or item collection. "
            "Give an item's JSON file, or the saved result of a STAC search."
        ) from None
    if any(link.get("rel") == "next" for link in content.get("links", [])) and is_web(href):
        raise InputError(
            f"{public_name(href)} is one page of a longer STAC result. "
            "Save all pages as one item collection (stac-client search --save) and give that file."
        )
    found = [_source(item, href) for item in items if item_id in (None, item.id)]
    if not found:
        raise InputError(f"{public_name(href)} holds no matching item. Check the search.")
    return found


def _source(item: "Item", document: str) -> Source:
    keys, bands = _rgb_assets(item, document)
    hrefs = tuple(resolve(item.assets[key].href, document) for key in keys)
    return Source(
        name=public_name(hrefs[0]) if len(hrefs) == 1 else f"{public_name(document)}#{item.id}",
        hrefs=hrefs,
        acquired=item.datetime or item.common_metadata.start_datetime,
        bands=bands,
        may_have_sidecars=not is_url(hrefs[0]),
    )


def _rgb_assets(item: "Item", document: str) -> tuple[list[str], tuple[int, ...] | None]:
    """The keys of the one or three assets to read, and the bands to take from a single one."""
    rasters = {key: asset for key, asset in item.assets.items() if _is_raster(key, asset)}
    names = {key: _band_names(asset) or [key] for key, asset in rasters.items()}
    # A ready-made true-colour image is the closest to what the model was trained on.
    for key, asset in rasters.items():
        if key == "visual" or "visual" in (asset.roles or []):
            return [key], rgb_by_name(names[key])
    for key in rasters:
        if bands := rgb_by_name(names[key]):
            return [key], bands
    singles = [key for key in rasters if len(names[key]) == 1]
    if positions := rgb_by_name([names[key][0] for key in singles]):
        return [singles[position - 1] for position in positions], None
    if len(rasters) == 1:
        return list(rasters), None
    raise InputError(
        f"Item {item.id} in {public_name(document)} has no asset that is known to be red, green "
        f"and blue (it has: {', '.join(item.assets) or 'none'}). Give the image's own address."
    )


def _is_raster(key: str, asset: "Asset") -> bool:
    if {key, *(asset.roles or [])} & _PREVIEWS:
        return False
    kind = asset.media_type or posixpath.splitext(public_name(asset.href))[1]
    return any(mark in kind.lower() for mark in _RASTER_MARKS)


def _band_names(asset: "Asset") -> list[str]:
    """STAC 1.0 lists bands under `eo:bands`, and 1.1 under `bands` or on the asset itself."""
    fields = asset.extra_fields
    bands = fields.get("eo:bands") or fields.get("bands") or [fields] * ("eo:common_name" in fields)
    return [
        band.get("common_name") or band.get("eo:common_name") or band.get("name", "")
        for band in bands
    ]
