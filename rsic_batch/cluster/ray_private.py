"""Every use of Ray's private API. Check this file when the range of Ray versions changes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

from ray._private import ray_constants, state, utils
from ray._private.node import Node

_LOOPBACK_ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray started in this block listens on loopback alone, and has no API server process.

    That process asks cloud metadata addresses where it runs, even with usage statistics and the
    dashboard off. Ray has no option for either, hence the patches.
    """
    with (
        mock.patch.dict(os.environ, _LOOPBACK_ENVIRONMENT),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(Node, "start_api_server"),
    ):
        yield


@contextmanager
def no_uv_environment() -> Iterator[None]:
    """Under `uv run`, `ray.init` would build a second environment for its workers."""
    name = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"  # Ray reads it once, as it is imported.
    with mock.patch.object(ray_constants, name, ray_constants.env_bool(name, False)):
        yield


@contextmanager
def more_nodes_only_if(wanted: Callable[[], bool]) -> Iterator[None]:
    """Ray Data asks for more nodes whenever half of a resource is reserved, however little work is
    left. It has one reason not to, a slow consumer, and this adds another.
    """
    from ray.data._internal.cluster_autoscaler.resource_utilization_gauge import (
        RollingLogicalUtilizationGauge as Gauge,
    )

    blocked = Gauge.is_blocked_on_consumer
    with mock.patch.object(Gauge, "is_blocked_on_consumer", lambda g: blocked(g) or not wanted()):
        yield


def free_resources_by_node() -> list[dict[str, float]]:
    return list(state.available_resources_per_node().values())


def cpus_on_this_node() -> int:
    """Within a container's limit."""
    return int(utils.get_num_cpus())


def worker_exception(failure: BaseException) -> BaseException:
    """What a training worker raised, without the wrapper that carries its traceback."""
    return getattr(failure, "_base_exc", failure)
