"""What must hold inside `ray job submit`. This module does not import Ray."""

import os
from pathlib import Path

from rsic_batch.errors import InputError
from rsic_batch.storage import is_url


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def refuse_relative_output(output: str | os.PathLike[str]) -> None:
    """A job's working folder is a cache that Ray deletes, so anything written there is lost."""
    if in_ray_job() and not is_url(output) and not Path(output).expanduser().is_absolute():
        raise InputError(
            f"{output} is a relative path, which in a Ray job would land in Ray's cache folder "
            "and be lost. Give an s3:// or gs:// URL, or an absolute path that every node shares."
        )
