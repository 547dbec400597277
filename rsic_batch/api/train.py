"""The `train` verb."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rsic_batch.cluster.jobs import refuse_relative_output
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import INFO, open_model
from rsic_batch.storage import locate
from rsic_batch.training.job import plan_job, refuse_occupied


def train(
    datasets: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    recipe: str | Path | Mapping[str, Any] | None = None,
    from_model: str | Path | None = None,
    workers: int = 1,
    ray: str | None = None,
    overwrite: bool = False,
) -> str:
    """Train a model on Ray Train and return its location. Called again, it resumes."""
    refuse_relative_output(output)
    if workers < 1:
        raise InputError(f"--workers is {workers}. It must be 1 or more.")
    sources = [datasets] if isinstance(datasets, str | Path) else list(datasets)
    target = locate(output)
    refuse_occupied(target, overwrite=True)
    job = plan_job(sources, target, recipe, from_model)
    if not overwrite and (target / INFO).is_file():
        if open_model(output).info.trained_from == job.fingerprint:
            return str(target)
        refuse_occupied(target, overwrite)

    from rsic_batch.cluster.train import train_on_ray

    inputs = [str(path) for path in (*sources, job.source) if path not in (None, "starter")]
    train_on_ray(job, workers, ray, inputs)
    return str(target)
