"""The user's corrections. They are kept in the user's data folder, and never in the layer."""

from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from pydantic import BaseModel, ValidationError

from rsic_batch.datasets.rows import tags_of
from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.imagery import scene_id_of
from rsic_batch.scenes.source import digest
from rsic_batch.storage import locate, storage_errors
from rsic_batch.viewer.snapshot import Snapshot

_PLACE = ("tile_id", "scene", "col_off", "row_off", "width", "height", "bands")


class Correction(BaseModel, frozen=True, str_strip_whitespace=True):
    """All that a tile should say, whether or not it differs. `tags` are joined by `;`."""

    tile_id: str
    caption: str
    scene_class: str
    tags: str


class Corrections:
    """A file for each tile, so that two pages or two viewers cannot undo each other's work.

    Each scene's folder is named for its content and for how it was captioned. So corrections
    follow a layer that moves, and do not pass to other pixels or to another model's captions.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._root = user_data_path("rsic-batch") / "corrections"
        manifest = snapshot.layer.manifest
        run = manifest.model.fingerprint, manifest.settings.model_dump_json()
        self._folders = {
            scene.id: self._root / digest(*run, scene.id, *getattr(scene.content, "files", ()))
            for scene in manifest.scenes
        }

    def save(self, content: bytes) -> None:
        """`content` is a `Correction` in JSON. Its tags may be parted by commas too."""
        correction = _parse(content, "The correction")
        if not correction.caption:
            raise InputError("The caption is empty. Write what the tile shows.")
        correction = correction.model_copy(update={"tags": ";".join(tags_of(correction.tags))})
        with storage_errors("save the correction in", self._root, RsicError):
            locate(self._file(correction.tile_id)).publish(correction.model_dump_json().encode())

    def delete(self, tile_id: str) -> None:
        with storage_errors("delete the correction in", self._root, RsicError):
            self._file(tile_id).unlink(missing_ok=True)

    def geojson(self) -> dict[str, Any]:
        """As `rsic gallery add` takes them."""
        features = []
        with storage_errors("read the corrections in", self._root, RsicError):
            files = [file for each in self._folders.values() for file in each.glob("*.json")]
            corrections = [_parse(file.read_bytes(), str(file)) for file in sorted(files)]
        for correction in corrections:
            try:
                tile = self._snapshot.tile(correction.tile_id)
            except InputError:  # Its part is lost, or yet to be written again.
                continue
            fields = {name: tile[name] for name in _PLACE} | dict(correction, checked=True)
            features.append({"type": "Feature", "geometry": tile["geometry"], "properties": fields})
        provenance = self._snapshot.layer.provenance
        return {"type": "FeatureCollection", **provenance, "features": features}

    def _file(self, tile_id: str) -> Path:
        self._snapshot.index.row_of(tile_id)  # Refuses a tile that the layer lacks.
        return self._folders[scene_id_of(tile_id)] / f"{digest(tile_id)}.json"


def _parse(content: bytes, name: str) -> Correction:
    try:
        return Correction.model_validate_json(content)
    except ValidationError as error:
        fields = ", ".join(Correction.model_fields)
        raise InputError(f"{name} is damaged: it must be JSON with the texts {fields}.") from error
