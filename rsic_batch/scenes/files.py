"""The bytes behind an href, without GDAL: on a disk, in a zip, in a bucket or on the web."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from pyarrow import fs

from rsic_batch.errors import InputError
from rsic_batch.scenes import hrefs, web
from rsic_batch.scenes.redaction import public_name
from rsic_batch.storage import Expired, Refused, locate
from rsic_batch.storage.faults import CredentialsError

ReadRange = Callable[[int, int], bytes]  # Given an offset and a length.
_MOST_NESTED = 16


@contextmanager
def reading(href: str) -> Iterator[None]:
    """Turns a refusal by the disk, the archive or the bucket into a message."""
    try:
        yield
    except (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        name, path = public_name(href), hrefs.local_path(hrefs.split(href).file)
        if path and Path(path).is_symlink() and not os.path.exists(path):  # noqa: PTH110
            target = hrefs.from_path(Path(path).parent / Path(path).readlink())
            message = f"{name} is a link to {target}, which does not exist. Mend or delete it."
        elif isinstance(error, FileNotFoundError | KeyError):
            message = f"{name} does not exist. Check the path."
        else:
            cause = getattr(error, "strerror", None) or error
            message = f"{name} cannot be read: {cause}. Check the file and your access to it."
        if isinstance(error, CredentialsError):
            raise Expired(f"{name} cannot be read: {error}.") from None
        is_final = isinstance(error, FileNotFoundError | PermissionError)
        raise (Refused if is_final else InputError)(message) from None


def stamp(href: str) -> str:
    """The size of the file, and its time or ETag."""
    file = hrefs.split(href).file
    if web.is_web(file):
        return web.version_of(file)
    with reading(href):
        if path := hrefs.local_path(file):
            status = os.stat(path)  # noqa: PTH116
            return f"{status.st_size}@{status.st_mtime_ns}"
        if not (info := locate(file).info()).is_file:
            raise FileNotFoundError
        return listed_stamp(info)


def stamps(candidates: Iterable[str]) -> list[str]:
    """Of those that exist."""
    found = []
    for href in candidates:
        path = hrefs.local_path(hrefs.split(href).file)
        if path is None or os.access(path, os.F_OK):  # Most sidecars do not, and this is quick.
            with suppress(InputError):
                found.append(stamp(href))
    return found


def listed_stamp(info: fs.FileInfo) -> str:
    # A bucket's listing gives milliseconds, but a request for one object only seconds.
    return f"{info.size}@{info.mtime_ns // 10**9}"


def in_local_zip(href: str) -> bool:
    return href.startswith("/vsizip/") and not hrefs.is_remote(href)


@contextmanager
def open_bytes(href: str) -> Iterator[tuple[int, ReadRange]]:
    """The size, and a way to read. Inside any container but a zip on disk, the container's."""
    _, file, inner = hrefs.split(href)
    with reading(href), ExitStack() as stack:
        if web.is_web(file):
            yield web.size_of(file), partial(web.download_range, file)
        elif (path := hrefs.local_path(file)) is None:
            remote = stack.enter_context(locate(file).open())
            yield remote.size(), lambda offset, length: remote.read_at(length, offset)
        elif in_local_zip(href):
            archive = _open_zip(path, stamp(file), os.getpid())
            entry = archive.getinfo(inner.lstrip("}/"))
            yield entry.file_size, partial(_read_at, stack.enter_context(archive.open(entry)))
        else:
            stream = stack.enter_context(Path(path).open("rb", buffering=0))
            yield os.fstat(stream.fileno()).st_size, partial(_read_at, stream)


@lru_cache(maxsize=4)
def _open_zip(path: str, _stamp: str, _process: int) -> zipfile.ZipFile:
    """Kept, since opening reads its whole list of files. A fork must not share its position."""
    return zipfile.ZipFile(path)


def read(href: str) -> bytes:
    """A whole document, such as a list, a catalogue or a VRT."""
    if web.is_web(href):
        return web.download(href)
    with open_bytes(href) as (size, read_range):
        return read_range(0, size)


def is_vrt(href: str) -> bool:
    return hrefs.suffix(href) == ".vrt" and (in_local_zip(href) or not hrefs.split(href).prefix)


def read_vrt(href: str, depth: int = 0) -> tuple[list[str], str]:
    """Every file under a VRT, in order, and its text without their names."""
    direct, text = _parse_vrt(href, stamp(href))
    members = []
    for member in direct:
        members.append(member)
        if is_vrt(member) and not hrefs.is_remote(member) and depth < _MOST_NESTED:
            nested, nested_text = read_vrt(member, depth + 1)
            members, text = members + nested, text + nested_text
    return list(dict.fromkeys(members)), text


@lru_cache(maxsize=256)
def _parse_vrt(href: str, _stamp: str) -> tuple[list[str], str]:
    try:
        root = ElementTree.fromstring(read(href))
    except ElementTree.ParseError:
        return [], ""  # GDAL says what is wrong with it.
    names = []
    for element in root.iter():
        if element.tag in ("SourceFilename", "SourceDataset") and element.text:
            names.append((element.text.strip(), element.get("relativeToVRT") == "1"))
            element.clear()
    members = [
        hrefs.resolve(name, href) if is_relative else hrefs.normalise(name)
        for name, is_relative in dict.fromkeys(names)
    ]
    return members, ElementTree.tostring(root, encoding="unicode")


def _read_at(stream: IO[bytes], offset: int, length: int) -> bytes:
    stream.seek(offset)
    return stream.read(length)
