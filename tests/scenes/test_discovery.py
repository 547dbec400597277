import os
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio.shutil

from rsic_batch.errors import InputError
from rsic_batch.scenes import files, find_sources, open_scene
from tests.scenes.rasters import cut, ground, plan, read_scene, write

GROUND = ground(128, 128)


@pytest.fixture
def county(tmp_path, monkeypatch):
    names = "a.tif a.tif.aux.xml a.tif.ovr a.tfw a.jpg ._a.tif notes.txt x/a.tif x/B.JP2 x/c[1].tif"
    for name in [*names.split(), "x/d.png", "x/d.pgw", ".trash/e.tif"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def found(*arguments):
    return [str(Path(source.name).relative_to(Path.cwd())) for source in find_sources(arguments)]


def test_a_folder_gives_its_scenes_without_sidecars_or_previews(county):
    assert found(".") == ["a.tif", "x/B.JP2", "x/a.tif", "x/c[1].tif", "x/d.png"]


def test_globs_and_repeats(county):
    assert found("**/a.*") == ["a.tif", "x/a.tif"]
    assert found("x/c[1].tif", "a.tif", "x/../a.tif", f"file://{county}/a.tif") == [
        "x/c[1].tif",
        "a.tif",
    ]


def test_a_list_is_read_from_its_own_folder(county):
    (county / "x/list.txt").write_text("# north\r\na.tif\r\n\r\n../*.tif\r\n", encoding="utf-8-sig")
    assert found("x/list.txt") == ["x/a.tif", "a.tif"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("missing.tif", r"missing\.tif does not exist"),
        ("*.jp2", "No raster was found"),
        ("notes.txt", "lists no scene"),
        ("ftp://host/a.tif", "ftp:// cannot be used"),
    ],
)
def test_an_argument_that_names_nothing_is_refused(county, argument, message):
    with pytest.raises(InputError, match=message):
        find_sources([argument])


def test_the_stamp_follows_members_and_sidecars_and_the_content_only_bytes(tmp_path):
    def stamps_and_contents():
        sources = find_sources([tmp_path])
        return np.array([s.stamp for s in sources]), [s.content for s in sources]

    rasterio.shutil.copy(write(tmp_path / "a.tif", GROUND), tmp_path / "m.vrt", driver="VRT")
    first, content = stamps_and_contents()
    os.utime(tmp_path / "a.tif", (0, 0))
    stamps, same_content = stamps_and_contents()
    assert (stamps != first).all()
    assert same_content == content
    for sidecar in ("a.tfw", "a.tif.aux.xml"):
        (tmp_path / sidecar).write_text("")
        assert stamps[0] != (stamps := stamps_and_contents()[0])[0]
    write(tmp_path / "a.tif", GROUND[::-1])
    assert not set(stamps_and_contents()[1]) & set(content)


def test_content_is_told_from_a_small_part_of_a_large_file(tmp_path, monkeypatch):
    """Two dates of one swath: the same header and size, and mostly the same fill."""
    counts, read_at = [], files._read_at
    monkeypatch.setattr(files, "_read_at", lambda *a: counts.append(a[2]) or read_at(*a))
    pixels, contents = np.zeros((3, 4096, 4096), np.uint8), []
    for seed in (1, 2):
        pixels[:, 3500:3900] = ground(400, 4096, seed)
        contents.append(find_sources([write(tmp_path / f"{seed}.tif", pixels)])[0].content)
    assert contents[0].files != contents[1].files
    assert sum(counts) < 2 * pixels.size / 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8"])
def test_a_list_from_windows(county, encoding):
    (county / "x/é 1.tif").touch()
    lines = f"\"{county}/a.tif\"\r\n'é 1.tif'\r\n"
    (county / "x/list.txt").write_bytes(lines.encode(encoding))
    assert found("x/list.txt") == ["a.tif", "x/é 1.tif"]


@pytest.mark.parametrize(
    "pattern", ["d[1]/*.tif", "d[1]/**/*.tif", "*/../d[1]/?.tif", "**/d[1]/*", "d[1]/list.txt"]
)
def test_a_glob_under_a_folder_with_brackets(county, pattern):
    write(county / "d[1]/z.tif", GROUND)
    (county / "d[1]/list.txt").write_text("*.tif")
    assert found(pattern.replace("*/../", "d*/../")) == ["d[1]/z.tif"]


