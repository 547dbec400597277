"""From the scenes that a user names to the work that a layer needs. No pixel is decoded."""

import os
from collections import deque
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from rsic_batch.dates import parse_date, parse_period
from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.changes import refuse_changed_scenes
from rsic_batch.layer.failures import Failure
from rsic_batch.layer.imagery import find_scene, record_of, relative_path, scene_of
from rsic_batch.layer.manifest import SceneRecord
from rsic_batch.layer.parts import part_name
from rsic_batch.pipeline.identity import Holdings, Known, PixelCheck
from rsic_batch.scenes import (
    Query,
    Scene,
    Source,
    TileSettings,
    Unit,
    check_run_size,
    find_sources,
    format_bands,
    plan_scene,
    shared_areas,
)
from rsic_batch.scenes.products import product_of
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import digest
from rsic_batch.storage import Location, mapper


class Work(NamedTuple):
    """All that a worker needs to make one part."""

    scene: Scene
    unit: Unit

    @property
    def name(self) -> str:
        return part_name(self.scene.id, self.unit.number)


@dataclass
class Plan:
    scenes: list[Scene] = field(default_factory=list)  # Those named, each once.
    records: list[SceneRecord] = field(default_factory=list)  # One for each of them.
    new: set[str] = field(default_factory=set)  # The ids of those that the layer lacks.
    others: list[SceneRecord] = field(default_factory=list)  # In the layer, and not named.
    replaced: list[SceneRecord] = field(default_factory=list)  # Changed before they had any row.
    repeats: dict[str, str] = field(default_factory=dict)  # Names left out, and what holds each.
    problems: list[Failure] = field(default_factory=list)  # Sources that could not be planned.
    tried: set[str] = field(default_factory=set)  # Every name, whatever became of it.

    def rows(self) -> list[dict[str, Any]]:
        """What a dry run shows: the scenes, then the problems."""
        rows = [
            {
                "scene": scene.name,
                "tiles": scene.planned,
                "gsd_m": scene.gsd_m,
                "bands": format_bands(scene.bands),
                "acquired": scene.acquired,
                "area_km2": scene.area_km2,
                "shared_km2": shared,
                "problem": None,
            }
            for scene, shared in zip(self.scenes, self.shared_km2(), strict=True)
        ]
        unknown = dict.fromkeys(("gsd_m", "bands", "acquired"))
        blank = {"scene": None, "tiles": 0, **unknown, "area_km2": 0.0, "shared_km2": 0.0}
        return rows + [blank | {"scene": f.scene, "problem": f.cause} for f in self.problems]

    def shared_km2(self) -> list[float]:
        """Each scene's ground that the layer's other scenes, or earlier ones here, cover too."""
        others = [scene_of(record) for record in self.others if record.reading]
        return shared_areas([*others, *self.scenes])[len(others) :]

    def tiles_left(self, finished: Container[str] = ()) -> int:
        return sum(record.units[number] for _, record, number in self._units_left(finished))

    def work_left(self, finished: Container[str] = ()) -> Iterator[Work]:
        return (Work(scene, scene.unit(number)) for scene, _, number in self._units_left(finished))

    def _units_left(self, finished: Container[str]) -> Iterator[tuple[Scene, SceneRecord, int]]:
        for scene, record in zip(self.scenes, self.records, strict=True):
            for number in record.units:
                if part_name(record.id, number) not in finished:
                    yield scene, record, number


class _Found(NamedTuple):
    scene: Scene
    record: SceneRecord
    is_new: bool


def make_plan(
    arguments: Sequence[str | os.PathLike[str]],
    settings: TileSettings,
    layer: Location,
    earlier: Sequence[SceneRecord],
    acquired: str | None,
    same_pixels: PixelCheck,
) -> Plan:
    """`earlier` are the layer's scenes, which keep their ids and grids wherever they are now.

    `acquired` chooses among a catalogue's items. A day or a time also dates scenes that have none.
    """
    period = (None, None) if acquired is None else parse_period(acquired)
    date = None if acquired is None else parse_date(acquired)
    sources = find_sources(arguments, settings.bands, Query(settings.aoi, period))
    if acquired and not date and not any(source.is_chosen for source in sources):
        raise InputError(
            f"--acquired is {acquired}. A period chooses among the items of a STAC catalogue or "
            "search, and there are none. To date scenes, give a day such as 2020-04-15."
        )
    return _Planner(settings, layer, Known(earlier, layer, same_pixels), date).plan(sources)


