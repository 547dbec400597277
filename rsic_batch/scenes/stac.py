"""The items of a STAC catalogue, collection, API search or saved result, as sources."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import shapely

from rsic_batch.dates import Period
from rsic_batch.errors import InputError
from rsic_batch.scenes import files, hrefs, web
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import Source
from rsic_batch.scenes.stac_items import rgb_assets
from rsic_batch.storage import is_url, mapper

if TYPE_CHECKING:
    from pystac import Item

Json = dict[str, Any]

MAX_SEARCHED_ITEMS = 100_000
_PAGE_ITEMS = 100
_FOOTPRINT_SLACK = 0.005  # Of its perimeter: a catalogue's footprint is only a sketch.


@dataclass(frozen=True)
class Query:
    """Which of a catalogue's items are wanted. `aoi` is in degrees."""

    aoi: shapely.Geometry | None = None
    period: Period = (None, None)

    def takes(self, item: "Item") -> bool:
        times = item.common_metadata
        first, last = times.start_datetime or item.datetime, times.end_datetime or item.datetime
        start, end = map(_utc, self.period)
        if (start and last and _utc(last) < start) or (end and first and _utc(first) >= end):
            return False
        return (
            self.aoi is None
            or not item.geometry
            or self.reaches(shapely.geometry.shape(item.geometry))
        )

    def reaches(self, footprint: shapely.Geometry) -> bool:
        if self.aoi is None:
            return True
        west, _, east, _ = footprint.bounds
        # One that runs across or past 180 degrees cannot be trusted, so the raster decides.
        is_doubtful = east - west > 180 or max(-west, east) > 180
        reach = footprint.length * _FOOTPRINT_SLACK
        return bool(is_doubtful or shapely.dwithin(self.aoi, footprint.convex_hull, reach))


class _Document(NamedTuple):
    href: str
    content: Json
    in_web_page: bool = False  # An item in a page of results, which is not there to be read again.

    def links(self, *relations: str) -> list[Json]:
        links = self.content.get("links") or []
        return [link for link in links if link.get("rel") in relations and link.get("href")]

    def resolve(self, written: list[str]) -> list[str]:
        """A relative address starts from the `self` link, unless its file was copied along."""
        here = [hrefs.resolve(each, self.href) for each in written]
        there = [hrefs.resolve(each, self.home) for each in written]
        doubtful = [mine for mine, other in zip(here, there, strict=True) if mine != other]
        return here if not self.in_web_page and files.stamps(doubtful[:1]) else there

    @property
    def home(self) -> str:
        return next((hrefs.resolve(ln["href"], self.href) for ln in self.links("self")), self.href)


def sources(href: str, query: Query, item_id: str | None = None) -> list[Source]:
    """A source for each item under `href` that `query` takes, or for the one with `item_id`.

    An item that is named by itself is always taken.
    """
    import pystac  # Slow to import, and most runs have no catalogue.

    found: dict[object, Source] = {}
    root = _fetch(_search(href, query)) if _is_search(href) else _read(href)
    with _checking(href):
        is_choice = root.content["type"] != "Feature"
    for document in _items_under(root, query):
        with _checking(document.href):
            item = pystac.Item.from_dict(document.content, preserve_dict=False)
            if item_id in (None, item.id) and (not is_choice or query.takes(item)):
                source = _source(item, document).model_copy(update={"is_chosen": is_choice})
                found[item.id, source.name] = source  # An item may be on two pages.
    if not found and (item_id or query == Query()):
        raise InputError(f"{public_name(href)} holds no matching item. Check the search.")
    if found and all(source.problem for source in found.values()):
        raise InputError(next(iter(found.values())).problem)
    return list(found.values())


def _source(item: "Item", document: _Document) -> Source:
    name = f"{public_name(document.home if document.in_web_page else document.href)}#{item.id}"
    keys, bands = rgb_assets(item)
    if not keys:
        problem = (
            f"{name} has no asset that is known to be red, green and blue "
            f"(it has: {', '.join(item.assets) or 'none'}). Give the image's own address."
        )
        return Source(name=name, hrefs=(name,), problem=problem)
    found = document.resolve([item.assets[key].href for key in keys])
    return Source(
        name=public_name(found[0]) if len(found) == 1 else name,
        hrefs=tuple(found),
        acquired=item.datetime or item.common_metadata.start_datetime,
        bands=bands,
        may_have_sidecars=not is_url(found[0]),
    )


def _items_under(root: _Document, query: Query) -> Iterator[_Document]:
    """Level by level, since a static catalogue has a file for each item."""
    level: Iterable[_Document] = [root]
    seen = {root.href}
    with mapper(remote=True) as each:
        while True:
            linked: list[str] = []
            for document in level:
                with _checking(document.href):
                    if document.content["type"] == "Feature":
                        yield document
                    elif document.content["type"] == "FeatureCollection":
                        yield from _paged(document)
                    elif url := _search_of(document):
                        yield from _paged(_fetch(_search(url, query)))
                    else:
                        linked += _children(document, query)
            if not (unseen := [href for href in dict.fromkeys(linked) if href not in seen]):
                return
            seen.update(unseen)
            level = each(_read, unseen)


