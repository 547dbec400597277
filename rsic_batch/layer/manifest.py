"""What a layer was made from. Search and the viewer read this, so they need no model."""

import json
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from rsic_batch.choices import Decoder, Precision
from rsic_batch.errors import InputError
from rsic_batch.layer import MANIFEST
from rsic_batch.layer.parts import part_name
from rsic_batch.layer.upgrade import upgrade_manifest
from rsic_batch.models.spec import Tag
from rsic_batch.storage import Location

FORMAT_VERSION = 2


class ModelRecord(BaseModel, frozen=True):
    name: str
    fingerprint: str
    classes: list[str] = []
    lexicon: list[Tag] = Field(default=[], description="The words that name each tag")
    words: list[str] = Field(
        default=[], description="Every word that the model can put in a caption"
    )
    text_map: str | None = Field(
        default=None, description="The SHA-256 of `_text.safetensors`, if the model has one"
    )

    @property
    def tags(self) -> list[str]:
        return [tag.name for tag in self.lexicon]


class Settings(BaseModel, frozen=True):
    """The options that change rows, named as on the command line, as the layer began with them.

    Later scenes share them, except for a `bands` or `crs` that their own files make necessary.
    """

    gsd: float | None = None
    overlap: float = 0.0
    bands: tuple[int, ...] | None = None
    crs: str | None = None
    aoi: str | None = Field(default=None, description="A digest of the area of interest's geometry")
    decoder: Decoder = "fusion"
    precision: Precision = "auto"


class Content(BaseModel, frozen=True):
    """Digests of samples of a scene's files, by which it is known at any path and time."""

    files: tuple[str, ...] = Field(description="Of a few blocks of each file of pixels")
    layout: str = Field(description="Of how a VRT arranges them; empty for any other scene")
    detail: str = Field(description="Of many more blocks; empty for remote files")

    def matches(self, other: "Content") -> bool:
        same_detail = len({self.detail, other.detail} - {""}) < 2
        return same_detail and (self.files, self.layout) == (other.files, other.layout)


class GeoreferenceRecord(BaseModel, frozen=True):
    """A CRS, and one of three ways to get from pixels to it."""

    crs: str
    transform: tuple[float, ...] | None = Field(default=None, description="Affine: a to f")
    gcps: tuple[tuple[float, float, float, float], ...] = Field(
        default=(), description="Control points: row, column, x, y"
    )
    rpcs: tuple[tuple[str, str], ...] = Field(default=(), description="GDAL's RPC metadata")


class AxisRecord(BaseModel, frozen=True):
    """Tiles of `span` source pixels, every `stride` pixels, along `length` pixels."""

    length: int
    span: int
    stride: int
    inward: bool = Field(description="A last tile that would be short overlaps the one before")


class GridRecord(BaseModel, frozen=True):
    x: AxisRecord
    y: AxisRecord
    unit_cols: int = Field(description="Tiles across a work unit")
    unit_rows: int = Field(description="Tiles down a work unit")


class Reading(BaseModel, frozen=True):
    """How a scene's tiles are cut and placed."""

    georeference: GeoreferenceRecord
    grid: GridRecord
    aoi: str | None = Field(description="The area of interest: hex WKB, in columns and rows")
    bands: tuple[int, ...] = Field(description="As in the `bands` column")
    indexes: tuple[int, ...] = Field(description="The same bands, counted through `files`")
    nodata: str | None = Field(description="Their nodata value as text, if it is known")
    needs: tuple[Literal["acquired", "bands", "crs"], ...] = Field(
        description="The options that gave what its file lacks"
    )
    padding: Literal["mirror", "black"] = Field(description="What fills the rest of a short tile")
    flip_rows: bool
    flip_cols: bool
    tile_size: int = Field(description="Model pixels along a tile")
    pixel_m: float = Field(description="The longer side of a source pixel, at the centre")
    gsd_m: float = Field(description="Metres per model pixel, at the centre")
    too_coarse: bool
    planned: int = Field(description="Tiles")
    area_km2: float


class SceneRecord(BaseModel, frozen=True):
    id: str = Field(pattern=r"^[\w.-]+$", description="Begins the names of its tiles and parts")
    source: str = Field(description="Where it was last seen, as in the `scene` column")
    files: tuple[str, ...] = Field(default=(), description="Its files, unless `source` is the one")
    relative: str | None = Field(default=None, description="The way to it from the layer")
    stamp: str = Field(default="", description="A digest of its files' sizes and times")
    content: Content | None = None
    acquired: datetime | None = None
    units: dict[int, int] = Field(description="The tiles planned in each work unit, by its number")
    reading: Reading | None = None
    stale_rows: bool = Field(
        default=False, description="Its parts are yet to be rewritten to agree with this record"
    )

    @property
    def tiles(self) -> int:
        return sum(self.units.values())

    def part_names(self) -> list[str]:
        return [part_name(self.id, unit) for unit in self.units]


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    model: ModelRecord
    settings: Settings = Settings()
    output: str | None = Field(default=None, description="The file that `caption -o` named")
    scenes: list[SceneRecord] = []

    def part_names(self) -> set[str]:
        """Of every planned unit."""
        return {name for scene in self.scenes for name in scene.part_names()}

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
            if fields["format_version"] not in range(1, FORMAT_VERSION + 1):
                raise InputError(
                    f"{layer} has layer format {fields['format_version']}, and this release "
                    f"reads formats up to {FORMAT_VERSION}. Upgrade rsic-batch."
                )
            return cls.model_validate(upgrade_manifest(fields))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file} is damaged. Restore it from a copy, or caption into a new folder."
            ) from error

    def write(self, layer: Location) -> None:
        (layer / MANIFEST).publish(self.model_dump_json().encode())
