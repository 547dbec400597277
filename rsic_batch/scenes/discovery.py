"""Turns what the user typed (files, folders, globs, lists, URLs, STAC) into sources."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from rsic_batch.errors import InputError
from rsic_batch.scenes import stac, web
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import Source, stamp_of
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
        info = location.info()
        if info.is_file:
            return _file(location.url if is_url(argument) else _absolute(argument), in_list)
        if not location.exists():
            raise InputError(f"{location} does not exist. Check the path.")
        return _scenes_among(dict(_walk(location)), argument)
    except OSError as error:
        raise InputError(
            f"{public_name(argument)} cannot be read: {error}. Check the path and access."
        ) from None


def _file(href: str, in_list: bool = False) -> list[Source]:
    if _is_stac(href):
        return stac.sources(href, _read(href))
    if _suffix(href) in _LIST_SUFFIXES and not in_list:
        return _listed(href)
    return [Source(name=public_name(href), hrefs=(href,))]


def _listed(href: str) -> list[Source]:
    """One argument a line. Relative paths start from the list's own folder."""
    lines = (line.strip() for line in _read(href).decode("utf-8-sig", "replace").splitlines())
    entries = [stac.resolve(line, href) for line in lines if line and not line.startswith("#")]
    if not entries:
        raise InputError(f"{public_name(href)} lists no scene. Put one path or URL on each line.")
    return [source for entry in entries for source in _expand(entry, in_list=True)]


def _matches(pattern: str) -> list[Source]:
    files: dict[str, str | None] = {}
    if is_url(pattern):
        if "=" in pattern.partition("?")[2]:
            locate(pattern)  # A query, not a wildcard: refused without being shown.
        folder = locate(_WILDCARD.split(pattern)[0].rpartition("/")[0])
        parts = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
        regex = re.sub(
            r"\*\*/?|\[[^]]+]|.",
            lambda m: parts.get(
                m[0], re.escape(m[0]) if len(m[0]) == 1 else m[0].replace("!", "^")
            ),
            pattern,
        )
        files = {url: stamp for url, stamp in _walk(folder) if re.fullmatch(regex, url)}
    else:
        for match in glob.glob(os.path.expanduser(pattern), recursive=True):  # noqa: PTH111, PTH207
            is_folder = Path(match).is_dir()
            files |= dict(_walk(locate(match))) if is_folder else {_absolute(match): None}
    if _is_stac(pattern) and files:
        return [source for href in sorted(files) for source in _file(href)]
    return _scenes_among(files, pattern)


def _walk(folder: Location) -> Iterator[tuple[str, str | None]]:
    """Each file under a folder, with its stamp if it is in a bucket. Hidden ones are left out."""
    for entry in folder.entries(recursive=True):
        relative = entry.path.removeprefix(folder.path).lstrip("/")
        if entry.is_file and not any(part.startswith(".") for part in relative.split("/")):
            yield (folder / relative).url, None if folder.is_local else stamp_of(entry)


def _scenes_among(files: dict[str, str | None], where: str) -> list[Source]:
    stems = {_stem(href) for href in files if _places_a_picture(href)}
    only_pictures = not any(_suffix(href) in _RASTER_SUFFIXES for href in files)
    hrefs = [
        href
        for href in sorted(files)
        if _suffix(href) in _RASTER_SUFFIXES
        # Beside real scenes, a picture with no world file is a preview.
        or (_suffix(href) in _PICTURE_SUFFIXES and (only_pictures or _stem(href) in stems))
    ]
    if not hrefs:
        raise InputError(
            f"No raster was found in {where}. Check the path, and that the files end in one of "
            f"{' '.join(sorted(_RASTER_SUFFIXES | _PICTURE_SUFFIXES))}; name any other file itself."
        )
    return [Source(name=href, hrefs=(href,), listed_stamp=files[href]) for href in hrefs]


def _places_a_picture(href: str) -> bool:
    return href.lower().endswith((".wld", ".jgw", ".jpgw", ".pgw", ".pngw", ".aux.xml"))


def _stem(href: str) -> str:
    return href.removesuffix(".aux.xml").rpartition(".")[0]


def _suffix(href: str) -> str:
    return PurePosixPath(public_name(href)).suffix.lower()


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
