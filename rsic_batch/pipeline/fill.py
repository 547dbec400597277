"""Bring a layer up to its plan: skip what is finished, run the rest, and account for it all."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from shapely.geometry import mapping

from rsic_batch.errors import RsicError, StopRun
from rsic_batch.layer.failures import Failure
from rsic_batch.layer.gaps import Gaps
from rsic_batch.layer.status import Status
from rsic_batch.layer.writer import LayerWriter, Revision, write_layer
from rsic_batch.pipeline.plan import Plan, Work
from rsic_batch.pipeline.runner import Run, Runner
from rsic_batch.pipeline.stages import Fault
from rsic_batch.storage import moved_paths

# Called with the tiles dealt with so far, and the tiles that this run has to do.
Progress = Callable[[int, int], None]
# Beyond this many in a row, the fault is the model's or the bucket's and not the units'.
_MAX_FAULTS_IN_A_ROW = 20


@dataclass(frozen=True)
class Summary:
    status: Status  # Of the whole layer.
    failures: list[Failure]  # The rest is of this run alone.
    captioned: int
    seconds: float
    devices: dict[str, int]  # Tiles captioned by "CPU", and by each kind of GPU.
    export_gaps: Gaps = field(default_factory=Gaps)  # What the exported file lacks, if any.


def fill_layer(
    run: Run, plan: Plan, revision: Revision, runner: Runner, progress: Progress
) -> Summary:
    """Revise the layer's manifest, then give the plan's unfinished units to `runner`."""
    started = time.monotonic()
    with write_layer(run.layer, revision) as layer:
        # What failed before has just been tried again, perhaps at the place that it has moved to.
        layer.forget_failures(
            lambda name: not plan.tried.isdisjoint([name, *moved_paths(name, run.layer)])
        )
        before = layer.status()
        for problem in plan.problems:
            layer.record_failure(problem)
        try:
            failures, devices = _work(run, plan, runner, layer, progress)
        except StopRun as error:
            raise RsicError(
                f"{error}\nWhat is finished is kept: "
                "put that right, and run the same command again to resume."
            ) from error
        after = layer.status()
    captioned, seconds = after.captioned - before.captioned, time.monotonic() - started
    return Summary(after, plan.problems + failures, captioned, seconds, dict(devices.most_common()))


def _work(
    run: Run, plan: Plan, runner: Runner, layer: LayerWriter, progress: Progress
) -> tuple[list[Failure], Counter[str]]:
    failures: list[Failure] = []
    devices: Counter[str] = Counter()
    total = plan.tiles_left(layer.finished)
    if not total:
        return failures, devices
    done = in_a_row = 0
    progress(done, total)
    with closing(runner(run, plan.work_left(layer.finished))) as items:
        for item in items:
            if item.receipt:
                layer.record(item.work.name, item.receipt)
                in_a_row *= not item.receipt.rows
                if item.device:
                    devices[item.device] += item.receipt.rows
            elif item.fault:
                in_a_row += item.fault.stage != "read"
                disk_failed = item.fault.stage == "write" and run.layer.is_local
                if disk_failed or in_a_row > _MAX_FAULTS_IN_A_ROW:
                    raise _stopped(run, item.fault)
                failures.append(_failure(item.work, item.fault))
                layer.record_failure(failures[-1])
            done += item.work.unit.planned
            progress(done, total)
    return failures, devices


def _failure(work: Work, fault: Fault) -> Failure:
    return Failure(
        scene=work.scene.name,
        cause=fault.cause,
        part=work.name,
        tiles=work.unit.planned,
        footprint=mapping(work.scene.footprint(work.unit)),
    )


def _stopped(run: Run, fault: Fault) -> StopRun:
    trouble = (
        f"Cannot write to {run.layer}" if fault.stage == "write" else "The model keeps failing"
    )
    return StopRun(f"{trouble} ({fault.cause}).")
