"""What a layer's rows lack, so that nothing made from them passes for whole."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from rsic_batch.layer.failures import read_failures
from rsic_batch.layer.ledger import audit
from rsic_batch.layer.parts import Part, part_name
from rsic_batch.layer.reader import Layer
from rsic_batch.layer.stream import read_each
from rsic_batch.storage import storage_errors

_MOST_NAMES = 3


@dataclass(frozen=True)
class Gaps:
    """Tile counts by the name of their part. A scene that could not be planned has no count."""

    lost: dict[str, int] = field(default_factory=dict)  # Once written; now gone or unreadable.
    failed: dict[str, int] = field(default_factory=dict)
    pending: dict[str, int] = field(default_factory=dict)
    failed_scenes: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)  # Files that are no part of the layer.

    @property
    def incomplete(self) -> bool:
        return any((self.lost, self.failed, self.pending, self.failed_scenes))

    @property
    def note(self) -> str | None:
        """For the user; None if there is nothing to say."""
        causes = [
            f"{sum(parts.values()):,} tiles {cause}"
            for parts, cause in (
                (self.pending, "are not captioned yet"),
                (self.failed, "failed"),
                (self.lost, f"are in missing or damaged parts ({_some(self.lost)})"),
            )
            if parts
        ]
        if self.failed_scenes:
            causes.append(f"{_some(self.failed_scenes)} could not be read")
        lines = []
        if causes:
            lines.append(
                f"The layer is incomplete: {'; '.join(causes)}. "
                "`rsic status` has the details, and `rsic caption` does them again."
            )
        if self.strays:
            lines.append(f"Left out, since the layer did not write them: {_some(self.strays)}.")
        return "\n".join(lines) or None

    def warn(self) -> None:
        """As a warning from the caller of the function that calls this."""
        if self.note:
            warnings.warn(self.note, stacklevel=3)


def read_sound[T](
    parts: Sequence[Part], read: Callable[[Part], T], unreadable: list[str]
) -> Iterator[tuple[Part, T]]:
    """Each part with `read` of it. The names of those that fail are added to `unreadable`."""

    def attempt(part: Part) -> T | None:
        try:
            return read(part)
        except (OSError, ValueError, EOFError):
            return None

    for part, result in zip(parts, read_each(parts, attempt), strict=True):
        if result is None:
            unreadable.append(part.name)
        else:
            yield part, result


def find_gaps(layer: Layer, unreadable: Collection[str] = ()) -> Gaps:
    """Compare the plan with `layer.parts`, less those that the caller could not read.

    Parts that are present are not opened, so this is quick even on a layer that was just copied.
    """
    planned: dict[str, int] = {}
    absent_scenes = []
    for scene in layer.manifest.scenes:
        names = {unit: part_name(scene.id, unit) for unit in scene.units}
        planned |= {names[unit]: tiles for unit, tiles in scene.units.items()}
        if units := {u: n for u, n in scene.units.items() if names[u] not in layer.files}:
            absent_scenes.append(scene.model_copy(update={"units": units}))
    with storage_errors("read", layer.location):
        # A unit that held no data has no file either, and only the audit can tell.
        found = audit(layer.location, layer.manifest.model_copy(update={"scenes": absent_scenes}))
        failures = read_failures(layer.location)
    empty = {name for name, receipt in found.finished.items() if not receipt.rows}
    lost = {*unreadable, *found.missing, *found.damaged} & planned.keys()
    undone = planned.keys() - layer.files.keys() - empty - lost
    failed = undone & {failure.part for failure in failures}
    return Gaps(
        lost={name: planned[name] for name in sorted(lost)},
        failed={name: planned[name] for name in failed},
        pending={name: planned[name] for name in undone - failed},
        failed_scenes=[failure.scene for failure in failures if not failure.part],
        strays=[f"{name}.parquet" for name in found.unexpected if name not in planned],
    )


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(list(names)[:_MOST_NAMES]) + more
