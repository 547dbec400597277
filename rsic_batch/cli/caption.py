"""`rsic caption`"""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table
from typer import Argument, Option

from rsic_batch.choices import Decoder, Precision
from rsic_batch.cli.output import JsonOption, ModelOption, err, out, print_json
from rsic_batch.cli.status import print_status

if TYPE_CHECKING:
    from rsic_batch.api.caption import Job

_SAMPLE_CAPTIONS = 5
_MOST_SCENES = 40
_INTERRUPTED = 130


def caption(
    scenes: Annotated[
        list[str], Argument(help="Rasters, folders, globs, URLs, STAC items or text lists of them.")
    ],
    output: Annotated[
        str,
        Option("--output", "-o", help="Layer folder, or a .gpkg, .geojson, .csv or .parquet file."),
    ],
    model: ModelOption = None,
    gsd: Annotated[
        float | None,
        Option(help="Metres per model pixel.", show_default="the model's, or a coarser scene's"),
    ] = None,
    overlap: Annotated[float, Option(help="Fraction of a tile shared with the next.")] = 0.0,
    bands: Annotated[str | None, Option(help="Red, green and blue bands, such as 3,2,1.")] = None,
    crs: Annotated[str | None, Option(help="For scenes that have none.")] = None,
    aoi: Annotated[str | None, Option(help="Vector file: caption only this area.")] = None,
    decoder: Annotated[Decoder, Option(help="How a caption is chosen.")] = "fusion",
    precision: Annotated[Precision, Option(help="auto uses bfloat16 where it is fast.")] = "auto",
    ray: Annotated[str | None, Option(help="Run on Ray: local, or a cluster's address.")] = None,
    shards: Annotated[int | None, Option(help="Split the gallery; on Ray, over actors.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and stop.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Start the layer afresh.")] = False,
    allow_coarse: Annotated[
        bool, Option("--allow-coarse", help="Take scenes coarser than the model knows.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Caption scenes into a GeoParquet layer. Run it again to resume, or to add scenes."""
    from rsic_batch.api.caption import prepare
    from rsic_batch.pipeline.options import Options

    options = Options(
        model=model,
        gsd=gsd,
        overlap=overlap,
        bands=bands,
        crs=crs,
        aoi=aoi,
        decoder=decoder,
        precision=precision,
        ray=ray,
        shards=shards,
        overwrite=overwrite,
        allow_coarse=allow_coarse,
    )
    with err.status("Planning"):
        job = prepare(scenes, output, options)
    raise typer.Exit(_show_plan(job, as_json) if dry_run else _run(job, as_json))


def _run(job: "Job", as_json: bool) -> int:
    from rsic_batch.cli.progress import tile_progress
    from rsic_batch.layer.reader import Layer

    try:
        with tile_progress() as progress:
            summary = job.start(progress)
    except KeyboardInterrupt:
        err.print("Stopped. What is finished is kept: run the same command again to resume.")
        return _INTERRUPTED
    captions = Layer(job.run.layer, job.manifest).common_captions(_SAMPLE_CAPTIONS)
    if as_json:
        this_run = {"newly_captioned": summary.captioned, "seconds": round(summary.seconds, 2)}
        extras = {"captions": captions, "exported": job.export_to}
        print_json(summary.status.model_dump(mode="json") | this_run | extras)
    else:
        print_status(summary.status)
        if summary.captioned:
            out.print(f"Captioned {summary.captioned:,} tiles in {summary.seconds:,.1f} s.")
        if captions:
            out.print("\n  ".join(["Common captions:", *captions]), soft_wrap=True)
        if job.export_to:
            out.print(f"Exported to {job.export_to}", soft_wrap=True)
    return 1 if summary.failures else 0


def _show_plan(job: "Job", as_json: bool) -> int:
    plan = job.plan
    rows = plan.rows()[: len(plan.scenes)]
    tiles, area = (sum(row[key] for row in rows) for key in ("tiles", "area_km2"))
    if as_json:
        problems = [{"scene": each.scene, "cause": each.cause} for each in plan.problems]
        print_json({"planned": tiles, "area_km2": area, "scenes": rows, "problems": problems})
    else:
        numbers = (Column(name, justify="right") for name in ("tiles", "gsd_m", "km2"))
        table = Table(Column("scene", overflow="fold"), *numbers, box=None, pad_edge=False)
        for s in plan.scenes[:_MOST_SCENES]:
            table.add_row(s.name, f"{s.planned:,}", f"{s.gsd_m:,.2f}", f"{s.area_km2:,.2f}")
        if len(rows) > _MOST_SCENES:
            table.add_row(f"... and {len(rows) - _MOST_SCENES:,} more (--json lists all)")
        table.add_row(f"{len(rows):,} in all", f"{tiles:,}", "", f"{area:,.2f}", style="bold")
        out.print(table)
        for problem in plan.problems:
            out.print(f"Problem: {problem.cause}", soft_wrap=True)
    if not plan.problems:
        return 0
    return 1 if plan.scenes else 2
