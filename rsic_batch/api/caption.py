"""Caption scenes into a layer, in this process or on Ray."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rsic_batch.cluster.jobs import in_ray_job, refuse_relative_output
from rsic_batch.errors import InputError, RsicError
from rsic_batch.inference.folder import open_model
from rsic_batch.layer.changes import existing_manifest, refuse_changes
from rsic_batch.layer.failures import describe_failures
from rsic_batch.layer.manifest import Manifest
from rsic_batch.layer.reader import open_layer
from rsic_batch.pipeline.fill import Progress, Summary, fill_layer
from rsic_batch.pipeline.local import run_in_process
from rsic_batch.pipeline.options import Options, model_record
from rsic_batch.pipeline.plan import Plan, make_plan
from rsic_batch.pipeline.runner import EngineLoader, Run, Runner, load_engine
from rsic_batch.storage import Location, locate, storage_errors

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Scenes = str | Path | Sequence[str | Path]
_OTHER_GIS_FILES = (".shp", ".kml", ".kmz", ".fgb", ".json", ".xlsx")


def caption(
    scenes: Scenes, output: str | Path, *, dry_run: bool = False, **options: Any
) -> "GeoDataFrame":
    """Caption scenes into the layer `output`, or resume it, and return the whole layer.

    `options` are those of `rsic caption`: model, gsd, overlap, bands, crs, aoi, decoder,
    precision, ray, shards, overwrite and allow_coarse. With `dry_run`, nothing is written and the
    result has a row for each scene. If some work fails, the rest is kept and `RsicError` is raised.
    """
    job = prepare(scenes, output, Options(**options))
    if dry_run:
        return _scene_frame(job.plan)
    summary = job.start()
    if summary.failures:
        raise RsicError(
            f"{describe_failures(summary.failures)}\nThe rest is in {job.run.layer}.",
        )
    return open_layer(job.run.layer).read()


@dataclass(frozen=True)
class Job:
    """Checked and planned, but not started."""

    options: Options
    run: Run
    plan: Plan
    manifest: Manifest
    export_to: Location | None

    def start(self, progress: Progress = lambda done, total: None) -> Summary:
        if not self.plan.scenes:
            raise InputError(describe_failures(self.plan.problems))
        with self._runner() as runner:
            overwrite = self.options.overwrite
            summary = fill_layer(self.run, self.plan, self.manifest, runner, overwrite, progress)
        if self.export_to:
            from rsic_batch.layer.export import export

            export(self.run.layer, self.export_to)
        return summary

    def _runner(self) -> AbstractContextManager[Runner]:
        if not (self.options.ray or in_ray_job()):
            return nullcontext(run_in_process)
        from rsic_batch.cluster.caption import ray_runner

        inputs = [href for scene in self.plan.scenes for href in scene.source.hrefs]
        return ray_runner(self.options.ray, inputs, self.run.layer)


def prepare(
    scenes: Scenes, output: str | Path, options: Options, load_engine: EngineLoader = load_engine
) -> Job:
    """Every refusal that needs no cluster happens here, the quick ones first."""
    refuse_relative_output(output)
    layer, export_to = _targets(output)
    model = open_model(options.model)
    tiling = options.tiling(model)
    manifest = Manifest(model=model_record(model), settings=options.settings(tiling))
    with storage_errors("read", layer):
        old = existing_manifest(layer)
    kept = manifest if options.overwrite else old or manifest
    refuse_changes(layer, kept, manifest)
    arguments = [scenes] if isinstance(scenes, str | os.PathLike) else scenes
    plan = make_plan(arguments, tiling, kept.scenes)
    manifest = manifest.model_copy(update={"scenes": plan.records})
    refuse_changes(layer, kept, manifest)
    run = Run(layer, model, manifest.settings, options.shards, load_engine)
    return Job(options, run, plan, manifest, export_to)


def _targets(output: str | Path) -> tuple[Location, Location | None]:
    """The layer's folder, and the file to export if `output` names one."""
    target = locate(output)
    if target.suffix:  # Only then is it worth loading the exporters.
        from rsic_batch.layer.export import FILE_TYPES, check_target

        if target.suffix in FILE_TYPES:
            return locate(target.url[: -len(target.suffix)] + ".layer"), check_target(target)
        if target.suffix in _OTHER_GIS_FILES:
            raise InputError(
                f"{target}: a {target.suffix} file cannot be written. "
                f"Name a folder, or a file that ends in {', '.join(FILE_TYPES)}."
            )
    return target, None


def _scene_frame(plan: Plan) -> "GeoDataFrame":
    from geopandas import GeoDataFrame

    footprints = [scene.footprint() for scene in plan.scenes] + [None] * len(plan.problems)
    return GeoDataFrame(plan.rows(), geometry=footprints, crs="OGC:CRS84")
