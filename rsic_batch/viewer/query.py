"""What the page's address asks for."""

from dataclasses import dataclass
from typing import Any, Self

from werkzeug.datastructures import MultiDict

from rsic_batch.dates import parse_period
from rsic_batch.layer.search import Filters
from rsic_batch.layer.search.filters import parse_bbox


@dataclass(frozen=True)
class Query:
    """`like` and `unlike` are the tiles marked right and wrong. `date` is a year or a day."""

    text: str | None = None
    like: tuple[str, ...] = ()
    unlike: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    bbox: str | None = None
    date: str | None = None

    @classmethod
    def parse(cls, arguments: MultiDict[str, str]) -> Self:
        text, bbox, date = (arguments.get(name) or None for name in ("q", "bbox", "date"))
        like, unlike, classes, tags = (
            tuple(filter(None, arguments.getlist(name)))
            for name in ("like", "unlike", "class", "tag")
        )
        return cls(text, like, unlike, classes, tags, bbox, date)

    @property
    def is_search(self) -> bool:
        return bool(self.text or self.like or self.classes or self.tags)

    @property
    def filters(self) -> Filters:
        return Filters(
            areas=[parse_bbox(self.bbox)] if self.bbox else (),
            classes=self.classes,
            tags=self.tags,
            period=parse_period(self.date) if self.date else None,
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """Of `SearchIndex.search` and `SearchIndex.scores`."""
        return {
            "text": self.text,
            "like": list(self.like),
            "unlike": list(self.unlike),
            "filters": self.filters,
        }
