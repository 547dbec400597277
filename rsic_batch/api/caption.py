"""Caption scenes into a layer, in this process or on Ray."""

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from pyproj import CRS

from rsic_batch.choices import Decoder, Precision
from rsic_batch.cluster.jobs import in_ray_job, refuse_relative_output
from rsic_batch.errors import InputError, RsicError
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.changes import existing_manifest, refuse_changes
from rsic_batch.layer.failures import describe_failures
from rsic_batch.layer.imagery import scene_of
from rsic_batch.layer.manifest import MANIFEST, Manifest
from rsic_batch.layer.reader import open_layer, refuse_inside_a_layer
from rsic_batch.layer.writer import Revision
from rsic_batch.pipeline.fill import Progress, Summary, fill_layer
from rsic_batch.pipeline.local import run_in_process
from rsic_batch.pipeline.options import Options, model_record, scene_options, unheeded
from rsic_batch.pipeline.plan import Plan, make_plan
from rsic_batch.pipeline.runner import EngineLoader, Run, Runner, load_engine
from rsic_batch.pipeline.verify import EmbeddingCheck
from rsic_batch.scenes import TileSettings, has_same_area, hrefs
from rsic_batch.scenes.features import Shapes
from rsic_batch.storage import Location, locate, storage_errors

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

PathLike = str | os.PathLike[str]
Scenes = PathLike | Sequence[PathLike]
_OTHER_GIS_FILES = (".shp", ".kml", ".kmz", ".fgb", ".json", ".xlsx")


def caption(
    scenes: Scenes,
    output: str | Path,
    *,
    model: str | Path | None = None,
    gsd: float | None = None,
    overlap: float = 0.0,
    bands: str | Sequence[int] | None = None,
    crs: str | int | CRS | None = None,
    aoi: Shapes | None = None,
    acquired: str | date | None = None,
    decoder: Decoder = "fusion",
    precision: Precision = "auto",
    ray: str | None = None,
    shards: int | None = None,
    overwrite: bool = False,
    allow_coarse: bool = False,
    dry_run: bool = False,
) -> "GeoDataFrame":
    """Caption scenes into the layer `output`, or resume it, and return the whole layer.

    If some work fails, the rest is kept and `RsicError` is raised.

    Args:
        scenes: Rasters, folders, zips, globs, URLs, STAC items, catalogues or searches, or lists.
        output: A folder or bucket prefix, or a file to export to, with its layer beside it.
        model: A model's folder; the starter if None.
        gsd: Metres per model pixel; the model's, or a coarser scene's, if None.
        overlap: The fraction of a tile that it shares with the next, from 0 to 0.9.
        bands: Red, green and blue, counted from 1, or one band for grey.
        crs: For scenes that have none.
        aoi: A vector file, a GeoDataFrame, or shapes in degrees. Only tiles that touch it are done.
        acquired: A date, or a period such as "2020-04/2020-06", to choose STAC items by.
            A day or a time also dates the scenes that carry none.
        decoder: How a caption is chosen.
        precision: "auto" uses bfloat16 where it is fast.
        ray: "local", or a cluster's address.
        shards: The parts to split the gallery's index into.
        overwrite: Start the layer afresh, and replace an edited `output` file.
        allow_coarse: Take scenes that are coarser than the model knows.
        dry_run: Write nothing, and return a row for each scene.
    """
    given = locals()
    job = prepare(scenes, output, Options(**{f.name: given[f.name] for f in fields(Options)}))
    for note in job.notes:
        warnings.warn(note, stacklevel=2)
    if dry_run:
        return _scene_frame(job.plan)
    summary = job.start()
    if summary.failures:
        raise RsicError(
            f"{describe_failures(summary.failures)}\nThe rest is in {job.run.layer}.",
        )
    if summary.export_gaps.incomplete:
        raise RsicError(f"Wrote {job.export_to}. {summary.export_gaps.note}")
    return open_layer(job.run.layer).read()


