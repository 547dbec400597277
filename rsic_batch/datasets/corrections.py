"""Which rows of an export the user has corrected, by comparison with its layer."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rsic_batch.datasets.rows import tags_of, text_of
from rsic_batch.errors import InputError
from rsic_batch.layer.imagery import scene_id_of
from rsic_batch.layer.manifest import Settings
from rsic_batch.layer.reader import Layer, open_layer
from rsic_batch.layer.stream import read_each
from rsic_batch.retrieval.consensus import tidy
from rsic_batch.storage import Location

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_EDITABLE = ["caption", "scene_class", "tags"]
_YES = {"true", "t", "yes", "y", "x", "1", "1.0"}
_NO = {"false", "f", "no", "n", "0", "0.0", ""}
_MARK = "mark your rows as true in a column `checked`"


class Said(NamedTuple):
    """What a row says of its tile."""

    caption: str
    scene_class: str | None
    tags: frozenset[str]

    @classmethod
    def of(cls, caption: object, scene_class: object, tags: object) -> "Said":
        return cls(tidy(text_of(caption)), text_of(scene_class) or None, frozenset(tags_of(tags)))


class ChangedRows:
    """Chooses the rows of a map that differ from their layer's, or are marked as `checked`.

    `layer` names that layer, if it is neither where it was nor beside the map. A map that does
    not say which model wrote it is taken to be of the one with this `fingerprint`.
    """

    def __init__(self, fingerprint: str, layer: str | Path | None = None) -> None:
        self._fingerprint, self._given = fingerprint, open_layer(layer) if layer else None
        self.layer = self._given
        self.rows = 0
        """In the maps, chosen or not."""
        self.said: dict[str, Said] = {}
        """By tile id: what the layer says of each chosen row."""
        self.checked: set[str] = set()

    def __call__(
        self, tiles: "GeoDataFrame", notes: Mapping[str, Any], file: Location
    ) -> "GeoDataFrame":
        self.rows += len(tiles)
        ids = _cells(tiles, "tile_id")
        checked = [_is_yes(cell, file, row) for row, cell in enumerate(_cells(tiles, "checked"))]
        self.checked |= {id for id, is_checked in zip(ids, checked, strict=True) if is_checked}
        self.layer = self._find(set(filter(None, ids)), notes, file) if file.is_file() else None
        if not self.layer:
            if any(checked):
                return tiles[checked]
            if "RSIC_MODEL" in notes and file.is_file():
                raise InputError(
                    f"Which rows of {file} were changed cannot be told: its layer, "
                    f"{notes.get('RSIC_LAYER')}, has been moved or captioned anew. "
                    f"Name the layer with --layer, or {_MARK}."
                )
            return tiles

        stored, chosen = _stored(self.layer, ids), []
        # A column that was deleted says nothing new.
        edits = {name: _cells(tiles, name) for name in _EDITABLE if name in tiles}
        for row, id in enumerate(ids):
            before = stored.get(id)
            after = (before or {}) | {name: cells[row] for name, cells in edits.items()}
            if checked[row] or not before or _differ(before, after):
                chosen.append(row)
        if not chosen:
            raise InputError(
                f"No row of {file} differs from {self.layer.location}. Correct some tiles' "
                f"caption, scene_class or tags and save the file, or {_MARK}."
            )
        rows = [stored.get(ids[row], {}) for row in chosen]
        self.said |= {ids[at]: Said.of(**row) for at, row in zip(chosen, rows, strict=True) if row}
        lacking = {n: [row.get(n) for row in rows] for n in _EDITABLE if n not in edits}
        return tiles.iloc[chosen].assign(**lacking)

    def _find(self, ids: set[str], notes: Mapping[str, Any], file: Location) -> Layer | None:
        scenes = set(map(scene_id_of, map(str, ids)))
        model = notes.get("RSIC_MODEL") or (None if self._given else self._fingerprint)
        settings = notes.get("RSIC_SETTINGS")
        for layer in [self._given] if self._given else _layers_near(file, notes.get("RSIC_LAYER")):
            manifest = layer.manifest
            if (
                model in (None, manifest.model.fingerprint)
                and (not settings or Settings.model_validate_json(settings) == manifest.settings)
                and scenes <= {scene.id for scene in manifest.scenes}
            ):
                return layer
        if self._given:
            raise InputError(
                f"{file} is no export of {self._given.location}: their scenes, model or settings "
                f"differ. Name its own layer, or leave --layer out and {_MARK}."
            )
        return None


def _layers_near(file: Location, noted: str | None) -> Iterator[Layer]:
    places: list[str | Location] = [noted] if noted else []
    with suppress(OSError):
        places += sorted(
            str(file.parent / e.base_name) for e in file.parent.entries() if not e.is_file
        )
    for place in places:
        with suppress(InputError):
            yield open_layer(place)


def _stored(layer: Layer, ids: list[Any]) -> dict[str, dict[str, Any]]:
    """The editable cells of these tiles, from the parts of their scenes."""
    wanted = pa.array([str(id) for id in ids if id], pa.string())
    scenes = {f"part-{scene_id_of(id)}" for id in wanted.to_pylist()}
    parts = [part for part in layer.parts if part.name.rpartition("-")[0] in scenes]
    if not parts:
        return {}
    rows = pa.concat_tables(read_each(parts, lambda part: part.read(["tile_id", *_EDITABLE])))
    return {r.pop("tile_id"): r for r in rows.filter(pc.field("tile_id").isin(wanted)).to_pylist()}


def _differ(before: dict[str, Any], after: dict[str, Any]) -> bool:
    return before != after and Said.of(**before) != Said.of(**after)


def _cells(tiles: "GeoDataFrame", name: str) -> list[Any]:
    """None for each null, and throughout where there is no such column."""
    if name not in tiles:
        return [None] * len(tiles)
    return list(tiles[name].astype(object).where(tiles[name].notna(), None))


def _is_yes(cell: object, file: Location, row: int) -> bool:
    if (text := text_of(cell).lower()) not in _YES | _NO:
        raise InputError(f"{file.name}, row {row + 1}: checked is {cell!r}. Give true or false.")
    return text in _YES
