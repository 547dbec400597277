"""What a run may add to a folder. A layer never mixes two models, settings or scene files."""

from collections.abc import Container, Sequence

from rsic_batch.errors import InputError
from rsic_batch.layer.lock import LOCK
from rsic_batch.layer.manifest import MANIFEST, Manifest, SceneRecord
from rsic_batch.layer.reader import part_files
from rsic_batch.storage import TEMPORARY_PREFIX, Location, storage_errors

_OVERWRITE = "Use --overwrite to start the layer afresh, or another -o"


def existing_manifest(folder: Location) -> Manifest | None:
    """None for a new or empty folder. Refuses one that holds anything but a layer."""
    if (folder / MANIFEST).is_file():
        return Manifest.read(folder)
    if folder.is_file() or any(
        entry.base_name != LOCK and not entry.base_name.startswith(TEMPORARY_PREFIX)
        for entry in folder.entries()
    ):
        raise InputError(
            f"{folder} already exists and is not a caption layer, so it is left as it is. "
            "Give -o a new or empty folder."
        )
    return None


def refuse_changes(layer: Location, old: Manifest, new: Manifest, free: Container[str]) -> None:
    """Raises if the model differs, or any setting whose name is not in `free`."""
    changes = []
    if old.model.fingerprint != new.model.fingerprint:
        was, now = (f"{m.name} ({m.fingerprint[:8]})" for m in (old.model, new.model))
        changes.append(f"the model {was}, not {now}")
    for (name, before), (_, after) in zip(old.settings, new.settings, strict=True):
        if before != after and name not in free:
            changes.append(f"--{name} {_shown(before)}, not {_shown(after)}")
    if changes:
        raise InputError(f"{layer} was made with {'; and with '.join(changes)}. {_OVERWRITE}.")


def refuse_changed_scenes(layer: Location, changed: Sequence[SceneRecord]) -> None:
    """A scene that has no rows yet, such as a truncated copy, may simply be replaced."""
    with storage_errors("read", layer):
        parts = part_files(layer) if changed else {}
    if changed := [scene for scene in changed if parts.keys() & scene.part_names()]:
        first, others = changed[0], f" (and {len(changed) - 1} more)" * (len(changed) > 1)
        raise InputError(
            f"{first.source}{others} has changed, in its content or its position, since it was "
            f"captioned into {layer}. To redo this scene alone, first take it out with "
            f"`rsic remove`, or delete part-{first.id}-* there. {_OVERWRITE}."
        )


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "unset" if value is None else str(value)
