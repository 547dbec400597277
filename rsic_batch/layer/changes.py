"""What a run may add to a folder. A layer never mixes two models, settings or scene files."""

from rsic_batch.errors import InputError
from rsic_batch.layer.lock import LOCK
from rsic_batch.layer.manifest import MANIFEST, Manifest
from rsic_batch.layer.reader import part_files
from rsic_batch.storage import TEMPORARY_PREFIX, Location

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


def refuse_changes(layer: Location, old: Manifest, new: Manifest) -> None:
    if changes := _changed_options(old, new):
        raise InputError(f"{layer} was made with {'; and with '.join(changes)}. {_OVERWRITE}.")
    fingerprints = {scene.id: scene.fingerprint for scene in old.scenes}
    changed = [s for s in new.scenes if fingerprints.get(s.id, s.fingerprint) != s.fingerprint]
    if not changed:
        return
    # A scene that has no rows yet, such as a truncated copy, may simply be replaced.
    with_rows = {name.removeprefix("part-").rpartition("-")[0] for name in part_files(layer)}
    if changed := [scene for scene in changed if scene.id in with_rows]:
        others = f" (and {len(changed) - 1} more)" if len(changed) > 1 else ""
        raise InputError(
            f"{changed[0].source}{others} has changed since it was captioned into {layer}. "
            f"{_OVERWRITE}. To redo this scene alone, first delete part-{changed[0].id}-* there."
        )


def _changed_options(old: Manifest, new: Manifest) -> list[str]:
    changes = []
    if old.model.fingerprint != new.model.fingerprint:
        was, now = (f"{m.name} ({m.fingerprint[:8]})" for m in (old.model, new.model))
        changes.append(f"the model {was}, not {now}")
    for (name, before), (_, after) in zip(old.settings, new.settings, strict=True):
        if before != after:
            changes.append(f"--{name} {_shown(before)}, not {_shown(after)}")
    return changes


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "unset" if value is None else str(value)
