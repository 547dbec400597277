"""Which scenes are the same scene, so that a layer holds each once however it is reached."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import shapely

from rsic_batch.errors import InputError
from rsic_batch.layer.imagery import could_be, is_in_place_of, relative_path, scene_of
from rsic_batch.layer.manifest import Content, SceneRecord
from rsic_batch.scenes import Scene, Source, hrefs
from rsic_batch.scenes.products import acquisition_of, product_of
from rsic_batch.scenes.source import member_digest
from rsic_batch.storage import Location

# Whether a scene's pixels are those that its stored rows were made from.
PixelCheck = Callable[[Scene], bool]
_COVERED = 0.99  # A mosaic's grid may shave a pixel off a member.


class Known:
    """The scenes that a layer has already."""

    def __init__(
        self, records: Sequence[SceneRecord], layer: Location, same_pixels: PixelCheck
    ) -> None:
        self.records = {record.id: _with_content(record) for record in records}
        self._layer, self._same_pixels = layer, same_pixels
        self._index: defaultdict[object, list[SceneRecord]] = defaultdict(list)
        for record in self.records.values():
            if not record.reading:
                continue
            name, transform = (
                posixpath.basename(record.source),
                record.reading.georeference.transform,
            )
            keys: list[object] = [("name", record.source), ("place", record.relative)]
            if content := record.content:
                keys += [content.files, (content.files, transform)]
            if not (content and (record.relative or hrefs.is_remote(record.source))):
                keys.append(("file", name))
            if not content:
                keys += [record.stamp, ("file", name, transform)]
            if len(record.reading.bands) == 1:
                keys.append(("grey", acquisition_of(record.source) or record.source))
            for key in keys:
                self._index[key].append(record)

    def unchanged(self, source: Source) -> SceneRecord | None:
        """By name, size and time alone. Nothing is opened."""
        named = self._find("name", source.name)
        return next((r for r in named if r.content and r.stamp == source.stamp), None)

    def same_scene(self, source: Source, planned: Scene | None) -> SceneRecord | None:
        """By content and header, at any path. `planned` only narrows the search."""
        files, name = source.content.files, posixpath.basename(source.name)
        alike = self._index.get((files, planned.georeference.transform) if planned else files, [])
        # Of a scene from format 1, only the header and the name or the stamp can tell.
        namesakes = self._find("file", name, *[planned.georeference.transform] if planned else [])
        without_content = [*namesakes, *self._index.get(source.stamp, [])]
        candidates = [
            *self._find("name", source.name),
            *sorted(alike, key=lambda record: not record.source.endswith(f"/{name}")),
            *(record for record in without_content if not record.content),
        ]
        return next(
            (r for r in {r.id: r for r in candidates}.values() if self._is(r, source)), None
        )

    def replaced_by(self, source: Source) -> list[SceneRecord]:
        """Those whose place `source` has: their path, or the same path from a moved layer."""
        place = relative_path(source, self._layer)
        near = self._find("file", posixpath.basename(source.name))
        near = near + self._find("place", place) if place else near
        moved = [record for record in near if is_in_place_of(record, source, self._layer)]
        return self._find("name", source.name) or moved

    def grey_bands_of(self, scene: Scene) -> list[SceneRecord]:
        """Band files of this colour scene that were captioned each by itself."""
        if len(scene.bands) == 1:
            return []
        keys = {acquisition_of(scene.name) or href for href in scene.source.hrefs}
        greys = [record for key in keys for record in self._find("grey", key)]
        return [r for r in greys if _covers(scene.footprint(), scene_of(r).footprint())]

    def _find(self, *key: object) -> list[SceneRecord]:
        return self._index.get(key, [])

    def _is(self, record: SceneRecord, source: Source) -> bool:
        if record.source != source.name and _differ_in_date(scene_of(record), source):
            return False
        if not could_be(record, source):
            return False
        is_sure = record.content or source.stamp.startswith(record.stamp)
        return bool(is_sure) or self._same_pixels(scene_of(record, source))


class Holdings:
    """The files of pixels that some scenes are made of, and the ground that they show."""

    def __init__(self, records: Iterable[SceneRecord]) -> None:
        self._index: defaultdict[object, list[SceneRecord]] = defaultdict(list)
        self._outlines: dict[str, shapely.Geometry] = {}
        for record in records:
            self.add(record)

    def add(self, record: SceneRecord) -> None:
        if not (record.content and record.reading):
            return
        content, kind = record.content, "mosaic" if _is_mosaic(record.content) else "plain"
        keys: list[object] = [(kind, file) for file in set(content.files)]
        keys.append((content.files, record.reading.georeference.transform))
        if kind == "plain":
            keys.append((kind, member_digest(record.source)))
        if len(record.reading.bands) == 3 and (acquisition := acquisition_of(record.source)):
            keys.append(acquisition)
        for key in keys:
            self._index[key].append(record)

    def holder_of(self, scene: Scene, content: Content) -> SceneRecord | None:
        """A scene that shows all that this one does: its copy, or a mosaic or product it is in."""
        for twin in self._index.get((content.files, scene.georeference.transform), []):
            other = scene_of(twin)
            if (
                twin.content
                and twin.content.matches(content)
                and (other.nodata, other.bands) == (scene.nodata, scene.bands)
                and other.georeference.same_as(scene.georeference)
                and not _differ_in_date(other, scene.source)
            ):
                return twin
        holders = [*self._index.get(acquisition_of(scene.name), [])] * (len(scene.bands) == 3)
        for files in (content.files, [member_digest(href) for href in scene.source.hrefs]):
            for kind in ("mosaic", "plain") if _is_mosaic(content) else ("mosaic",):
                holders += [
                    record
                    for record in self._index.get((kind, files[0]), [])
                    if record.content and all(file in record.content.files for file in files)
                ]
        holders = [r for r in holders if not _differ_in_date(scene_of(r), scene.source)]
        outline = scene.footprint() if holders else None
        return next((r for r in holders if _covers(self._outline(r), outline)), None)

    def has_part_of(self, scene: Scene, content: Content) -> bool:
        """Whether a scene is held that this mosaic shows whole."""
        files, outline = set(content.files), scene.footprint()
        parts = {
            record.id: record
            for file in files
            for kind in ("mosaic", "plain")
            for record in self._index.get((kind, file), [])
        }
        return any(_covers(outline, self._outline(record)) for record in parts.values())

    def _outline(self, record: SceneRecord) -> shapely.Geometry:
        if record.id not in self._outlines:
            self._outlines[record.id] = scene_of(record).footprint()
        return self._outlines[record.id]


def _with_content(record: SceneRecord) -> SceneRecord:
    """Format 1 stored no content, but a file that has not been touched since still has it."""
    with suppress(InputError):
        source = None if record.content else scene_of(record).source
        if source and not source.is_remote and source.stamp.startswith(record.stamp):
            return record.model_copy(update={"content": Content(**source.content._asdict())})
    return record


def _is_mosaic(content: Content) -> bool:
    return bool(content.layout) or len(content.files) > 1


def _differ_in_date(held: Scene, source: Source) -> bool:
    """By their catalogues or names. Blank sea may look the same on two days."""
    date = source.acquired or product_of(source.name).acquired
    is_own = held.acquired and "acquired" not in held.needs
    return bool(date and is_own and held.acquired and held.acquired.date() != date.date())


def _covers(outer: shapely.Geometry, inner: shapely.Geometry) -> bool:
    return bool(outer.intersects(inner) and (outer & inner).area >= _COVERED * inner.area)
