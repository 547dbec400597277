"""How many actors a cluster gets, and what each reserves.

The two pools never reserve the same resource, and no step needs a free CPU for tasks. So neither
pool can starve the other, however nodes come and go.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rsic_batch.cluster.ray_private import free_resources_by_node
from rsic_batch.cluster.runtime import GPUS_ON_DEMAND
from rsic_batch.errors import InputError
from rsic_batch.pipeline.stages import BATCH_TILES

Resources = Mapping[str, float]

_MOST_THREADS = 4  # Beyond this, a second captioner gains more than more threads do.
_CAPTIONER_BYTES = 3e9
_TILERS_PER_GPU = 4
# Over half, so a GPU gets one captioner, with the rest left for gallery shards.
CAPTIONER_GPU_SHARE = 0.6
_RELEASE_WAIT_S = 10


@dataclass(frozen=True)
class Layout:
    """The pools' sizes at the start. Ray Data grows a pool that reserves something."""

    on_gpu: bool
    captioners: int
    threads: int  # Of each captioner.
    tilers: int

    @property
    def batch_tiles(self) -> int:
        return 2 * BATCH_TILES if self.on_gpu else BATCH_TILES

    @property
    def batches_in_flight(self) -> int:
        """For each captioner. A GPU should not wait for pixels, but on a CPU that wait is nothing
        beside a batch that sits in a busy captioner's queue while another idles.
        """
        return 2 if self.on_gpu else 1

    @property
    def wave_batches(self) -> int:
        """Enough to make starting the actors a small cost, and few enough for the driver."""
        return min(self.captioners * 2_000, 30_000)

    @property
    def captioner_resources(self) -> Resources:
        if self.on_gpu:
            return {"num_cpus": 0, "num_gpus": CAPTIONER_GPU_SHARE}
        return {"num_cpus": self.threads}

    @property
    def tiler_resources(self) -> Resources:
        # On CPUs the model is far slower than reading, which fits into its pauses.
        return {"num_cpus": 1 if self.on_gpu else 0}


def choose_layout(free: Sequence[Resources]) -> Layout:
    """From what is free on each node."""
    cpus = [int(node["CPU"]) for node in free if node.get("CPU", 0) >= 1]
    gpus = sum(math.floor(node.get("GPU", 0) + 1.001 - CAPTIONER_GPU_SHARE) for node in free)
    if (gpus and cpus) or any(GPUS_ON_DEMAND in node for node in free):
        gpus = max(gpus, 1)
        return Layout(True, gpus, 1, max(min(sum(cpus), gpus * _TILERS_PER_GPU), 1))
    if not cpus:
        raise InputError(
            "No node of the Ray cluster has a whole CPU free, so the job would wait for ever. "
            "Add a worker, stop other jobs, or submit without --entrypoint-num-cpus."
        )
    # Sized for the smallest node, so that a captioner can restart on whichever ones survive.
    threads = min(cpus) // math.ceil(min(cpus) / _MOST_THREADS)
    roomy = all(node.get("memory", 0) >= node.get("CPU", 0) * _CAPTIONER_BYTES for node in free)
    if min(cpus) == 2 and roomy:
        threads = 1  # Ray's own processes keep taking one core, and a pair of threads then stalls.
    captioners = sum(count // threads for count in cpus)
    return Layout(False, captioners, threads, math.ceil(captioners * threads / _MOST_THREADS))


def cluster_layout() -> Layout:
    deadline = time.monotonic() + _RELEASE_WAIT_S
    while True:
        try:
            return choose_layout(free_resources_by_node())
        except InputError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)  # Actors that have just ended hold their CPUs a moment longer.
