"""Refuse paths that some node cannot see, before anything is scattered over workers' disks."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rsic_batch.cluster.runtime import wait_for
from rsic_batch.errors import InputError
from rsic_batch.storage import TEMPORARY_PREFIX, Location, is_url


def require_shared(inputs: Iterable[object] = (), output: Location | None = None) -> None:
    """Check that each node of the connected cluster sees these paths. URLs pass."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    if not others:
        return
    with _marker_in(output) as markers:
        paths = {str(Path(str(p)).resolve()): p for p in inputs if not is_url(p)} | markers
        look = ray.remote(num_cpus=0)(_first_unseen)
        answers = [
            look.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            ).remote(list(paths))
            for node in others
        ]
        for node, unseen in zip(others, wait_for(answers, "check the paths"), strict=True):
            if unseen:
                raise InputError(not_shared(paths[unseen], node["NodeManagerAddress"]))


def not_shared(path: object, node: str) -> str:
    return (
        f"The Ray node at {node} cannot see {path}. "
        "Use an s3:// or gs:// URL, or a folder that is mounted on every node."
    )


def _first_unseen(paths: Sequence[str]) -> str | None:
    return next((path for path in paths if not Path(path).exists()), None)


@contextmanager
def _marker_in(output: Location | None) -> Iterator[dict[str, object]]:
    """Every node has a /tmp: only a file made just now shows that a folder is the same one."""
    if output is None or not output.is_local:
        yield {}
        return
    path = Path(output.path)
    folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
    marker = folder / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    marker.touch()
    try:
        yield {str(marker): output}
    finally:
        marker.unlink(missing_ok=True)
