"""Turns what the user typed (files, folders, globs, lists, URLs, STAC) into sources."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyarrow.fs import FileType

from rsic_batch.errors import InputError
from rsic_batch.scenes import stac, web
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import Source, stamp_of, world_files
from rsic_batch.storage import Location, is_url, locate

_RASTER_SUFFIXES = {".tif", ".tiff", ".gtiff", ".jp2", ".j2k", ".vrt", ".img", ".ntf", ".nitf"}
_PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png"}
_LIST_SUFFIXES = {".txt", ".lst", ".list"}
_STAC_SUFFIXES = {".json", ".geojson"}
_WILDCARD = re.compile(r"[*?\[]")


def find_sources(arguments: Sequence[str | Path]) -> list[Source]:
    """Every scene that the arguments name, once, in the order given."""
    if not arguments:
        raise InputError("No scene was given. Name a raster file, a folder or a URL.")
    sources: dict[str, Source] = {}
    for argument in arguments:
        for source in _expand(str(argument)):
            if sources.setdefault(source.name, source).hrefs != source.hrefs:
                raise InputError(
                    f"Two scenes are both called {source.name} once their credentials and query "
                    "are removed. Give only one, or download them under different names."
                )
    return list(sources.values())


def _expand(argument: str, in_list: bool = False) -> list[Source]:
    document, _, item_id = argument.partition("#")
    if item_id and _is_stac(document) and (is_url(document) or Path(document).is_file()):
        return stac.sources(_absolute(document), _read(document), item_id)
    try:
        if web.is_web(argument):
            return _file(argument, in_list)
        # A path that exists wins over the pattern that it looks like: "scene[1].tif".
        if _WILDCARD.search(argument) and (is_url(argument) or not Path(argument).exists()):
            return _matches(argument)
        location = locate(argument)
        if in_list and not location.is_local and _suffix(argument) in _RASTER_SUFFIXES:
            return [_source(location.url)]  # Planning checks it, and does so in parallel.
        info = location.info()
        if info.is_file:
            return _file(location.url if is_url(argument) else _absolute(argument), in_list)
        if not location.exists():
            raise InputError(f"{location} does not exist. Check the path.")
        return _scenes_among(_walk(location), argument)
    except OSError as error:
        raise InputError(
            f"{public_name(argument)} cannot be read: {error}. Check the path and access."
        ) from None


def _file(href: str, in_list: bool = False) -> list[Source]:
    if _is_stac(href):
        return stac.sources(href, _read(href))
    if _suffix(href) in _LIST_SUFFIXES and not in_list:
        return _listed(href)
    return [_source(href)]


def _listed(href: str) -> list[Source]:
    """One argument a line. Relative paths start from the list's own folder."""
    lines = (line.strip() for line in _read(href).decode("utf-8-sig", "replace").splitlines())
    entries = [stac.resolve(line, href) for line in lines if line and not line.startswith("#")]
    if not entries:
        raise InputError(f"{public_name(href)} lists no scene. Put one path or URL on each line.")
    return [source for entry in entries for source in _expand(entry, in_list=True)]


def _matches(pattern: str) -> list[Source]:
    files: list[Source] = []
    if is_url(pattern):
        if "=" in pattern.partition("?")[2]:
            locate(pattern)  # A query, not a wildcard: this refuses it without showing it.
        folder = locate(_WILDCARD.split(pattern)[0].rpartition("/")[0])
        regex = re.compile(re.sub(r"\*\*/?|\[[^]]+]|.", _as_regex, pattern))
        files = [file for file in _walk(folder) if regex.fullmatch(file.name)]
    else:
        for match in glob.glob(os.path.expanduser(pattern), recursive=True):  # noqa: PTH111, PTH207
            files += _walk(locate(match)) if Path(match).is_dir() else [_source(_absolute(match))]
    if _is_stac(pattern) and files:
        return [source for href in sorted(file.name for file in files) for source in _file(href)]
    return _scenes_among(files, pattern)


def _as_regex(token: re.Match[str]) -> str:
    """As in a shell, and unlike in fnmatch, `*` stays within one folder."""
    if len(token[0]) > 2 and token[0].startswith("["):
        return token[0].replace("[!", "[^")
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    return wildcards.get(token[0], re.escape(token[0]))


def _walk(folder: Location) -> list[Source]:
    """Every file under a folder, except hidden ones."""
    files = {}
    for entry in folder.entries(recursive=True):
        relative = entry.path.removeprefix(folder.path).lstrip("/")
        if entry.type != FileType.Directory and "/." not in f"/{relative}":
            files[(folder / relative).url] = entry
    if folder.is_local:
        return [_source(href) for href in files]
    families = Counter(map(_family, files))
    return [
        _source(url, listed_stamp=stamp_of(entry), may_have_sidecars=families[_family(url)] > 1)
        for url, entry in files.items()
    ]


def _scenes_among(files: list[Source], where: str) -> list[Source]:
    names = {file.name.lower() for file in files}
    has_rasters = any(_suffix(name) in _RASTER_SUFFIXES for name in names)

    def is_scene(name: str) -> bool:
        if _suffix(name) not in _PICTURE_SUFFIXES:
            return _suffix(name) in _RASTER_SUFFIXES
        # Beside real scenes, a picture that no sidecar places is a preview.
        sidecars = [*world_files(name), f"{name}.aux.xml"]
        return not has_rasters or any(sidecar.lower() in names for sidecar in sidecars)

    scenes = sorted((file for file in files if is_scene(file.name)), key=lambda file: file.name)
    if not scenes:
        raise InputError(
            f"No raster was found in {where}. Check the path, and that the files end in one of "
            f"{' '.join(sorted(_RASTER_SUFFIXES | _PICTURE_SUFFIXES))}; name any other file itself."
        )
    return scenes


def _source(href: str, **known: Any) -> Source:
    return Source(name=public_name(href), hrefs=(href,), **known)


def _family(href: str) -> str:
    """What a raster and its sidecars have in common."""
    folder, _, name = href.rpartition("/")
    return f"{folder}/{name.partition('.')[0]}"


def _suffix(href: str) -> str:
    return Path(public_name(href)).suffix.lower()


def _is_stac(href: str) -> bool:
    suffix = _suffix(href)
    in_an_api = web.is_web(href) and re.search(r"/(items(/[^/]*)?|search)$", public_name(href))
    return suffix in _STAC_SUFFIXES or bool(in_an_api and suffix not in _RASTER_SUFFIXES)


def _absolute(href: str) -> str:
    """A link to a file keeps its own name, because its sidecars lie beside the link."""
    if is_url(href):
        return href
    path = Path(href).expanduser()
    return str(path.parent.resolve() / path.name)


def _read(href: str) -> bytes:
    return web.download(href) if web.is_web(href) else locate(href).read()
