"""Turns what the user typed (files, folders, zips, globs, lists, URLs, STAC) into sources."""

import glob
import json
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from pyarrow.fs import FileType

from rsic_batch.errors import InputError
from rsic_batch.scenes import files, hrefs, stac, web
from rsic_batch.scenes.bands import Bands
from rsic_batch.scenes.products import join_bands
from rsic_batch.scenes.redaction import public_name
from rsic_batch.scenes.source import Source
from rsic_batch.storage import is_url, locate

_RASTER_SUFFIXES = {".tif", ".tiff", ".gtiff", ".jp2", ".j2k", ".vrt", ".img", ".ntf", ".nitf"}
_PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png"}
_LIST_SUFFIXES = {".txt", ".lst", ".list"}
_STAC_SUFFIXES = {".json", ".geojson"}
_FILE_SUFFIXES = _RASTER_SUFFIXES | _PICTURE_SUFFIXES | _LIST_SUFFIXES | {".zip"}
_API_PATH = re.compile(r"/(items(/[^/]+)?|search|collections/[^/]+)/?$")
_WILDCARD = re.compile(r"[*?\[]")


def find_sources(
    arguments: Sequence[str | os.PathLike[str]],
    bands: Bands | None = None,
    query: stac.Query | None = None,
) -> list[Source]:
    """Every scene that the arguments name, in the order given, and each name once.

    `bands` chooses among the files of a product that has one file a band, and `query` among the
    items of a STAC catalogue or search.
    """
    if not arguments:
        raise InputError("No scene was given. Name a raster file, a folder or a URL.")
    sources: dict[str, Source] = {}
    for argument in arguments:
        for source in _expand(os.fspath(argument), query or stac.Query()):
            if sources.setdefault(source.name, source).hrefs != source.hrefs:
                raise InputError(
                    f"Two scenes are both called {source.name} once their credentials and query "
                    "are removed. Give only one, or download them under different names."
                )
    if not sources:
        raise InputError("No STAC item is within --aoi and --acquired. Widen them, or the search.")
    return join_bands(list(sources.values()), bands, cache(_rasters_in))


def _expand(argument: str, query: stac.Query, in_list: bool = False) -> list[Source]:
    document, _, item_id = argument.partition("#")
    if item_id and _is_stac(document) and (is_url(document) or Path(document).is_file()):
        document = hrefs.normalise(document)
        return stac.sources(document, stac.Query(), item_id)
    href = hrefs.normalise(argument)
    prefix, file, inner = hrefs.split(href)
    path = hrefs.local_path(file)
    with files.reading(href):
        if prefix:
            files.stamp(href)
            is_folder = prefix == "/vsizip/" and not hrefs.suffix(inner)
            return _scenes_among(_walk(href), href) if is_folder else [Source.of(href)]
        if web.is_web(href):
            return _file(href, query, in_list)
        # A path that exists wins over the pattern that it looks like: "scene[1].tif".
        if _WILDCARD.search(argument) and not (path and os.path.lexists(path)):
            return _matches(path or href, query)
        if path:
            Path(path).stat()
            is_file = not Path(path).is_dir()
        elif in_list and hrefs.suffix(locate(href).url) in _RASTER_SUFFIXES:
            is_file = True  # Planning checks it, and does so in parallel.
        elif not (is_file := locate(href).is_file()) and not locate(href).exists():
            raise FileNotFoundError
        return _file(href, query, in_list) if is_file else _scenes_among(_walk(href), href)


def _file(href: str, query: stac.Query, in_list: bool = False) -> list[Source]:
    if _is_stac(href):
        return stac.sources(href, query)
    if hrefs.suffix(href) in _LIST_SUFFIXES and not in_list:
        return _listed(href, query)
    if hrefs.suffix(href) == ".zip":
        return _scenes_among(_in_zip(href), href)
    return [Source.of(href)]


def _listed(href: str, query: stac.Query) -> list[Source]:
    """One argument a line. Relative paths start from the list's own folder."""
    content = files.read(href)
    try:
        # Windows writes UTF-16 with a mark, and "Copy as path" adds quotes.
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeDecodeError:
        raise InputError(f"{public_name(href)} is no text. Save it as UTF-8.") from None
    lines = [line.strip() for line in text.splitlines()]
    entries = [re.sub(r"""^(["'])(.*)\1$""", r"\2", line) for line in lines if line[:1] not in "#"]
    if not entries:
        raise InputError(f"{public_name(href)} lists no scene. Put one path or URL on each line.")
    listed = (hrefs.resolve(entry, href) for entry in entries)
    return [source for each in listed for source in _expand(each, query, in_list=True)]


def _matches(pattern: str, query: stac.Query) -> list[Source]:
    """Brackets match themselves too, since folders have them in their names."""
    found: list[Source] = []
    if is_url(pattern):
        if "=" in pattern.partition("?")[2]:
            locate(pattern)  # A query, not a wildcard: this refuses it without showing it.
        folder = _WILDCARD.split(pattern)[0].rpartition("/")[0]
        found = [file for file in _walk(folder) if _as_regex(pattern).fullmatch(file.name)]
    else:
        root = next(folder for folder in Path(pattern).parents if folder.is_dir())
        rest = Path(pattern).relative_to(root).as_posix()
        if "**" in rest:  # glob would go round a link to a parent folder again and again.
            regex = _as_regex(rest, "(/.*)?")
            paths = {
                p for p in _paths_under(root) if regex.fullmatch(p.relative_to(root).as_posix())
            }
        else:
            spellings = rest, rest.replace("[", "[[]")
            paths = {root / p for s in spellings for p in glob.glob(s, root_dir=root)}  # noqa: PTH207
        for path in paths:
            href = hrefs.normalise(str(path))
            found += _walk(href) if path.is_dir() else [Source.of(href)]
    if _is_stac(pattern) and found:
        return [s for href in sorted(file.name for file in found) for s in _file(href, query)]
    return _scenes_among(found, pattern if is_url(pattern) else hrefs.from_path(pattern))


