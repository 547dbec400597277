"""`rsic caption`"""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from typer import Argument, Option

from rsic_batch.choices import Decoder, Precision
from rsic_batch.cli.output import JsonOption, ModelOption, err, out, print_json
from rsic_batch.cli.status import print_status

if TYPE_CHECKING:
    from rsic_batch.api.caption import CaptionJob
    from rsic_batch.pipeline.plan import Plan

_SAMPLE_CAPTIONS = 5
_MOST_SCENES = 40
_MOST_REPEATS = 5
_INTERRUPTED = 130


def caption(
    scenes: Annotated[
        list[str],
        Argument(help="Rasters, folders, globs, URLs, STAC catalogues or text lists of them."),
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
    acquired: Annotated[
        str | None,
        Option(help="STAC items of this date or FROM/TO. A day also dates scenes that have none."),
    ] = None,
    decoder: Annotated[Decoder, Option(help="How a caption is chosen.")] = "fusion",
    precision: Annotated[Precision, Option(help="auto uses bfloat16 where it is fast.")] = "auto",
    ray: Annotated[str | None, Option(help="Run on Ray: local, or a cluster's address.")] = None,
    shards: Annotated[int | None, Option(help="Split the gallery; on Ray, over actors.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and stop.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Start the layer afresh, and replace an edited -o file.")
    ] = False,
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
        acquired=acquired,
        decoder=decoder,
        precision=precision,
        ray=ray,
        shards=shards,
        overwrite=overwrite,
        allow_coarse=allow_coarse,
    )
    with err.status("Planning"):
        job = prepare(scenes, output, options)
    for note in job.notes:
        err.print(note, soft_wrap=True)
    raise typer.Exit(_show_plan(job, as_json) if dry_run else _run(job, as_json))


def _run(job: "CaptionJob", as_json: bool) -> int:
    from rsic_batch.cli.progress import tile_progress
    from rsic_batch.layer.reader import open_layer

    try:
        with tile_progress() as progress:
            summary = job.start(progress)
    except KeyboardInterrupt:
        err.print("Stopped. What is finished is kept: run the same command again to resume.")
        return _INTERRUPTED
    captions = open_layer(job.run.layer).common_captions(_SAMPLE_CAPTIONS)
    shared = sum(job.plan.shared_km2()) if job.plan.new else None
    if as_json:
        this_run = {
            "newly_captioned": summary.captioned,
            "seconds": round(summary.seconds, 2),
            "devices": summary.devices,
        }
        extras = {"captions": captions, "exported": job.export_to} | _facts(job.plan, shared)
        print_json(summary.status.model_dump(mode="json") | this_run | extras)
    else:
        print_status(summary.status)
        if summary.captioned:
            took = f"{summary.seconds:,.1f} s, on {' and '.join(summary.devices)}"
            out.print(f"Captioned {summary.captioned:,} tiles in {took}.", soft_wrap=True)
        _print_facts(job.plan, shared)
        if captions:
            out.print("\n  ".join(["Common captions:", *captions]), soft_wrap=True)
        if job.export_to:
            out.print(f"Exported to {job.export_to}", soft_wrap=True)
    if summary.export_gaps.note:
        err.print(summary.export_gaps.note, soft_wrap=True)
    return 1 if summary.failures or summary.export_gaps.incomplete else 0


def _show_plan(job: "CaptionJob", as_json: bool) -> int:
    plan = job.plan
    rows = plan.rows()[: len(plan.scenes)]
    tiles, area, shared = (sum(r[key] for r in rows) for key in ("tiles", "area_km2", "shared_km2"))
    if as_json:
        problems = [{"scene": each.scene, "cause": each.cause} for each in plan.problems]
        totals = {"planned": tiles, "area_km2": area, "scenes": rows, "problems": problems}
        print_json(totals | _facts(plan, shared))
    else:
        numbers = (
            Column(name, justify="right") for name in ("tiles", "gsd_m", "km2", "bands", "acquired")
        )
        table = Table(Column("scene", overflow="fold"), *numbers, box=None, pad_edge=False)
        for row in rows[:_MOST_SCENES]:
            sizes = f"{row['tiles']:,}", f"{row['gsd_m']:,.2f}", f"{row['area_km2']:,.2f}"
            table.add_row(row["scene"], *sizes, row["bands"], str(row["acquired"] or "")[:10])
        if len(rows) > _MOST_SCENES:
            table.add_row(f"... and {len(rows) - _MOST_SCENES:,} more (--json lists all)")
        table.add_row(f"{len(rows):,} in all", f"{tiles:,}", "", f"{area:,.2f}", style="bold")
        out.print(table)
        _print_facts(plan, shared)
        for problem in plan.problems:
            out.print(f"Problem: {problem.cause}", soft_wrap=True)
    if not plan.problems:
        return 0
    return 1 if plan.scenes else 2


def _facts(plan: "Plan", shared_km2: float | None) -> dict[str, Any]:
    from rsic_batch.scenes import format_bands

    return {
        "bands": Counter(format_bands(scene.bands) for scene in plan.scenes),
        "repeats": [{"scene": name, "held_by": holder} for name, holder in plan.repeats.items()],
        "shared_km2": shared_km2,
    }


def _print_facts(plan: "Plan", shared_km2: float | None) -> None:
    counts = _facts(plan, shared_km2)["bands"].most_common()
    used = [f"{bands} ({count:,} scene{'s' * (count != 1)})" for bands, count in counts]
    lines = [f"Bands used (red,green,blue): {'; '.join(used)}"] if used else []
    for name, holder in islice(plan.repeats.items(), _MOST_REPEATS):
        lines.append(f"Left out {name}: the same imagery as {holder}")
    if len(plan.repeats) > _MOST_REPEATS:
        lines.append(f"... and {len(plan.repeats) - _MOST_REPEATS:,} more (--json lists all)")
    if shared_km2:
        lines.append(
            f"Scenes overlap: they share {shared_km2:,.3f} km2 ({shared_km2 * 100:,.1f} ha) of "
            "ground, and each keeps its own rows there."
        )
    for line in lines:
        out.print(line, soft_wrap=True)
