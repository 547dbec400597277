"""Files and folders, on a disk or in an `s3://` or `gs://` bucket, behind one small class."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from rsic_batch.errors import InputError, RsicError

TEMPORARY_PREFIX = "_tmp-"
_PARALLEL_REQUESTS = 16
_S3_ATTEMPTS = 6
_GCS_RETRY_LIMIT = timedelta(minutes=1)
_RETRY_DELAYS_S = (0.1, 0.5, 2.0)
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_url(location: object) -> bool:
    return "://" in str(location)


def is_utf8(path: str) -> bool:
    """Python stands in surrogates for the bytes of a name that is not."""
    return not _SURROGATE.search(path)


def moved_paths(path: str, near: "Location") -> Iterator[str]:
    """Where an absolute path may lead now, if it was moved together with the folder `near`.

    These are its endings, longest first, under `near` and each folder above.
    """
    names = path.strip("/").split("/")
    folders = [Path(near.path), *Path(near.path).parents] if near.is_local else []
    for start in range(len(names)):
        ending = "/".join(names[start:])
        yield from (f"{str(folder).rstrip('/')}/{ending}" for folder in folders)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def locate(location: "str | os.PathLike[str] | Location") -> "Location":
    """A path (made absolute) or a bucket URL. Nothing is opened yet."""
    if not is_url(location):
        path = os.path.realpath(Path(str(location)).expanduser())
        if not is_utf8(path):
            raise InputError(f"The path {os.fsencode(path)!r} is not UTF-8. Give another.")
        return Location(path)
    scheme, _, rest = str(location).partition("://")
    if scheme == "file":
        return locate(rest)
    if scheme not in ("s3", "gs"):
        raise InputError(f"{scheme}:// cannot be used here. Give a path, or an s3:// or gs:// URL.")
    if "@" in rest.partition("/")[0] or "?" in rest:
        raise InputError(
            f"An {scheme}:// URL must hold no credentials or query. Put keys in the environment."
        )
    return Location(f"{scheme}://{rest.rstrip('/')}")


@contextmanager
def storage_errors(
    verb: str, location: object, kind: type[RsicError] = InputError
) -> Iterator[None]:
    """Turn a refusal by the disk or the bucket into a message for the user."""
    try:
        yield
    except OSError as error:
        fix = "keys, region and bucket" if is_url(location) else "permissions and free space"
        raise kind(
            f"Cannot {verb} {location}: {error.strerror or error}. Check the {fix}, then run again."
        ) from error


@contextmanager
def mapper(remote: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """Gives `map`, in threads if the work is over a network, where the time goes in waiting."""
    if not remote:
        yield map
        return
    pool = ThreadPoolExecutor(_PARALLEL_REQUESTS)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def with_retries[Result](request: Callable[[], Result]) -> Result:
    """For the network faults that a client library does not retry by itself."""
    for delay in _RETRY_DELAYS_S:
        try:
            return request()
        except FileNotFoundError:
            raise
        except (OSError, RsicError):
            time.sleep(delay)
    return request()


@dataclass(frozen=True)
class Location:
    """Made by `locate`. It holds only text, so it travels to Ray workers without credentials."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return not is_url(self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """In lower case, with its dot."""
        return Path(self.name).suffix.lower()

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0])

    @property
    def path(self) -> str:
        """The path as `filesystem` wants it."""
        return self.url if self.is_local else self.url.partition("://")[2]

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        if self.url.startswith("gs://"):
            return _gcs(os.environ.get("STORAGE_EMULATOR_HOST"))
        return _s3(
            self.path.partition("/")[0],
            s3_endpoint(),
            os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        )

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return bool(self.info().is_file)

    def entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        """The files and folders inside, in no set order; none if the folder does not exist."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return list(filter(_has_utf8_name, self.filesystem.get_file_info(selector)))

    def open(self) -> pa.NativeFile:
        """For reading at any offset."""
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        def once() -> bytes:
            with self.open() as file:
                return bytes(file.read())

        # Arrow gives up at once when an error's text is longer than the object that it asked for.
        return once() if self.is_local else with_retries(once)

    def publish(self, content: bytes | Path) -> None:
        """Write bytes, or copy a local file, so that readers see all of it or none of it."""
        if not self.is_local:
            # An object appears only when its upload completes.
            data = content if isinstance(content, bytes) else _mapped(content)
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(data)
            return
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")
        try:
            if isinstance(content, bytes):
                temporary.write_bytes(content)
            else:
                shutil.copyfile(content, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)

    def delete(self) -> None:
        """Delete this file or folder, if it is there."""
        with suppress(FileNotFoundError):
            if self.is_file():
                self.filesystem.delete_file(self.path)
            elif self.exists():
                self.filesystem.delete_dir(self.path)


def _has_utf8_name(entry: fs.FileInfo) -> bool:
    """Arrow can neither name nor open any other file, and none of ours is such."""
    try:
        return bool(entry.path)
    except UnicodeDecodeError:
        return False


def _mapped(file: Path) -> pa.Buffer:
    with pa.memory_map(str(file)) as source:
        return source.read_buffer()


@cache
def _s3(bucket: str, endpoint: str | None, region: str | None) -> fs.FileSystem:
    has_keys = "AWS_ACCESS_KEY_ID" in os.environ
    anonymous = os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "1")
    if has_keys or anonymous:
        # Otherwise the AWS SDK asks the instance metadata address for a region.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    if not (region or endpoint or has_keys):
        region = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(
        anonymous=anonymous,
        region=region,
        endpoint_override=endpoint,
        allow_delayed_open=True,  # A small file is then one request, not three.
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_S3_ATTEMPTS),
    )


@cache
def _gcs(emulator: str | None) -> fs.FileSystem:
    if not emulator:
        return fs.GcsFileSystem(retry_time_limit=_GCS_RETRY_LIMIT)
    scheme, _, host = emulator.rpartition("://")
    return fs.GcsFileSystem(
        anonymous=True,
        scheme=scheme or "http",
        endpoint_override=host,
        retry_time_limit=_GCS_RETRY_LIMIT,
    )