def _search_of(catalogue: _Document) -> str | None:
    """Where an API lists this collection's items. A copy that has its own keeps to those."""
    is_live = web.is_web(catalogue.href)
    if is_live and catalogue.links("search") and catalogue.content["type"] == "Catalog":
        raise InputError(
            f"{public_name(catalogue.href)} is a whole STAC API. "
            "Give a collection's address, which ends in /collections/NAME."
        )
    urls = [ln["href"] for ln in catalogue.links("items") if "html" not in (ln.get("type") or "")]
    return catalogue.resolve(urls)[0] if urls and (is_live or not catalogue.links("item")) else None


def _children(catalogue: _Document, query: Query) -> list[str]:
    """None of a collection that lies elsewhere. Its period is too often out of date to go by."""
    if catalogue.content["type"] not in ("Catalog", "Collection"):
        raise ValueError
    boxes = catalogue.content.get("extent", {}).get("spatial", {}).get("bbox") or []
    areas = [shapely.box(*box[:2], *box[len(box) // 2 :][:2]) for box in boxes]
    crosses_180 = any(box[0] > box[len(box) // 2] for box in boxes)
    if areas and not crosses_180 and not any(map(query.reaches, areas)):
        return []
    return catalogue.resolve([link["href"] for link in catalogue.links("child", "item")])


def _paged(page: _Document) -> Iterator[_Document]:
    """The items of a page and of all that follow it."""
    first, count, followed = public_name(page.href), 0, set()
    while True:
        items = page.content["features"]
        yield from (_Document(page.href, item, web.is_web(page.href)) for item in items)
        count += len(items)
        if not (link := next(iter(page.links("next")), None)):
            return
        if max(count, page.content.get("numberMatched") or 0) > MAX_SEARCHED_ITEMS:
            raise InputError(
                f"{first} matches more than {MAX_SEARCHED_ITEMS:,} items. "
                "Search a collection's address with a smaller --aoi or a shorter --acquired."
            )
        link = link | {"href": page.resolve([link["href"]])[0]}
        if (request := json.dumps(link)) in followed or link.get("merge"):
            raise InputError(
                f"{first} is one page of a longer STAC result, and its `next` link does not lead "
                "to the end. Give the search's own address, or save all its pages in one file."
            )
        followed.add(request)
        page = _fetch(link)


@contextmanager
def _checking(href: str) -> Iterator[None]:
    from pystac import STACError, STACTypeError

    malformed = ValueError, LookupError, TypeError, AttributeError, shapely.errors.ShapelyError
    try:
        yield
    except (*malformed, STACError, STACTypeError):
        raise InputError(
            f"{public_name(href)} is not a STAC item, catalogue or search result, "
            "or holds an item that is not valid. Check it with a STAC validator."
        ) from None


def _read(href: str) -> _Document:
    with _checking(href):
        return _Document(href, json.loads(files.read(href)))


def _search(url: str, query: Query) -> Json:
    """The link to a search's first page. What `url` already asks for stays as it is."""
    from pystac_client import ItemSearch

    period = [_utc(end) for end in query.period]
    asked = ItemSearch(
        url,
        method="GET",
        limit=_PAGE_ITEMS,
        bbox=None if query.aoi is None else query.aoi.bounds,
        datetime=period if any(period) else None,
    ).get_parameters()
    # A search may have only one of the two.
    given = {name.replace("intersects", "bbox") for name in parse_qs(urlsplit(url).query)}
    added = urlencode({name: value for name, value in asked.items() if name not in given})
    if added and web.is_web(url):
        url += f"{'&' if '?' in url else '?'}{added}"
    return {"rel": "search", "href": url}


def _fetch(link: Json) -> _Document:
    """A page of a search. Its link may carry a method, headers and a body."""
    from pystac import Link
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO

    if not web.is_web(url := link["href"]):
        return _read(url)
    client = StacApiIO(timeout=web.TIMEOUT_S, max_retries=web.retries())
    try:
        with client.session, _checking(url):
            return _Document(url, json.loads(client.read_text(Link.from_dict(link))))
    except APIError as error:  # Its text may quote the URL's secrets.
        status = getattr(error, "status_code", None)
        raise InputError(
            f"The STAC search at {public_name(url)} failed "
            f"({f'HTTP {status}' if status else 'no answer'}), so its items would be incomplete. "
            "Check the address. If the link is from a saved page, search again."
        ) from None


def _is_search(href: str) -> bool:
    return web.is_web(href) and public_name(href).rstrip("/").endswith(("/search", "/items"))


def _utc(moment: Any) -> Any:
    """Catalogues do not always give a zone."""
    if isinstance(moment, np.datetime64):
        moment = datetime.fromisoformat(str(moment.astype("datetime64[s]")))
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC))
