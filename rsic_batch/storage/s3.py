"""S3 as an Arrow file system, through botocore.

Arrow's own cannot pay for requests, write on a condition, or take credentials that are renewed.
A path is `bucket/key`, and a folder is what the keys below it begin with.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import IO, Any

import pyarrow as pa
from botocore.exceptions import BotoCoreError
from pyarrow import fs
from s3transfer.manager import TransferManager

from rsic_batch.storage.aws import ATTEMPTS, client_of
from rsic_batch.storage.threads import mapper


def filesystem() -> fs.FileSystem:
    return fs.PyFileSystem(_Handler())


def download(path: str, **options: str) -> tuple[bytes, str]:
    """An object's content and ETag. `options` are those of GetObject, such as `Range`."""
    bucket, _, key = path.partition("/")
    attempts = count(1)
    with client_of(bucket) as client:
        while True:
            reply = client.get_object(Bucket=bucket, Key=key, **options)
            try:
                return reply["Body"].read(), reply.get("ETag", "")
            except BotoCoreError:  # botocore retries a request, but not a reply that breaks off.
                if next(attempts) == ATTEMPTS:
                    raise


def upload(path: str, content: IO[bytes]) -> None:
    """The object appears whole, or not at all."""
    bucket, _, key = path.partition("/")
    with client_of(bucket) as client, TransferManager(client) as transfers:
        transfers.upload(content, bucket, key).result()


def upload_if(path: str, content: bytes, etag: str | None) -> bool:
    """Whether it was written: only over `etag`, or with None, only if there is no such object."""
    bucket, _, key = path.partition("/")
    condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    try:
        with client_of(bucket) as client:
            client.put_object(Bucket=bucket, Key=key, Body=content, **condition)
    except FileExistsError:
        return False
    except FileNotFoundError:
        if etag:
            return False
        raise
    except io.UnsupportedOperation:
        upload(path, io.BytesIO(content))
    return True


class _Handler(fs.FileSystemHandler):
    """It holds nothing, so it travels to Ray's workers without credentials."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handler)

    def get_type_name(self) -> str:
        return "s3"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [_info(path.rstrip("/")) for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        root = selector.base_dir.rstrip("/")
        files, folders = [], set()
        for name, listed in _below(root, **({} if selector.recursive else {"Delimiter": "/"})):
            parts = name.split("/")
            folders |= {"/".join([root, *parts[:depth]]) for depth in range(1, len(parts))}
            if parts[-1]:  # Otherwise it only marks a folder.
                files.append(_file(f"{root}/{name}", listed["Size"], listed["LastModified"]))
        if not (files or folders or selector.allow_not_found or _is_folder(root)):
            raise FileNotFoundError(root)
        return files + [fs.FileInfo(folder, fs.FileType.Directory) for folder in folders]

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(_Reader(path, _head(path).size), mode="r")

    def open_output_stream(self, path: str, metadata: object) -> pa.NativeFile:
        return pa.PythonFile(_Writer(path), mode="w")

    def create_dir(self, path: str, recursive: bool) -> None:
        if "/" in (folder := path.rstrip("/")):
            upload(f"{folder}/", io.BytesIO())

    def delete_file(self, path: str) -> None:
        bucket, _, key = path.partition("/")
        with client_of(bucket) as client:
            client.delete_object(Bucket=bucket, Key=key)

    def delete_dir(self, path: str) -> None:
        root = path.rstrip("/")
        with mapper(remote=True) as each:
            list(each(self.delete_file, [f"{root}/{name}" for name, _ in _below(root)]))

    def _not_needed(self, *_: object, **__: object) -> None:
        raise NotImplementedError

    open_input_stream = open_input_file
    copy_file = move = open_append_stream = _not_needed
    delete_dir_contents = delete_root_dir_contents = _not_needed


class _Reader(io.RawIOBase):
    """Each read is one request."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._size, self._position = path, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        content = download(self._path, Range=f"bytes={start}-{end - 1}")[0] if start < end else b""
        self._position += len(content)
        return content


class _Writer(io.BytesIO):
    def __init__(self, path: str) -> None:
        self._path = path

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            upload(self._path, io.BytesIO(content))


def _info(path: str) -> fs.FileInfo:
    if "/" in path:
        with suppress(FileNotFoundError):
            return _head(path)
    return fs.FileInfo(path, fs.FileType.Directory if _is_folder(path) else fs.FileType.NotFound)


def _head(path: str) -> fs.FileInfo:
    bucket, _, key = path.partition("/")
    with client_of(bucket) as client:
        try:
            reply = client.head_object(Bucket=bucket, Key=key)
        except client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] in ("400", "403"):
                download(path, Range="bytes=0-0")  # Only its reply has room for the reason.
            raise
    return _file(path, reply["ContentLength"], reply["LastModified"])


def _file(path: str, size: int, modified: object) -> fs.FileInfo:
    return fs.FileInfo(path, fs.FileType.File, size=size, mtime=modified)


def _is_folder(path: str) -> bool:
    return any(True for _ in _below(path, MaxKeys=1))


def _below(folder: str, **options: object) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each name from `folder` on, and what the listing says of it. A folder's ends in `/`."""
    bucket, _, prefix = f"{folder}/".partition("/")
    with suppress(FileNotFoundError), client_of(bucket) as client:
        pages = client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, **options):
            for listed in page.get("Contents", []) + page.get("CommonPrefixes", []):
                yield (listed.get("Key") or listed["Prefix"]).removeprefix(prefix), listed
