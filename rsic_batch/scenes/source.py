"""One scene as the user named it, and how to know it again without opening it in GDAL."""

import hashlib
import zlib
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field, field_serializer

from rsic_batch.errors import InputError
from rsic_batch.scenes import files, web
from rsic_batch.scenes.hrefs import is_remote, split, world_files
from rsic_batch.scenes.redaction import public_name

_BLOCK = 2**13
_LEAST_STRETCH = 4 * _BLOCK  # A file whose blocks would be closer than this is read whole.
_FEW_BLOCKS, _MANY_BLOCKS = 3, 64
_TRIES = 8  # Blocks read in one stretch of a file before it is taken to be all fill.
_MOST_FILES_IN_DETAIL = 32


class Content(NamedTuple):
    """Digests of samples of a scene's files. Names and times are left out."""

    files: tuple[str, ...]  # A few blocks of each file of pixels, the same wherever it is stored.
    layout: str  # How a VRT arranges them. Empty for any other scene.
    detail: str  # Many more blocks. Empty where each would be a request.


class Source(BaseModel, frozen=True):
    name: str = Field(description="An href, without credentials or query")
    hrefs: tuple[str, ...] = Field(
        repr=False, description="One raster, or one for each of red, green and blue"
    )
    acquired: datetime | None = None
    bands: tuple[int, ...] | None = Field(
        default=None, description="Red, green and blue, by the catalogue or the files' names"
    )
    # What the listing of a bucket has told already, which saves requests.
    listed_stamp: str | None = Field(default=None, exclude=True)
    may_have_sidecars: bool = Field(default=True, exclude=True)
    # One file of a product whose red, green and blue files cannot be told or found.
    is_one_band: bool = Field(default=False, exclude=True)
    # One of a catalogue's items, and why it cannot be captioned if that is already known.
    is_chosen: bool = Field(default=False, exclude=True)
    problem: str | None = Field(default=None, exclude=True)

    @classmethod
    def of(cls, href: str) -> "Source":
        return cls(name=public_name(href), hrefs=(href,))

    @field_serializer("hrefs")
    def _without_secrets(self, hrefs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(public_name, hrefs))

    @property
    def is_remote(self) -> bool:
        return is_remote(self.hrefs[0])

    @property
    def is_vrt(self) -> bool:
        return files.is_vrt(self.hrefs[0])

    @property
    def members(self) -> list[str]:
        """The files that a VRT is made of. Empty for any other scene."""
        return files.read_vrt(self.hrefs[0])[0] if self.is_vrt else []

    @cached_property
    def stamp(self) -> str:
        """Changes with the size or time of any file that decides the scene's pixels or place."""
        href = split(self.hrefs[0]).file
        own = [self.listed_stamp] if self.listed_stamp else [files.stamp(h) for h in self.hrefs]
        if not self.is_remote:
            own += files.stamps([f"{href}.msk", *world_files(href)])
            if self.is_vrt:
                own += files.stamps([href, *(m for m in self.members if not is_remote(m))])
            sidecars = [f"{href}.aux.xml"]
        elif self.may_have_sidecars and not web.is_web(href):
            sidecars = [f"{href}.aux.xml", world_files(href)[0]]
        else:
            sidecars = []
        return digest(*own) + "".join(map(digest, files.stamps(sidecars)))

    @cached_property
    def content(self) -> Content:
        """Reads at most a few MB of a file on a disk, and a few ranges of a remote one."""
        pixels = [m for m in self.members if is_remote(m) or not files.is_vrt(m)] or self.hrefs
        try:
            coarse = tuple(
                member_digest(href) if self.is_vrt and is_remote(href) else _sample(href)
                for href in pixels
            )
        except InputError as error:
            if self.is_vrt:
                raise InputError(f"{self.name} lacks a member: {error}") from None
            raise
        layout = digest(files.read_vrt(self.hrefs[0])[1]) if self.is_vrt else ""
        if len(pixels) > _MOST_FILES_IN_DETAIL or any(map(is_remote, pixels)):
            return Content(coarse, layout, "")
        detail = [_sample(href, _MANY_BLOCKS) for href in pixels]
        if files.stamps([mask := f"{self.hrefs[0]}.msk"]):
            with suppress(InputError):  # Of a file in a zip, only the zip is known to exist.
                detail.append(_sample(mask, _MANY_BLOCKS))
        return Content(coarse, layout, digest(*detail))


def digest(*texts: str) -> str:
    return hashlib.blake2b(" ".join(texts).encode(), digest_size=7).hexdigest()


def member_digest(href: str) -> str:
    """A VRT may have thousands of remote members, so those go by name."""
    return digest(public_name(href))


def _sample(href: str, blocks: int = _FEW_BLOCKS) -> str:
    """A digest of a file's size and of evenly spread blocks, which cover a small file whole."""
    prefix, file, inner = split(href)
    within = "" if files.in_local_zip(href) else (prefix.upper() + inner).replace('"', "")
    if Path(file).is_dir():  # A Zarr store has no one file to sample.
        return digest(within, Path(file).name)
    with files.open_bytes(href) as (size, read):
        hashed = hashlib.sha256(f"{within} {size}".encode())
        if size <= blocks * _LEAST_STRETCH:
            hashed.update(read(0, size))
        else:
            stretch = size // blocks
            for start in range(0, blocks * stretch, stretch):
                for offset in range(start, start + stretch, max(stretch // _TRIES, _BLOCK)):
                    block = read(offset, min(_BLOCK, size - offset))
                    hashed.update(zlib.crc32(block).to_bytes(4))
                    if len(set(block[::127])) > 8:  # Fill tells no scene from another.
                        break
            if blocks > _FEW_BLOCKS:  # GDAL appends what it rewrites.
                hashed.update(read(size - _BLOCK, _BLOCK))
    return hashed.hexdigest()[:14]