@pytest.mark.parametrize("argument", [".", "**/*.tif"])
def test_links_to_folders_are_followed_once(tmp_path, monkeypatch, argument):
    write(tmp_path / "in/x/a.tif", GROUND)
    write(tmp_path / "elsewhere/b.tif", GROUND)
    for name, target in {"loop": ".", "again": ".", "0": "x", "far": "../elsewhere"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    monkeypatch.chdir(tmp_path / "in")
    assert sorted(Path(s.name).name for s in find_sources([argument])) == ["a.tif", "b.tif"]


@pytest.mark.parametrize("name", ["a.tif", "drive"])
def test_a_dangling_link_says_so(tmp_path, name):
    (tmp_path / name).symlink_to("gone")
    for argument in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"{name} is a link to .*gone, which does not exist"):
            plan(argument)


@pytest.mark.parametrize(
    "argument",
    [".", "z.zip", "*.zip", "/vsizip/z.zip", "/vsizip/z.zip/in", "/vsizip/{z.zip}/in/a.tif"],
)
def test_a_raster_in_a_zip_is_read_with_its_sidecars(tmp_path, monkeypatch, argument):
    loose = write(tmp_path / "loose/in/a.tif", GROUND, profile="BASELINE")
    shutil.make_archive(tmp_path / "zipped/z", "zip", tmp_path / "loose")
    monkeypatch.chdir(tmp_path / "zipped")
    scene = plan(argument)
    assert np.array_equal(read_scene(scene).pixels, cut(GROUND))
    assert scene.source.content == plan(loose).source.content
    monkeypatch.chdir(tmp_path)
    assert open_scene(scene.name).footprint() == plan(loose).footprint()


def test_a_zips_list_of_files_is_read_once_for_all_its_scenes_until_it_changes(tmp_path):
    def contents(pixels):
        for name in "abc":
            write(tmp_path / f"loose/{name}.tif", pixels)
        sources = find_sources([shutil.make_archive(tmp_path / "z", "zip", tmp_path / "loose")])
        with mock.patch("zipfile.ZipFile", wraps=zipfile.ZipFile) as opened:
            found = [source.content for source in sources]
        assert opened.call_count == 1
        return found

    assert contents(GROUND) != contents(GROUND[::-1])


def test_a_broken_zip_is_named(tmp_path):
    (tmp_path / "z.zip").write_text("half a download")
    for argument in (tmp_path, tmp_path / "z.zip"):
        with pytest.raises(InputError, match=r"z\.zip cannot be"):
            plan(argument)


def test_each_variable_of_a_netcdf_file_is_a_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rasterio.shutil.copy(write(tmp_path / "a.tif", GROUND), "a.nc", driver="netCDF")
    first, second = plan("NETCDF:a.nc:Band1"), plan('NETCDF:"a.nc":Band2')
    assert first.name == f"NETCDF:{tmp_path}/a.nc:Band1"
    assert np.array_equal(read_scene(second).pixels, cut(GROUND[[1, 1, 1]]))
    assert plan('NETCDF:"a.nc":Band1').source.content == first.source.content
    assert first.source.content != second.source.content
    with pytest.raises(InputError, match=r"container.*a\.nc.*Band1"):
        plan("a.nc")


def test_names_that_are_not_utf_8(tmp_path):
    write(tmp_path / "x/a.tif", GROUND, profile="BASELINE")
    for name in ("a.tif", "a.tif.aux.xml"):
        (tmp_path / "x" / name).rename(tmp_path / "x" / os.fsdecode(b"caf\xe9 " + name.encode()))
    (tmp_path / "x").rename(tmp_path / os.fsdecode(b"\xe9t\xe9"))
    (tmp_path / os.fsdecode(b"r\xe9sum\xe9.txt")).touch()
    scene = plan(tmp_path)
    assert scene.name == f"file://{tmp_path}/%E9t%E9/caf%E9%20a.tif"
    assert np.array_equal(read_scene(scene).pixels, cut(GROUND))
    assert open_scene(scene.name).name == plan(f"{tmp_path}/*/*.tif").name == scene.name
