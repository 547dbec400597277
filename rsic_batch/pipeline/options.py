"""What a user may ask for, and what that means for the tiler and the manifest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import get_args

from pyproj import CRS

from rsic_batch.choices import Decoder, Precision
from rsic_batch.dates import parse_date
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import TEXT_MAP, ModelFolder
from rsic_batch.inference.info import COARSE_SPAN
from rsic_batch.layer.manifest import ModelRecord, Settings
from rsic_batch.pipeline.plan import Plan
from rsic_batch.scenes import Scene, TileSettings, parse_bands, parse_crs, read_aoi
from rsic_batch.scenes.features import Shapes
from rsic_batch.scenes.georeference import same_crs

MAX_SHARDS = 64


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `rsic caption`, under the same names."""

    model: str | Path | None = None
    gsd: float | None = None
    overlap: float = 0.0
    bands: str | Sequence[int] | None = None
    crs: str | int | CRS | None = None
    aoi: Shapes | None = None
    acquired: str | date | None = None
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
            crs=None if self.crs is None else parse_crs(self.crs),
            aoi=None if self.aoi is None else read_aoi(self.aoi),
            allow_coarse=self.allow_coarse,
            coarse_from_m=model.info.coarse_from_m,
            coarse_span=COARSE_SPAN,
        )

    def acquired_at(self) -> datetime | None:
        """`acquired` in UTC, unless it is a longer period than a day."""
        return None if self.acquired is None else parse_date(str(self.acquired))

    def settings(self, tiling: TileSettings) -> Settings:
        return Settings(**tiling.describe(), decoder=self.decoder, precision=self.precision)


def scene_options(plan: Plan, tiling: TileSettings, stored: Settings) -> list[str]:
    """Which of `bands` and `crs` may differ from the layer's: those that a scene asked for."""
    needed = {name for s in plan.scenes for name in s.needs if _follows(s, name, tiling)}
    if plan.problems and not plan.new:  # Nothing is added with them, and the problems say why.
        needed |= {"bands", "crs"}
    if tiling.crs is None:
        needed.add("crs")
    held = [r.reading for r in plan.others + plan.records if r.reading and r.id not in plan.new]
    if tiling.bands is None and all("bands" in r.needs for r in held if r.bands == stored.bands):
        needed.add("bands")
    return sorted(needed)


def unheeded(plan: Plan, tiling: TileSettings, acquired: datetime | None) -> list[str]:
    """A note for each option that scenes in the layer do not follow, since they have a value."""
    counts = Counter(
        name
        for scene in plan.scenes
        for name, differs in (
            ("bands", not _follows(scene, "bands", tiling) and tiling.bands),
            ("crs", scene.needs_crs and tiling.crs and not _follows(scene, "crs", tiling)),
            ("acquired", "acquired" in scene.needs and acquired not in (None, scene.acquired)),
        )
        if differs
    )
    return [
        f"--{name} is not applied to {count:,} scene(s) that the layer holds with another value. "
        "To change one, take it out with `rsic remove` first."
        for name, count in counts.items()
    ]


def _follows(scene: Scene, option: str, tiling: TileSettings) -> bool:
    if option == "crs":
        return tiling.crs is not None and same_crs(scene.georeference.crs, tiling.crs)
    return option == "bands" and scene.bands == tiling.bands


def model_record(model: ModelFolder) -> ModelRecord:
    info = model.info
    return ModelRecord(
        name=info.name,
        fingerprint=model.fingerprint,
        classes=info.scene_classes,
        lexicon=info.lexicon,
        words=info.words,
        text_map=info.checksums.get(TEXT_MAP),
    )