class _Planner:
    def __init__(
        self, settings: TileSettings, layer: Location, known: Known, acquired: datetime | None
    ) -> None:
        self._settings, self._layer, self._known, self._acquired = settings, layer, known, acquired
        self._plan = Plan()
        self._taken: dict[str, _Found] = {}  # By id.
        self._tiles = 0

    def plan(self, sources: list[Source]) -> Plan:
        plan, known = self._plan, self._known
        new = self._take_known(self._examine(sources))
        displaced = [r for each in new for r in known.replaced_by(each.scene.source)]
        plan.replaced = list({r.id: r for r in displaced if r.id not in self._taken}.values())
        refuse_changed_scenes(self._layer, plan.replaced)
        for record in plan.replaced:
            del known.records[record.id]
        self._take_new(new)

        order = {source.name: number for number, source in enumerate(sources)}
        taken = sorted(self._taken.values(), key=lambda f: order.get(f.scene.name, len(order)))
        plan.scenes, plan.records = [f.scene for f in taken], [f.record for f in taken]
        plan.others = [record for record in known.records.values() if record.id not in self._taken]
        if plan.problems:  # A VRT may give its members the place or colours that they lack alone.
            members = {public_name(m) for scene in plan.scenes for m in scene.source.members}
            plan.problems = [each for each in plan.problems if each.scene not in members]
        return plan

    def _examine(self, sources: list[Source]) -> list[_Found]:
        def attempt(source: Source) -> _Found | Failure:
            if source.problem:
                return Failure(scene=source.name, cause=source.problem)
            try:
                return self._recognise(source)
            except RsicError as error:
                return Failure(scene=source.name, cause=str(error))

        with mapper(remote=any(source.is_remote for source in sources)) as each:
            results = list(each(attempt, sources))
        self._plan.tried |= {public_name(n) for s in sources for n in (s.name, *s.hrefs)}
        self._plan.problems += [result for result in results if isinstance(result, Failure)]
        return [result for result in results if isinstance(result, _Found)]

    def _recognise(self, source: Source) -> _Found:
        settings = self._settings
        record = unchanged = self._known.unchanged(source)
        if not record:
            try:
                planned = plan_scene(source, settings)
            except RsicError:  # It may need an option that it was first captioned with.
                if not (record := self._known.same_scene(source, None)):
                    raise
            else:
                if not (record := self._known.same_scene(source, planned)):
                    return self._new(planned)
        # Today's source takes the stored one's place, which has lost its signature.
        scene = scene_of(record, source)
        if scene.too_coarse and not settings.allow_coarse:
            plan_scene(source, settings)  # Raises, with the scene's pixel size.
        scene = self._dated(scene)
        is_stale = record.stale_rows or scene.name != record.source
        is_stale |= scene.acquired != record.acquired
        if is_stale or not unchanged or record.relative != relative_path(source, self._layer):
            record = record_of(scene, self._layer, record.units)
            record = record.model_copy(update={"stale_rows": is_stale})
        return _Found(scene, record, is_new=False)

    def _new(self, scene: Scene) -> _Found:
        if greys := self._known.grey_bands_of(scene):
            raise RsicError(
                f"{scene.name} is now read in colour, but {self._layer} holds its bands in grey. "
                f"Take them out with `rsic remove`: {' '.join(r.source for r in greys)}"
            )
        scene = self._dated(scene)
        return _Found(scene, record_of(scene, self._layer), is_new=True)

    def _dated(self, scene: Scene) -> Scene:
        date = scene.source.acquired or scene.acquired or product_of(scene.name).acquired
        if date or not self._acquired:
            return scene if date == scene.acquired else scene.model_copy(update={"acquired": date})
        needs = (*scene.needs, "acquired")
        return scene.model_copy(update={"acquired": self._acquired, "needs": needs})

    def _take_known(self, found: list[_Found]) -> list[_Found]:
        """Returns the rest. A scene that is still at its old path keeps that name."""
        known = [each for each in found if not each.is_new]
        for each in sorted(known, key=lambda f: f.scene.name != self._old_name(f)):
            if first := self._taken.get(each.scene.id):
                self._plan.repeats[each.scene.name] = first.scene.name
            else:
                self._take(each)
        return [each for each in found if each.is_new]

    def _take_new(self, new: list[_Found]) -> None:
        if not new:
            return
        records = self._known.records | {key: found.record for key, found in self._taken.items()}
        holdings, waiting = Holdings(records.values()), deque(sorted(new, key=_precedence))
        while waiting:
            scene, record, _ = waiting.popleft()
            assert record.content
            if holder := holdings.holder_of(scene, record.content):
                self._plan.repeats[scene.name] = holder.source
                self._resume(holder)
            elif scene.source.is_vrt and holdings.has_part_of(scene, record.content):
                # Some of its ground is held, so the members that are not stand in for it.
                self._plan.repeats[scene.name] = "its members"
                members = [m for m in scene.source.members if m not in self._plan.tried]
                waiting += self._take_known(self._examine(list(map(Source.of, members))))
            else:
                unique = scene.id
                while unique in records:  # The scene that first had this name has moved.
                    unique = digest(unique)
                scene = scene.model_copy(update={"id": unique})
                records[unique] = record = record.model_copy(update={"id": unique})
                holdings.add(record)
                self._plan.new.add(unique)
                self._take(_Found(scene, record, is_new=True))

    def _resume(self, holder: SceneRecord) -> None:
        """What was asked for is in this scene, so its unfinished units are wanted too."""
        if holder.id not in self._taken:
            with suppress(RsicError):
                self._take_known([self._recognise(find_scene(holder, self._layer).source)])

    def _take(self, found: _Found) -> None:
        self._tiles += found.scene.planned
        check_run_size(self._tiles)
        self._taken[found.scene.id] = found

    def _old_name(self, found: _Found) -> str:
        return self._known.records[found.scene.id].source


def _precedence(found: _Found) -> tuple[float, ...]:
    """Of two scenes that show the same pixels, the one that shows more comes first."""
    scene, content = found.scene, found.scene.source.content
    area = float(f"{scene.box[2:].prod() * scene.pixel_m**2:.2g}")
    return -len(content.files), -area, -len(scene.bands), not content.layout