def _as_regex(pattern: str, ending: str = "") -> re.Pattern[str]:
    """As in a shell, and unlike in fnmatch, `*` stays within one folder."""
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(token: re.Match[str]) -> str:
        text = token[0]
        if len(text) > 2 and text.startswith("["):
            choices = re.sub(r"(\w)\\-(\w)", _range, re.escape(text[1:-1].removeprefix("!")))
            return f"([{'^' * (text[1] == '!')}{choices}]|{re.escape(text)})"
        return wildcards.get(text, re.escape(text))

    return re.compile(re.sub(r"\*\*/?|\[!?[^]!][^]]*]|.", translate, pattern) + ending)


def _range(ends: re.Match[str]) -> str:
    return f"{ends[1]}-{ends[2]}" if ends[1] <= ends[2] else ends[0]


def _walk(folder: str, recursive: bool = True) -> list[Source]:
    """Every file under a folder, except hidden ones."""
    prefix, file, _ = hrefs.split(folder)
    if prefix:
        return [each for each in _in_zip(file) if each.name.startswith(f"{folder.rstrip('/')}/")]
    if path := hrefs.local_path(folder):
        paths = _paths_under(Path(path).resolve()) if recursive else Path(path).iterdir()
        return [Source.of(hrefs.from_path(each)) for each in paths]
    place, entries = locate(folder), {}
    for entry in place.entries(recursive):
        relative = entry.path.removeprefix(place.path).lstrip("/")
        if entry.type != FileType.Directory and "/." not in f"/{relative}":
            entries[(place / relative).url] = entry
    families = Counter(map(_family, entries))
    return [
        Source(
            name=url,
            hrefs=(url,),
            listed_stamp=files.listed_stamp(entry),
            may_have_sidecars=families[_family(url)] > 1,
        )
        for url, entry in entries.items()
    ]


def _paths_under(root: Path) -> Iterator[Path]:
    """Each folder is entered once, and by a link only if there is no other way to it."""
    seen, real = set(), [root]
    linked: list[Path] = []
    while real or linked:
        folder = (real or linked).pop()
        if (target := folder.resolve()) in seen:
            continue
        seen.add(target)
        with files.reading(hrefs.from_path(folder)), os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name, reverse=True):
                if entry.name.startswith("."):
                    continue
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                    (linked if entry.is_symlink() else real).append(Path(entry))
                else:
                    yield Path(entry)


def _in_zip(href: str) -> list[Source]:
    if web.is_web(href):
        raise InputError(f"{public_name(href)} is a zip on the web. Download it and give its path.")
    path = hrefs.local_path(href)
    with (
        files.reading(href),
        Path(path).open("rb") if path else locate(href).open() as stream,
        zipfile.ZipFile(stream) as archive,
    ):
        names = [name for name in archive.namelist() if "/." not in f"/{name}"]
    return [Source.of(f"/vsizip/{href}/{name}") for name in names]


def _rasters_in(folder: str) -> list[Source]:
    """None where a folder cannot be listed, as on the web."""
    with suppress(InputError, OSError):
        return [f for f in _walk(folder, False) if hrefs.suffix(f.name) in _RASTER_SUFFIXES]
    return []


def _scenes_among(found: list[Source], where: str) -> list[Source]:
    """A zip or a link that is broken may hide scenes, so it stays for planning to report."""
    listed, broken = [], []
    for file in found:
        if hrefs.suffix(file.name) == ".zip" and not hrefs.split(file.name).prefix:
            try:
                listed += _in_zip(file.name)
            except InputError:
                broken.append(Source.of(f"/vsizip/{file.name}"))
        elif not hrefs.suffix(file.name) and _dangles(file.name):
            broken.append(file)
        else:
            listed.append(file)
    names = {file.name.lower() for file in listed}
    has_rasters = any(hrefs.suffix(name) in _RASTER_SUFFIXES for name in names)

    def is_scene(name: str) -> bool:
        if hrefs.suffix(name) not in _PICTURE_SUFFIXES:
            return hrefs.suffix(name) in _RASTER_SUFFIXES
        # Beside real scenes, a picture that no sidecar places is a preview.
        sidecars = [*hrefs.world_files(name), f"{name}.aux.xml"]
        return not has_rasters or any(sidecar.lower() in names for sidecar in sidecars)

    scenes = [file for file in listed if is_scene(file.name)] + broken
    if not scenes:
        raise InputError(
            f"No raster was found in {where}. Check the path, and that the files end in one of "
            f"{' '.join(sorted(_RASTER_SUFFIXES | _PICTURE_SUFFIXES))}; name any other file itself."
        )
    # Of the names of one scene, the first is kept.
    return sorted(scenes, key=lambda file: (os.path.islink(file.name), file.name))  # noqa: PTH114


def _dangles(href: str) -> bool:
    return os.path.islink(href) and not os.path.exists(href)  # noqa: PTH110, PTH114


def _family(href: str) -> str:
    """What a raster and its sidecars have in common."""
    folder, _, name = href.rpartition("/")
    return f"{folder}/{name.partition('.')[0]}"


def _is_stac(href: str) -> bool:
    suffix = hrefs.suffix(href)
    in_an_api = web.is_web(href) and _API_PATH.search(public_name(href))
    return suffix in _STAC_SUFFIXES or bool(in_an_api and suffix not in _FILE_SUFFIXES)
