"""What a user may ask for, and what that means for the tiler and the manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from rsic_batch.choices import Decoder, Precision
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.layer.manifest import ModelRecord, Settings
from rsic_batch.scenes import TileSettings, parse_bands, read_aoi

MAX_SHARDS = 64


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `rsic caption`, under the same names."""

    model: str | Path | None = None
    gsd: float | None = None
    overlap: float = 0.0
    bands: str | Sequence[int] | None = None
    crs: str | None = None
    aoi: str | Path | None = None
    decoder: Decoder = "fusion"
    precision: Precision = "auto"
    ray: str | None = None
    shards: int | None = None
    overwrite: bool = False
    allow_coarse: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("decoder", Decoder), ("precision", Precision)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"--{name} is {value}. Give {' or '.join(get_args(kind))}.")
        if self.shards is not None and not 1 <= self.shards <= MAX_SHARDS:
            raise InputError(f"--shards is {self.shards}. Give 1 to {MAX_SHARDS}.")

    def tiling(self, model: ModelFolder) -> TileSettings:
        bands = parse_bands(self.bands) if isinstance(self.bands, str) else self.bands
        return TileSettings(
            model.info.tile_size,
            model.info.gsd_m,
            model.info.max_gsd_m,
            gsd=self.gsd,
            overlap=self.overlap,
            bands=None if bands is None else tuple(bands),
            crs=self.crs,
            aoi=None if self.aoi is None else read_aoi(self.aoi),
            allow_coarse=self.allow_coarse,
        )

    def settings(self, tiling: TileSettings) -> Settings:
        return Settings(**tiling.describe(), decoder=self.decoder, precision=self.precision)


def model_record(model: ModelFolder) -> ModelRecord:
    info = model.info
    return ModelRecord(
        name=info.name, fingerprint=model.fingerprint, classes=info.classes, words=info.words
    )
