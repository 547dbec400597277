"""The stages on Ray Data: a pool of Tilers feeding a pool of Captioners."""

import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import ray

from rsic_batch.cluster.actors import CaptionerActor, TilerActor, from_row, to_row
from rsic_batch.cluster.attempts import start_attempts
from rsic_batch.cluster.layout import Layout, cluster_layout
from rsic_batch.cluster.pace import Pace, tapered
from rsic_batch.cluster.ray_private import more_nodes_only_if
from rsic_batch.cluster.runtime import WAIT_LIMIT_S, connect, gpu_node_started
from rsic_batch.cluster.shards import shard_actors
from rsic_batch.cluster.visibility import require_shared
from rsic_batch.errors import RsicError
from rsic_batch.pipeline.plan import Work
from rsic_batch.pipeline.runner import Run, Runner
from rsic_batch.pipeline.stages import Item, batches
from rsic_batch.storage import Location


@contextmanager
def ray_runner(address: str | None, inputs: Iterable[str], layer: Location) -> Iterator[Runner]:
    """Connect, and refuse a cluster that cannot do the job before the layer is touched."""
    with connect(address, log_to_driver=False):
        require_shared(inputs, layer)
        cluster_layout()
        yield run_on_ray


def run_on_ray(run: Run, work: Iterator[Work]) -> Generator[Item, None, None]:
    """Work goes out in waves, which bound the driver's memory. Each is sized to the cluster."""
    # The object store carries the model, so workers need no shared disk.
    model_files = ray.put(
        {name: (run.model.path / name).read_bytes() for name in run.model.info.checksums}
    )
    attempts = start_attempts()
    with ExitStack() as stack:
        stack.callback(ray.kill, attempts)
        stack.enter_context(gpu_node_started())
        layout, index = cluster_layout(), None
        if run.shards:
            gallery = run.model.gallery().embeddings
            index = stack.enter_context(shard_actors(gallery, run.shards, layout.on_gpu))
        upcoming = batches(work, layout.batch_tiles)
        while wave := list(islice(upcoming, layout.wave_batches)):
            arguments = (attempts, run, model_files, index, layout.threads)
            is_full = len(wave) == layout.wave_batches
            wave = list(tapered(wave, layout.batch_tiles, layout.captioners))
            pace = Pace(sum(map(_tiles, wave)))
            with more_nodes_only_if(_always if is_full else pace.outlasts_a_node_start):
                for batch in _results(_dataset(wave, layout, attempts, arguments)):
                    pace.finished(_tiles(batch))
                    yield from batch
            if is_full:
                layout = cluster_layout()


def _always() -> bool:
    return True


def _tiles(batch: Sequence[Item]) -> int:
    return sum(item.work.unit.planned for item in batch)


def _dataset(
    wave: Sequence[Sequence[Item]], layout: Layout, attempts: Any, captioner_arguments: Any
) -> Any:
    def pool(actors: int, grows: bool, in_flight: int) -> Any:
        size = min(actors, len(wave))
        return ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=size,
            max_size=len(wave) if grows else size,
            max_tasks_in_flight_per_actor=in_flight,
        )

    # `from_arrow` would run a task for each batch, and an autoscaler start a CPU for each task.
    rows = ray.data.from_blocks([to_row(batch) for batch in wave])
    _configure(rows.context, layout)
    by_row = {"batch_size": 1, "batch_format": "pyarrow"}
    tiles = rows.map_batches(
        TilerActor,
        fn_constructor_args=(attempts,),
        compute=pool(layout.tilers, grows=layout.on_gpu, in_flight=2),
        **layout.tiler_resources,
        **by_row,
    )
    return tiles.map_batches(
        CaptionerActor,
        fn_constructor_args=captioner_arguments,
        compute=pool(layout.captioners, grows=True, in_flight=layout.batches_in_flight),
        **layout.captioner_resources,
        **by_row,
    )


def _configure(context: Any, layout: Layout) -> None:
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # A spot machine may be taken back while its actors are still starting.
    context.max_consecutive_actor_init_deaths = 10
    context.execution_no_progress_timeout_s = WAIT_LIMIT_S
    # A pool grows when nearly all of its places for batches are taken.
    context.autoscaling_config.actor_pool_util_upscaling_threshold = (
        0.875 * layout.batches_in_flight
    )


def _results(dataset: Any) -> Iterator[list[Item]]:
    try:
        for row in dataset.iter_batches(batch_size=1, batch_format="pyarrow", prefetch_batches=0):
            yield from_row(row)
    except (ray.exceptions.RayError, ray.data.exceptions.ExecutionTimeoutError) as error:
        raise RsicError(
            f"Ray stopped the job: {error}\nWhat is finished is kept: run again to resume."
        ) from error
