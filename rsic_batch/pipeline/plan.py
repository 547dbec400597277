"""From the scenes that a user names to the work that a layer needs. No pixel is read."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rsic_batch.errors import RsicError
from rsic_batch.layer.failures import Failure
from rsic_batch.layer.manifest import SceneRecord
from rsic_batch.layer.parts import part_name
from rsic_batch.scenes import (
    Scene,
    Source,
    TileSettings,
    Unit,
    check_run_size,
    find_sources,
    plan_scene,
)
from rsic_batch.storage import is_url, mapper


class Work(NamedTuple):
    """All that a worker needs to make one part."""

    scene: Scene
    unit: Unit

    @property
    def name(self) -> str:
        return part_name(self.scene.id, self.unit.number)


@dataclass(frozen=True)
class Plan:
    scenes: list[Scene]
    records: list[SceneRecord]  # One for each scene.
    problems: list[Failure]  # Sources that could not be planned.

    def rows(self) -> list[dict[str, Any]]:
        """What a dry run shows: the scenes, then the problems."""
        blank = {"scene": None, "tiles": 0, "gsd_m": None, "area_km2": 0.0, "problem": None}
        return [
            blank | {"scene": s.name, "tiles": s.planned, "gsd_m": s.gsd_m, "area_km2": s.area_km2}
            for s in self.scenes
        ] + [blank | {"scene": each.scene, "problem": each.cause} for each in self.problems]

    def tiles_left(self, finished: Container[str] = ()) -> int:
        return sum(record.units[number] for _, record, number in self._units_left(finished))

    def work_left(self, finished: Container[str] = ()) -> Iterator[Work]:
        return (Work(scene, scene.unit(number)) for scene, _, number in self._units_left(finished))

    def _units_left(self, finished: Container[str]) -> Iterator[tuple[Scene, SceneRecord, int]]:
        for scene, record in zip(self.scenes, self.records, strict=True):
            for number in record.units:
                if part_name(record.id, number) not in finished:
                    yield scene, record, number


def make_plan(
    arguments: Sequence[str | Path], settings: TileSettings, earlier: Sequence[SceneRecord] = ()
) -> Plan:
    """`earlier` are scenes planned with these settings. Those unchanged are not opened again."""
    known = {record.id: record for record in earlier if record.plan}

    def attempt(source: Source) -> tuple[Scene, SceneRecord] | Failure:
        try:
            record = known.get(source.id)
            if record and record.fingerprint == source.fingerprint:
                # The stored source has lost its signature, so today's takes its place.
                scene = Scene.model_validate(record.plan | {"source": source})
                if settings.allow_coarse or not scene.too_coarse:
                    return scene, record
            scene = plan_scene(source, settings)
        except RsicError as error:
            return Failure(scene=source.name, cause=str(error))
        return scene, _record(scene)

    sources = find_sources(arguments)
    plan, tiles = Plan([], [], []), 0
    with mapper(remote=any(is_url(source.hrefs[0]) for source in sources)) as each:
        for result in each(attempt, sources):
            if isinstance(result, Failure):
                plan.problems.append(result)
                continue
            scene, record = result
            check_run_size(tiles := tiles + scene.planned)
            plan.scenes.append(scene)
            plan.records.append(record)
    return plan


def _record(scene: Scene) -> SceneRecord:
    return SceneRecord(
        id=scene.id,
        source=scene.name,
        fingerprint=scene.fingerprint,
        acquired=scene.acquired,
        units={unit.number: unit.planned for unit in scene.units()},
        plan=scene.model_dump(mode="json"),
    )