@dataclass(frozen=True)
class CaptionJob:
    """Checked and planned, but not started."""

    options: Options
    run: Run
    plan: Plan
    revision: Revision
    export_to: Location | None
    notes: list[str]  # For the user: options that some scenes do not follow.

    def start(self, progress: Progress = lambda done, total: None) -> Summary:
        if self.plan.problems and not self.plan.scenes:
            raise InputError(describe_failures(self.plan.problems))
        with self._runner() as runner:
            summary = fill_layer(self.run, self.plan, self.revision, runner, progress)
        if not self.export_to:
            return summary
        from rsic_batch.layer.export import write_layer_file

        layer = open_layer(self.run.layer)
        _, gaps = write_layer_file(layer, self.export_to, overwrite=self.options.overwrite)
        return replace(summary, export_gaps=gaps)

    def _runner(self) -> AbstractContextManager[Runner]:
        if not (self.options.ray or in_ray_job()):
            return nullcontext(run_in_process)
        from rsic_batch.cluster.caption import ray_runner

        files = [hrefs.split(h).file for scene in self.plan.scenes for h in scene.source.hrefs]
        return ray_runner(self.options.ray, files, self.run.layer)


def prepare(
    scenes: Scenes, output: str | Path, options: Options, load_engine: EngineLoader = load_engine
) -> CaptionJob:
    """Every refusal that needs no cluster happens here, the quick ones first."""
    refuse_relative_output(output)
    arguments = [scenes] if isinstance(scenes, str | os.PathLike) else list(scenes)
    layer, export_to = _targets(output, [*arguments, options.aoi], options.overwrite)
    model = open_model(options.model)
    tiling, acquired = options.tiling(model), options.acquired_at()
    asked = Manifest(model=model_record(model), settings=options.settings(tiling))
    with storage_errors("read", layer):
        old = existing_manifest(layer)
    if not old:
        refuse_inside_a_layer(layer)
    kept = asked if options.overwrite else old or asked
    free = ["aoi"] if _is_same_area(kept, asked, tiling) else []
    refuse_changes(layer, kept, asked, [*free, "bands", "crs"])
    run = Run(layer, model, asked.settings, options.shards, load_engine)
    period = None if options.acquired is None else str(options.acquired)
    plan = make_plan(arguments, tiling, layer, kept.scenes, period, EmbeddingCheck(run))
    refuse_changes(layer, kept, asked, free + scene_options(plan, tiling, kept.settings))

    position = {record.id: number for number, record in enumerate(kept.scenes)}
    records = sorted(plan.others + plan.records, key=lambda r: position.get(r.id, len(position)))
    owner = export_to.name if export_to else old and old.output
    manifest = kept.model_copy(update={"scenes": records, "output": owner})
    revision = Revision(old, manifest, plan.replaced, options.overwrite, model.text_map())
    return CaptionJob(options, run, plan, revision, export_to, unheeded(plan, tiling, acquired))


def _is_same_area(kept: Manifest, asked: Manifest, tiling: TileSettings) -> bool:
    """An area's digest changes with its file's format and with PROJ, so the tiles decide."""
    if not (kept.settings.aoi and tiling.aoi) or kept.settings.aoi == asked.settings.aoi:
        return False
    return all(has_same_area(scene_of(record), tiling.aoi) for record in kept.scenes)


def _targets(
    output: str | Path, inputs: Sequence[object], overwrite: bool
) -> tuple[Location, Location | None]:
    """The layer's folder, and the file to export if `output` names one."""
    target = locate(output)
    if target.suffix:  # Only then is it worth loading the exporters.
        from rsic_batch.layer.export import FILE_TYPES, check_target

        if target.suffix in FILE_TYPES:
            with storage_errors("write to", target):
                layer = _layer_of(target, FILE_TYPES)
            return layer, check_target(target, inputs, overwrite, layer)
        if target.suffix in _OTHER_GIS_FILES:
            raise InputError(
                f"{target}: a {target.suffix} file cannot be written. "
                f"Name a folder, or a file that ends in {', '.join(FILE_TYPES)}."
            )
    return target, None


def _layer_of(file: Location, file_types: Sequence[str]) -> Location:
    """town.layer for town.gpkg, or town.gpkg.layer if town.csv or another has taken that."""
    stem = file.url[: -len(file.suffix)]
    short, long = locate(f"{stem}.layer"), locate(f"{file}.layer")
    if (long / MANIFEST).is_file():
        return long
    if not (short / MANIFEST).is_file():
        return short
    if owner := Manifest.read(short).output:
        return short if owner.lower().endswith(file.suffix) else long
    is_taken = not file.exists() and any(locate(stem + each).exists() for each in file_types)
    return long if is_taken else short


def _scene_frame(plan: Plan) -> "GeoDataFrame":
    from geopandas import GeoDataFrame

    footprints = [scene.footprint() for scene in plan.scenes] + [None] * len(plan.problems)
    return GeoDataFrame(plan.rows(), geometry=footprints, crs="OGC:CRS84")
