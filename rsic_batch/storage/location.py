"""A file or folder, wherever it is."""

import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from rsic_batch.errors import InputError
from rsic_batch.storage import gcs

TEMPORARY_PREFIX = "_tmp-"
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
        yield from (f"{forward_slashes(folder).rstrip('/')}/{ending}" for folder in folders)


def forward_slashes(path: str | Path) -> str:
    """Windows takes them too, so every path and URL here is split in one way."""
    return str(path).replace(os.sep, "/")


def locate(location: "str | os.PathLike[str] | Location") -> "Location":
    """A path (made absolute) or a bucket URL. Nothing is opened yet."""
    if not is_url(location):
        path = os.path.realpath(Path(str(location)).expanduser())
        if not is_utf8(path):
            raise InputError(f"The path {os.fsencode(path)!r} is not UTF-8. Give another.")
        return Location(forward_slashes(path))
    scheme, _, rest = str(location).partition("://")
    if scheme == "file":
        return locate(rest[1:] if os.path.splitdrive(rest[1:])[0].endswith(":") else rest)
    if scheme not in ("s3", "gs"):
        raise InputError(f"{scheme}:// cannot be used here. Give a path, or an s3:// or gs:// URL.")
    if "@" in rest.partition("/")[0] or "?" in rest:
        raise InputError(
            f"An {scheme}:// URL must hold no credentials or query. Put keys in the environment."
        )
    return Location(f"{scheme}://{rest.rstrip('/')}")


@dataclass(frozen=True)
class Location:
    """Made by `locate`. It holds only text, so it travels to Ray workers without credentials."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.removesuffix('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return not is_url(self.url)

    @property
    def is_s3(self) -> bool:
        return self.url.startswith("s3://")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """In lower case, with its dot."""
        return Path(self.name).suffix.lower()

    @property
    def parent(self) -> "Location":
        if self.is_local:
            return Location(os.path.dirname(self.url))  # noqa: PTH120
        return Location(self.url.rpartition("/")[0])

    @property
    def path(self) -> str:
        """The path as `filesystem` wants it."""
        return self.url if self.is_local else self.url.partition("://")[2]

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        if self.is_s3:
            from rsic_batch.storage import s3  # botocore is slow to import.

            return s3.filesystem()
        return gcs.filesystem()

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
        return self.read_versioned()[0]

    def read_versioned(self) -> tuple[bytes, str | None]:
        """The content and, in S3, the version to give to `publish_over`."""
        if self.is_s3:
            from rsic_batch.storage import s3

            return s3.download(self.path)
        with self.open() as file:
            return bytes(file.read()), None

    def publish_over(self, version: str | None, content: bytes) -> bool:
        """Write if the file still has `version`, or for None if there is no file; say whether.

        A store that knows no conditions always writes.
        """
        if self.is_s3:
            from rsic_batch.storage import s3

            return s3.upload_if(self.path, content, version)
        self.publish(content)
        return True

    def publish(self, content: bytes | Path) -> None:
        """Write bytes, or copy a local file, so that readers see all of it or none of it."""
        if self.is_s3:
            from rsic_batch.storage import s3

            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                s3.upload(self.path, file)
            return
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
