"""What a layer was made from. Search and the viewer read this, so they need no model."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from rsic_batch.choices import Decoder, Precision
from rsic_batch.errors import InputError
from rsic_batch.storage import Location

FORMAT_VERSION = 1
MANIFEST = "_manifest.json"


class ModelRecord(BaseModel, frozen=True):
    name: str
    fingerprint: str
    classes: list[str] = []
    tags: list[str] = []
    words: list[str] = Field(
        default=[], description="Every word that the model can put in a caption"
    )


class Settings(BaseModel, frozen=True):
    """The options that change rows, named as on the command line. A layer has one set."""

    gsd: float | None = None
    overlap: float = 0.0
    bands: tuple[int, ...] | None = None
    crs: str | None = None
    aoi: str | None = Field(default=None, description="A digest of the area of interest's geometry")
    decoder: Decoder = "fusion"
    precision: Precision = "auto"


class SceneRecord(BaseModel, frozen=True):
    id: str = Field(pattern=r"^[\w.-]+$")
    source: str = Field(description="As in the `scene` column")
    fingerprint: str = Field(default="", description="Changes when the file does")
    acquired: datetime | None = None
    units: dict[int, int] = Field(description="The tiles planned in each work unit, by its number")
    plan: dict[str, Any] = Field(
        default={}, description="How it is read: a `scenes.Scene`, as JSON"
    )

    @property
    def tiles(self) -> int:
        return sum(self.units.values())


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    model: ModelRecord
    settings: Settings = Settings()
    scenes: list[SceneRecord] = []

    @classmethod
    def read(cls, layer: Location) -> "Manifest":
        file = layer / MANIFEST
        if not file.is_file():
            raise InputError(
                f"{layer} is not a caption layer: it has no {MANIFEST}. "
                "Name a folder that `rsic caption -o` wrote."
            )
        try:
            fields = json.loads(file.read())
            if fields["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{layer} has layer format {fields['format_version']}, and this release "
                    f"reads format {FORMAT_VERSION}. Upgrade rsic-batch."
                )
            return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} is damaged. Restore it from a copy, or caption into a new folder."
            ) from error

    def write(self, layer: Location) -> None:
        (layer / MANIFEST).publish(self.model_dump_json().encode())
