"""A model on disk or in a bucket. Opening one checks it, and needs no torch."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import TypeAdapter, ValidationError

from rsic_batch.errors import InputError
from rsic_batch.inference.formats import Description, fingerprint_of, upgraded
from rsic_batch.inference.info import FORMAT_VERSION, ModelInfo
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.storage import Location, locate

STARTER = Path(__file__).parent.parent / "starter"

INFO = "model.json"
ENCODER = "encoder.safetensors"
DECODER = "decoder.safetensors"
PROBE = "probe.safetensors"
GALLERY = "gallery.parquet"
TEXT_MAP = "text.safetensors"  # only where the recipe had `text`
CARD = "README.md"
CHECKED_FILES = (ENCODER, DECODER, PROBE, GALLERY)
FILES = (*CHECKED_FILES, CARD, INFO)
_JSON_OBJECT = TypeAdapter(Description)


@dataclass(frozen=True)
class ModelFolder:
    """A model that has been checked. `info` is in the present format, whatever is stored."""

    path: Path
    info: ModelInfo
    fingerprint: str  # what a layer knows its model by

    def gallery(self, vectors: bool = True) -> Gallery:
        return Gallery.read(self.path / GALLERY, vectors)

    def text_map(self) -> bytes | None:
        """For `TextMap.from_bytes`. None if the model's embeddings cannot be searched by text."""
        return (self.path / TEXT_MAP).read_bytes() if TEXT_MAP in self.info.checksums else None

    def card(self) -> str:
        return (self.path / CARD).read_text(encoding="utf-8") if (self.path / CARD).exists() else ""

    def publish(self, target: Location) -> None:
        # The description goes last, so a folder that has it is whole.
        for name in (*_checked_files(TEXT_MAP in self.info.checksums), CARD, INFO):
            (target / name).publish(self.path / name)


def seal(path: Path, info: ModelInfo) -> ModelFolder:
    """Make a model of the files in `path` by writing their description."""
    names = _checked_files((path / TEXT_MAP).exists())
    checksums = {name: checksum(path / name) for name in names}
    info = info.model_copy(update={"checksums": checksums})
    (path / INFO).write_text(info.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return _described(locate(path), path, (path / INFO).read_bytes())


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def open_model(location: str | Path | None = None) -> ModelFolder:
    """The model at a path or bucket URL, or the starter (None or "starter")."""
    place = locate(STARTER if location in (None, "starter") else str(location))
    try:
        if not (place / INFO).is_file():
            raise InputError(f"{place} is no model: it has no {INFO}. `rsic train` makes one.")
        path = Path(place.path) if place.is_local else _download(place)
        model = _described(place, path, (path / INFO).read_bytes())
        for name in _checked_files(TEXT_MAP in model.info.checksums):
            if not (path / name).is_file():
                raise _damaged(place, f"{name} is missing")
            if checksum(path / name) != model.info.checksums.get(name):
                raise _damaged(place, f"{name} does not match its checksum")
    except OSError as error:
        raise InputError(f"The model at {place} cannot be read: {error}") from error
    if Gallery.encoder_of(path / GALLERY) != model.info.checksums[ENCODER]:
        raise _damaged(place, "its gallery was made by another encoder")
    return model


def _checked_files(with_text_map: bool) -> tuple[str, ...]:
    return (*CHECKED_FILES, TEXT_MAP) if with_text_map else CHECKED_FILES


def _described(place: Location, path: Path, content: bytes) -> ModelFolder:
    try:
        stored = _JSON_OBJECT.validate_json(content)
        return ModelFolder(path, ModelInfo.model_validate(upgraded(stored)), fingerprint_of(stored))
    except ValidationError as error:
        problem = error.errors()[0]
        if any(each["loc"] == ("format_version",) for each in error.errors()):
            raise InputError(
                f"The model at {place} has format {stored.get('format_version')}, and "
                f"this release reads formats up to {FORMAT_VERSION}. Upgrade rsic-batch."
            ) from error
        where = ".".join(map(str, problem["loc"]))
        raise _damaged(place, f"{INFO} is not valid ({where} {problem['msg']})") from error


def _download(place: Location) -> Path:
    description = (place / INFO).read()
    path = user_cache_path("rsic-batch") / "models" / hashlib.sha256(description).hexdigest()[:16]
    checksums = _described(place, path, description).info.checksums
    for name in _checked_files(TEXT_MAP in checksums):
        if not ((path / name).exists() and checksum(path / name) == checksums.get(name)):
            locate(path / name).publish((place / name).read())
    if (place / CARD).is_file():
        locate(path / CARD).publish((place / CARD).read())
    locate(path / INFO).publish(description)
    return path


def _damaged(place: Location, cause: str) -> InputError:
    return InputError(f"The model at {place} is damaged: {cause}. Copy or train it again.")
