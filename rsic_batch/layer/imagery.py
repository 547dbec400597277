"""From a layer's records and rows to the scenes that they were cut from, wherever those are now."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely

from rsic_batch.errors import InputError
from rsic_batch.layer.manifest import MANIFEST, Content, Manifest, Reading, SceneRecord, Settings
from rsic_batch.scenes import Scene, Source, has_header_of, hrefs, open_scene, parse_bands
from rsic_batch.storage import Location, is_url, moved_paths

_ANY_CRS = "EPSG:3857"  # To cut a window north up, any CRS will do for a scene that has none.


def record_of(scene: Scene, layer: Location, units: dict[int, int] | None = None) -> SceneRecord:
    """What the manifest of `layer` keeps of a scene. `units` saves counting them again."""
    source = scene.source
    files = source.model_dump()["hrefs"]
    return SceneRecord(
        id=scene.id,
        source=source.name,
        files=() if files == (source.name,) else files,
        relative=relative_path(source, layer),
        stamp=source.stamp,
        content=Content(**source.content._asdict()),
        acquired=scene.acquired,
        units=units or {unit.number: unit.planned for unit in scene.units()},
        reading=Reading(**scene.model_dump(include=set(Reading.model_fields))),
    )


def scene_of(record: SceneRecord, source: Source | None = None) -> Scene:
    """The scene as it was planned, to be read from `source` or from where it was last seen."""
    if record.reading is None:
        raise InputError(f"The layer's manifest does not say how to read {record.source}.")
    source = source or Source(name=record.source, hrefs=record.files or (record.source,))
    reading = record.reading.model_dump()
    return Scene(id=record.id, source=source, acquired=record.acquired, **reading)


def scene_id_of(tile_id: str) -> str:
    return tile_id.rsplit("_", 2)[0]


def relative_path(source: Source, layer: Location) -> str | None:
    """The way from a layer to a scene's file, if both are on a disk or in one bucket."""
    file = hrefs.split(source.name).file
    if layer.is_local == is_url(file) or (is_url(file) and _bucket(file) != _bucket(layer.url)):
        return None
    return posixpath.relpath(f"/{file}", f"/{layer}")


def is_in_place_of(record: SceneRecord, source: Source, layer: Location) -> bool:
    """Whether `source` lies where the record's scene did, or would after a move with the layer."""
    if not record.relative:
        is_gone = not (is_url(record.source) or Path(record.source).exists())
        return is_gone and source.name in moved_paths(record.source, layer)
    is_same_part = hrefs.split(record.source).inner == hrefs.split(source.name).inner
    return is_same_part and record.relative == relative_path(source, layer)


def could_be(record: SceneRecord, source: Source) -> bool:
    """Whether `source` has the record's content and header. Format 1 kept only the header."""
    if record.content and not record.content.matches(Content(**source.content._asdict())):
        return False
    return has_header_of(scene_of(record, source))


def find_scene(record: SceneRecord, layer: Location) -> Scene:
    """The scene where it was last seen, or where it is if it has moved with the layer."""
    stored = scene_of(record)
    file = hrefs.split(stored.source.hrefs[0]).file
    if is_url(file):
        return stored
    named = hrefs.split(record.source).file
    beside = [hrefs.resolve(record.relative, f"{layer}/{MANIFEST}")] if record.relative else []
    for moved in [named, *beside, *_moves(named, layer)]:
        source = _shifted(stored.source, named, moved)
        with suppress(InputError):
            if source.stamp == record.stamp or could_be(record, source):
                return scene_of(record, source)
    fate = "has changed" if Path(file).exists() else "has been moved or deleted"
    raise InputError(
        f"{record.source} {fate} since it was captioned. Put it back, or run `rsic caption` on "
        f"its new place with -o {layer}."
    )


class SceneFinder:
    """Finds the scenes of rows that came from the layer `place`, or were saved in that folder."""

    def __init__(self, place: Location, settings: Settings) -> None:
        self._place, self._settings = place, settings
        self._found: dict[tuple[object, ...], Scene | InputError] = {}

    def scene_of(self, row: Mapping[str, Any], footprint: shapely.Geometry | None = None) -> Scene:
        """`footprint` is the row's, in degrees. It tells a moved scene from a namesake."""
        scene_id = scene_id_of(str(row.get("tile_id")))
        # A GIS may have read "4,3,2" as text, and "1" as a number.
        bands = str(row.get("bands") or "").removesuffix(".0")
        key = row["scene"], bands, scene_id in self._records and scene_id
        if key not in self._found:
            try:
                if scene_id in self._records:
                    self._found[key] = find_scene(*self._records[scene_id])
                else:
                    self._found[key] = self._by_name(row["scene"], bands, footprint)
            except InputError as error:
                self._found[key] = error
        if isinstance(found := self._found[key], InputError):
            raise found
        return found

    @cached_property
    def _records(self) -> dict[str, tuple[SceneRecord, Location]]:
        """Of this layer, or of the layers in this folder: an export lies beside its own."""
        layers = [self._place]
        with suppress(OSError):
            if not (self._place / MANIFEST).is_file():
                layers = [self._place / e.base_name for e in self._place.entries() if not e.is_file]
        records: dict[str, tuple[SceneRecord, Location]] = {}
        for layer in layers:
            with suppress(InputError, OSError):
                records |= {r.id: (r, layer) for r in Manifest.read(layer).scenes if r.reading}
        return records

    def _by_name(self, name: str, bands: str, footprint: shapely.Geometry | None) -> Scene:
        chosen = parse_bands(bands) if bands else self._settings.bands
        crs = self._settings.crs or _ANY_CRS
        prefix, file, inner = hrefs.split(name)
        for moved in () if is_url(file) else _moves(file, self._place):
            with suppress(InputError):
                scene = open_scene(prefix + moved + inner, chosen, crs)
                if footprint is None or scene.needs_crs or scene.footprint().intersects(footprint):
                    return scene
        return open_scene(name, chosen, crs)


def _moves(file: str, near: Location) -> Iterator[str]:
    """A STAC item's name is its document's, then # and its id."""
    for path in moved_paths(file, near):
        if Path(path).exists() or Path(path.partition("#")[0]).is_file():
            yield path


def _shifted(source: Source, old: str, new: str) -> Source:
    """`source` with the folders that differ between two paths to one of its files exchanged."""
    shared = len(posixpath.commonprefix([old.split("/")[::-1], new.split("/")[::-1]]))
    before, after = ("/".join(path.split("/")[: -shared or None]) + "/" for path in (old, new))
    name, *files = (href.replace(before, after, 1) for href in (source.name, *source.hrefs))
    return Source(name=name, hrefs=tuple(files))


def _bucket(url: str) -> Sequence[str]:
    return url.split("/")[:3]
