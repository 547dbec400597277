"""Connect to Ray."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rsic_batch.cluster.jobs import in_ray_job
from rsic_batch.cluster.ray_private import loopback_only, no_uv_environment
from rsic_batch.errors import InputError, RsicError, StopRun

# A resource by which a head says that its autoscaler starts GPU workers when asked for them.
GPUS_ON_DEMAND = "gpus_on_demand"
WAIT_LIMIT_S = 30 * 60  # For capacity or for an answer. Then the job ends, and can be resumed.
_CONNECT_LIMIT_S = 20


@contextmanager
def connect(address: str | None = None, **options: Any) -> Iterator[None]:
    """Be connected to Ray inside the block. `options` go to `ray.init`.

    `address` is "local" for a new Ray on this machine, or a running cluster's. With none, it is
    the surrounding job's cluster, or else a new one. A connection that the caller has already
    made is used, and left open.
    """
    # Ray Data would poll a Prometheus server for its usage report.
    os.environ.setdefault("RAY_DATA_USAGE_DISABLED", "1")
    if ray.is_initialized():
        yield
        return
    options = {"logging_level": logging.ERROR, **options}
    address = address or ("auto" if in_ray_job() else "local")
    # Ray reports a dead worker on standard output, which is for results alone.
    with redirect_stdout(sys.stderr), no_uv_environment():
        try:
            if address == "local":
                with loopback_only():
                    ray.init("local", include_dashboard=False, **options)
            else:
                _join(address, options)
            yield
        finally:
            ray.shutdown()


def on_this_node() -> Any:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def wait_for(references: Any, what: str) -> Any:
    """`ray.get`, but not for ever. `what` names the work, as in "build the index"."""
    try:
        return ray.get(references, timeout=WAIT_LIMIT_S)
    except ray.exceptions.GetTimeoutError:
        raise RsicError(
            f"For {WAIT_LIMIT_S // 60} minutes, Ray had no node that could {what}. "
            "See what it lacks with `ray status`, then run the same command again."
        ) from None


@contextmanager
def gpu_node_started() -> Iterator[None]:
    """Where GPUs come on demand, wait for one node, and keep it up inside the block.

    An autoscaler that heard of a tiler before a captioner would start a CPU node as well.
    """
    if GPUS_ON_DEMAND not in ray.cluster_resources():
        yield
        return
    sliver = ray.util.placement_group([{"GPU": 0.001}])
    try:
        wait_for(sliver.ready(), "offer a GPU")
        yield
    finally:
        ray.util.remove_placement_group(sliver)


def unusable_gpu(fault: str) -> StopRun:
    """For a worker that holds a GPU, and would otherwise crawl along on one core."""
    return StopRun(
        f"The Ray node at {ray.util.get_node_ip_address()} offers a GPU that cannot be used: "
        f"{fault}\n"
        "Match its NVIDIA driver and torch's CUDA build, or start that node with --num-gpus=0."
    )


def _knock(address: str) -> None:
    """Where nothing listens, `ray.init` keeps trying for many minutes without a word."""
    url = urlsplit(f"//{address}")
    if not (url.hostname and url.port):
        raise ValueError("it is not HOST:PORT")
    socket.create_connection((url.hostname, url.port), _CONNECT_LIMIT_S).close()


def _join(address: str, options: dict[str, Any]) -> None:
    if "://" in address:
        raise InputError(
            "--ray takes `local`, `auto` or the head's HOST:PORT, from a machine in the cluster. "
            "From outside it, use `ray job submit`."
        )
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {error or 'no answer'}\n"
            "Check the address, or use `--ray local`."
        ) from error
