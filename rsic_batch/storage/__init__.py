"""Files and folders, on a disk or in an `s3://` or `gs://` bucket, behind one small class."""

from rsic_batch.storage.faults import Expired, Refused, storage_errors, with_retries
from rsic_batch.storage.location import (
    TEMPORARY_PREFIX,
    Location,
    forward_slashes,
    is_url,
    is_utf8,
    locate,
    moved_paths,
)
from rsic_batch.storage.threads import mapper

__all__ = [
    "TEMPORARY_PREFIX",
    "Expired",
    "Location",
    "Refused",
    "forward_slashes",
    "is_url",
    "is_utf8",
    "locate",
    "mapper",
    "moved_paths",
    "storage_errors",
    "with_retries",
]
