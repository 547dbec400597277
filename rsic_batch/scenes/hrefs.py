"""An href says where a raster is: a path, a URL, or GDAL's name for something inside a file.

It is always valid UTF-8, so that it can be stored. A path that is not becomes a `file://` URL.
"""

import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin

from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.web import is_web
from rsic_batch.storage import forward_slashes, is_url, is_utf8

_NETWORK_PREFIXES = {"/vsis3/": "s3://", "/vsigs/": "gs://", "/vsicurl/": ""}
_DRIVER = r"(?:NETCDF|HDF[45]\w*|ZARR|GPKG|GTIFF_DIR|NITF_IM|SENTINEL2_\w+)"
_CONTAINERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(/vsi(?:zip|tar)/\{)(.+)(\}.*)",
        r"(/vsi(?:zip|tar)/)(.+?\.(?:zip|kmz|tar|tgz|tar\.gz))(/.*|)",
        r"(/vsigzip/)(.+)()",
        rf'({_DRIVER}:")(.+)(".*)',
        rf"({_DRIVER}:(?:\d+:)?)((?:\w+://)?[^:]+)(:.*|)",
    )
]


class Parts(NamedTuple):
    """`NETCDF:"/a.nc":red` is ('NETCDF:"', '/a.nc', '":red'). A plain href is all `file`."""

    prefix: str
    file: str
    inner: str


def split(href: str) -> Parts:
    if href.startswith("/") and not href.startswith("/vsi"):
        return Parts("", href, "")
    match = next(filter(None, (pattern.fullmatch(href) for pattern in _CONTAINERS)), None)
    return Parts(*match.groups()) if match else Parts("", href, "")


def normalise(typed: str) -> str:
    """The href of what a user typed. A link keeps its name, since its sidecars lie beside it."""
    prefix, file, inner = Parts("", typed, "") if os.path.lexists(typed) else split(typed)
    for gdal_prefix, scheme in _NETWORK_PREFIXES.items():
        for spelling in (gdal_prefix, gdal_prefix[1:]) if prefix else (gdal_prefix,):
            if file.startswith(spelling):
                file = scheme + file.removeprefix(spelling)
    if local := local_path(file):
        path = Path(local).expanduser()
        file = from_path(path.resolve() if path.name == ".." else path.parent.resolve() / path.name)
    return prefix + file + inner


def from_path(path: str | Path) -> str:
    """The href of an absolute path."""
    return forward_slashes(path) if is_utf8(str(path)) else Path(path).as_uri()


def local_path(file: str) -> str | None:
    """What the operating system calls the `file` part of an href. None if it is remote."""
    if file.startswith("file://"):
        path = file.removeprefix("file://")
        return path if os.path.lexists(path) else unquote(path, errors="surrogateescape")
    return None if is_url(file) or file.startswith("/vsi") else file


def is_remote(href: str) -> bool:
    return local_path(split(href).file) is None


def suffix(href: str) -> str:
    """In lower case, with its dot."""
    return posixpath.splitext(public_name(href))[1].lower()


def resolve(written: str, document: str) -> str:
    """Where an address that is written in a list, a catalogue or a VRT points."""
    prefix, file, inner = split(written)
    outer = split(document)
    if is_url(file) or file.startswith(("/vsi", "~")):
        return normalise(written)
    if is_web(document):
        return prefix + urljoin(document, file) + inner
    if outer.prefix and not file.startswith("/"):
        return outer.prefix + outer.file + _beside(outer.inner, written)
    if path := local_path(outer.file):
        return prefix + from_path(os.path.normpath(Path(path).parent / file)) + inner
    scheme, _, key = document.partition("://")
    return f"{prefix}{scheme}://{_beside(key, file)}{inner}"


def gdal_path(href: str) -> str:
    prefix, file, inner = split(href)
    if is_web(file):
        file = f"/vsicurl/{file}"
    elif file.startswith(("s3://", "gs://")):
        file = f"/vsi{file[:2]}/{file[5:]}"
    elif file.startswith("file://"):
        # rasterio takes only UTF-8, and this file system of GDAL's decodes percent signs.
        file = "/vsicached?file=" + quote(local_path(file) or "", errors="surrogateescape")
    return prefix + file + inner


def world_files(href: str) -> list[str]:
    """The names that a raster's world file may have: for a.tif, a.tfw, a.tifw and a.wld."""
    stem, _, ending = href.rpartition(".")
    return [f"{stem}.{each}" for each in (f"{ending[:1]}{ending[-1:]}w", f"{ending}w", "wld")]


def _beside(path: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
