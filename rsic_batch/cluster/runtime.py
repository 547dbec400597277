"""Connect to Ray. Import this module before `ray`, which reads some settings as it loads."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from unittest import mock

from rsic_batch.cluster.jobs import in_ray_job
from rsic_batch.errors import InputError

# Under `uv run`, Ray would build a second environment for its workers.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
# Ray Data would poll a Prometheus server for its usage report.
os.environ.setdefault("RAY_DATA_USAGE_DISABLED", "1")

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# A resource by which a head says that its autoscaler starts GPU workers when asked for them.
GPUS_ON_DEMAND = "gpus_on_demand"
_PRIVATE_CLUSTER = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@contextmanager
def connect(address: str | None = None, **options: Any) -> Iterator[None]:
    """Be connected to Ray inside the block. `options` go to `ray.init`.

    `address` is "local" for a new Ray on this machine, or a running cluster's. With none, it is
    the surrounding job's cluster, or else a new one. A connection that the caller has already
    made is used, and left open.
    """
    if ray.is_initialized():
        yield
        return
    options = {"logging_level": logging.ERROR, **options}
    address = address or ("auto" if in_ray_job() else "local")
    # Ray reports a dead worker on standard output, which is for results alone.
    with redirect_stdout(sys.stderr):
        try:
            if address == "local":
                _start_private_cluster(options)
            else:
                _join(address, options)
            yield
        finally:
            ray.shutdown()


def on_this_node() -> Any:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def _start_private_cluster(options: dict[str, Any]) -> None:
    """Listen on loopback alone, and never start the API server process.

    That process asks cloud metadata addresses where it runs, even with usage statistics and the
    dashboard off. Ray has no option for either, hence the patches.
    """
    with (
        mock.patch.dict(os.environ, _PRIVATE_CLUSTER),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(Node, "start_api_server"),
    ):
        ray.init("local", include_dashboard=False, **options)


def _join(address: str, options: dict[str, Any]) -> None:
    if "://" in address:
        raise InputError(
            "--ray takes `local`, `auto` or the head's HOST:PORT, from a machine in the cluster. "
            "From outside it, use `ray job submit`."
        )
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {error or 'no answer'}\n"
            "Check the address, or use `--ray local`."
        ) from error
