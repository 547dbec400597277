"""How Arrow and GDAL reach Google Cloud Storage."""

import os
from datetime import timedelta
from functools import cache

from pyarrow import fs

_RETRY_LIMIT = timedelta(minutes=1)


def filesystem() -> fs.FileSystem:
    return _filesystem(_emulator(), _is_anonymous(), os.getpid())


def gdal_options() -> dict[str, str]:
    endpoint = {"CPL_GS_ENDPOINT": f"{url}/"} if (url := _emulator()) else {}
    return endpoint | {"GS_NO_SIGN_REQUEST": "YES" if _is_anonymous() else "NO"}


@cache
def _filesystem(emulator: str | None, anonymous: bool, _process: int) -> fs.FileSystem:
    """A forked child must neither use its parent's connections nor close them."""
    scheme, _, host = (emulator or "").rpartition("://")
    return fs.GcsFileSystem(
        anonymous=anonymous,
        scheme=scheme or None,
        endpoint_override=host or None,
        retry_time_limit=_RETRY_LIMIT,
    )


def _emulator() -> str | None:
    host = os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/")
    return (host if "://" in host else f"http://{host}") if host else None


def _is_anonymous() -> bool:
    asked = os.environ.get("GS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")
    return asked or bool(_emulator())
