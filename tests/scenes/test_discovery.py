import json
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from rasterio.transform import from_origin

from rsic_batch.errors import InputError
from rsic_batch.scenes import find_sources, open_scene, read_window
from tests.scenes.rasters import NORTH, WEST, cut, difference, ground, plan, read, write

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
    assert len({source.id for source in find_sources([county])}) == 5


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


def test_the_fingerprint_follows_members_and_sidecars_but_not_statistics(tmp_path):
    def fingerprints():
        return np.array([source.fingerprint for source in find_sources([tmp_path])])

    rasterio.shutil.copy(write(tmp_path / "a.tif", GROUND), tmp_path / "m.vrt", driver="VRT")
    first = fingerprints()
    (tmp_path / "a.tif.aux.xml").write_text("<PAMDataset/>")
    assert (fingerprints() == first).all()
    os.utime(tmp_path / "a.tif", (0, 0))
    second = fingerprints()
    assert (second != first).all()
    (tmp_path / "a.tfw").write_text("1\n0\n0\n-1\n0\n0\n")
    assert fingerprints()[0] != second[0]


def item(name, assets, **properties):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "geometry": None,
        "links": [],
        "properties": properties or {"datetime": "2021-06-01T10:00:00Z"},
        "assets": assets | {"thumbnail": {"href": "small.tif"}},
    }


def save(path, content):
    path.write_text(json.dumps(content))
    return path


def test_an_item_with_colours_in_one_asset(tmp_path):
    write(tmp_path / "a.tif", GROUND[::-1])
    bands = [{"common_name": name} for name in ("blue", "green", "red")]
    path = save(tmp_path / "i.json", item("i", {"image": {"href": "./a.tif", "eo:bands": bands}}))
    scene = plan(path)
    assert (scene.name, scene.acquired.year) == (str(tmp_path / "a.tif"), 2021)
    assert np.array_equal(read(path).pixels, cut(GROUND))


def test_an_item_with_colours_in_three_assets_of_two_pixel_sizes(tmp_path):
    write(tmp_path / "4.tif", GROUND[:1])
    write(tmp_path / "3.tif", GROUND[1:2])
    write(tmp_path / "2.tif", GROUND[2:, ::2, ::2], from_origin(WEST, NORTH, 1, 1))
    assets = {
        "B02": {"href": "2.tif", "eo:bands": [{"name": "B02", "common_name": "blue"}]},
        "B03": {"href": "3.tif", "bands": [{"eo:common_name": "green"}]},
        "nir": {"href": "8.tif"},
        "red": {"href": "4.tif"},
    }
    path = save(tmp_path / "i.json", item("i", assets))
    tiles, name = read(path), plan(path).name
    assert difference(tiles.pixels, cut(GROUND)) < 2
    assert name == f"{path}#i"
    assert np.array_equal(read_window(open_scene(name), 0, 0, 64, 64, size=64), tiles.pixels[0])


def test_a_collection_gives_each_item_with_its_date(tmp_path):
    period = {"start_datetime": "2019-01-01T00:00:00Z", "end_datetime": "2020-01-01T00:00:00Z"}
    items = [
        item("a", {"nir": {"href": "n.tif"}, "visual": {"href": "a.tif"}}),
        item("b", {"data": {"href": "b.jp2"}}, datetime=None, **period),
    ]
    path = save(tmp_path / "all.geojson", {"type": "FeatureCollection", "features": items})
    sources = find_sources([path])
    assert [(Path(s.name).name, s.acquired.year) for s in sources] == [
        ("a.tif", 2021),
        ("b.jp2", 2019),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([1], "not a STAC item"),
        ({"type": "Feature", "properties": {}}, "not a STAC item"),
        (item("radar", {"vv": {"href": "vv.tif"}, "vh": {"href": "vh.tif"}}), "it has: vv, vh"),
    ],
)
def test_a_document_without_colour_imagery_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        find_sources([save(tmp_path / "i.json", content)])
