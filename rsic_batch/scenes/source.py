"""One scene as the user named it, before its file is opened."""

import hashlib
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pyarrow import fs
from pydantic import BaseModel, Field, field_serializer

from rsic_batch.errors import InputError
from rsic_batch.scenes import web
from rsic_batch.scenes.gdal import open_raster
from rsic_batch.scenes.redaction import public_name
from rsic_batch.storage import is_url, locate


class Source(BaseModel, frozen=True):
    name: str = Field(description="Absolute path or URL, without credentials or query")
    hrefs: tuple[str, ...] = Field(
        repr=False, description="One raster, or one for each of red, green and blue"
    )
    acquired: datetime | None = None
    bands: tuple[int, ...] | None = Field(
        default=None, description="Red, green and blue, by the catalogue"
    )
    # What the listing of a bucket has told already, which saves requests.
    listed_stamp: str | None = Field(default=None, exclude=True)
    may_have_sidecars: bool = Field(default=True, exclude=True)

    @field_serializer("hrefs")
    def _without_secrets(self, hrefs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(public_name, hrefs))

    @cached_property
    def id(self) -> str:
        return _digest(self.name)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the scene's files do. No pixels are read."""
        stamps = [self.listed_stamp] if self.listed_stamp else [_stamp(h) for h in self.hrefs]
        return _digest(" ".join([*stamps, *self._companion_stamps()]))

    def _companion_stamps(self) -> list[str]:
        """Local files that also decide the result. Not .aux.xml or .ovr: a GIS writes those."""
        path = self.hrefs[0]
        if is_url(path):
            return []
        files = [f"{path}.msk", *world_files(path)]
        if path.lower().endswith(".vrt"):
            with suppress(InputError), open_raster(self) as dataset:
                files += [file for file in dataset.files if not file.endswith((".xml", ".ovr"))]
        return [_stamp(file) for file in files if Path(file).is_file()]


def world_files(href: str) -> list[str]:
    """The names that a raster's world file may have: for a.tif, a.tfw, a.tifw and a.wld."""
    stem, _, suffix = href.rpartition(".")
    return [f"{stem}.{ending}" for ending in (f"{suffix[:1]}{suffix[-1:]}w", f"{suffix}w", "wld")]


def stamp_of(info: fs.FileInfo) -> str:
    # A bucket's listing gives milliseconds, but a request for one object only seconds.
    return f"{info.size}@{info.mtime_ns // 10**9}"


def _stamp(href: str) -> str:
    if web.is_web(href):
        return web.version_of(href)
    try:
        if not is_url(href):
            status = Path(href).stat()
            return f"{status.st_size}@{status.st_mtime_ns}"
        info = locate(href).info()
    except OSError as error:
        raise InputError(f"{href} cannot be read: {error}. Check the path and access.") from None
    if not info.is_file:
        raise InputError(f"{href} does not exist. Check the path.")
    return stamp_of(info)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=7).hexdigest()
