import json
import threading
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import shapely
from flask import Flask, request
from rasterio.transform import from_origin
from werkzeug.serving import make_server

from rsic_batch.dates import parse_period
from rsic_batch.errors import InputError
from rsic_batch.scenes import Query, find_sources, open_scene, read_window, stac
from tests.scenes.catalogues import item, link, numbered, page, save
from tests.scenes.rasters import NORTH, WEST, cut, difference, ground, plan, read, write

GROUND = ground(128, 128)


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


def numbers(argument, **query):
    return [int(Path(s.name).stem) for s in find_sources([argument], query=Query(**query))]


def named(name, **more):
    return {"bands": [{"name": name}], **more}


@pytest.mark.parametrize(
    ("name", "assets", "shared"),
    [
        ("i", {"blue": named("x"), "green": named("y"), "red": named("z")}, []),
        ("i", {"x": named("B02"), "y": named("B03"), "z": named("B04")}, []),
        ("LE07_L2SP_042034_20010101", {"x": named("B1"), "y": named("B2"), "z": named("B3")}, []),
        (
            "i",
            {c[-1]: named("b1", **{"eo:common_name": c}) for c in ("blue", "green", "red")},
            [],
        ),
        (
            "i",
            {key: named(key) for key in "xyz"},
            [
                {"name": "xyz"[i], "eo:common_name": c}
                for i, c in enumerate(["blue", "green", "red"])
            ],
        ),
        (
            "i",
            {key: named(key) for key in "xyz"},
            [
                {"name": "xyz"[i], "eo:center_wavelength": w}
                for i, w in enumerate([0.49, 0.56, 0.67])
            ],
        ),
    ],
)
def test_bands_that_carry_only_a_name(tmp_path, name, assets, shared):
    assets = {key: asset | {"href": f"{n}.tif"} for n, (key, asset) in enumerate(assets.items())}
    content = item(name, assets, datetime="2021-06-01T10:00:00Z", bands=shared)
    [source] = find_sources([save(tmp_path / "i.json", content | {"stac_version": "1.1.0"})])
    assert [Path(href).stem for href in source.hrefs] == ["2", "1", "0"]


def test_the_one_asset_of_several_bands_is_the_picture(tmp_path):
    image = {"href": "7.tif", "bands": [{"name": f"b{n}"} for n in (1, 2, 3)]}
    content = item("i", {"mask": {"href": "8.tif"}, "image": image})
    assert numbers(save(tmp_path / "i.json", content)) == [7]


def test_an_asset_is_beside_the_self_link_unless_it_was_copied_along(tmp_path):
    path = save(tmp_path / "i.json", numbered(1, link("self", "s3://origin/a/i.json")))
    assert find_sources([path])[0].name == "s3://origin/a/1.tif"
    (tmp_path / "1.tif").touch()
    assert find_sources([path])[0].name == str(tmp_path / "1.tif")


@pytest.fixture
def catalogue(tmp_path):
    def folder(kind, *links):
        return {"type": kind, "stac_version": "1.1.0", "id": kind, "links": list(links)}

    (tmp_path / "2021").mkdir()
    for number in (2, 3, 4):
        save(tmp_path / f"2021/{number}.json", numbered(number))
    save(tmp_path / "1.json", numbered(1))
    items = [link("item", f"./{number}.json") for number in (2, 3, 4)]
    save(tmp_path / "2021/c.json", folder("Collection", *items, link("child", "../catalog.json")))
    root = folder("Catalog", link("item", "1.json"), link("child", "2021/c.json"))
    return save(tmp_path / "catalog.json", root)


def test_a_static_catalogue_is_walked_and_narrowed(catalogue):
    assert numbers(catalogue) == [1, 2, 3, 4]
    assert find_sources([catalogue])[1].name == str(catalogue.parent / "2021/2.tif")
    assert numbers(catalogue, period=parse_period("2021-01-02/2021-01-03")) == [2, 3]
    assert numbers(
        catalogue, aoi=shapely.box(3.5, 0, 9, 1), period=parse_period("/2021-01-03")
    ) == [3]
    with pytest.raises(InputError, match="No STAC item is within"):
        numbers(catalogue, period=parse_period("2020"))


def test_an_item_that_is_named_or_crosses_180_degrees_is_not_left_out(tmp_path):
    assert numbers(save(tmp_path / "i.json", numbered(1)), period=parse_period("2020")) == [1]
    uncut = numbered(2) | {"geometry": shapely.geometry.mapping(shapely.box(-179, 0, 179, 1))}
    assert numbers(save(tmp_path / "p.json", page([uncut])), aoi=shapely.Point(179.5, 0.5)) == [2]


def test_a_missing_item_is_not_passed_over(catalogue):
    (catalogue.parent / "2021/3.json").unlink()
    with pytest.raises(InputError, match=r"3\.json does not exist"):
        numbers(catalogue)
    (catalogue.parent / "2021/3.json").write_text("{")
    with pytest.raises(InputError, match=r"3\.json is not a STAC item"):
        numbers(catalogue)


def test_a_collection_that_lies_elsewhere_is_not_read(catalogue):
    file = catalogue.parent / "2021/c.json"
    save(
        file, json.loads(file.read_text()) | {"extent": {"spatial": {"bbox": [[2, 0, 0, 5, 1, 9]]}}}
    )
    assert numbers(catalogue, aoi=shapely.Point(4.5, 0.5)) == [4]
    (catalogue.parent / "2021/3.json").unlink()
    assert numbers(catalogue, aoi=shapely.Point(1.5, 0.5)) == [1]


@pytest.fixture(scope="module")
def api():
    """Gives its address, and the queries that it has had. It has 7 items, and filters none."""
    app, asked = Flask(__name__), []

    def one(number):
        return numbered(number, link("self", f"{request.host_url}collections/c/items/{number}"))

    @app.route("/search", methods=["GET", "POST"])
    @app.get("/collections/c/items")
    def search():
        asked.append(query := request.json if request.method == "POST" else dict(request.args))
        if "gone" in query:
            return {}, 410
        start = int(query.get("start", 1))
        rest = query | {"start": start + 3}
        after = link("next", f"{request.base_url}?{urlencode(rest)}")
        if request.method == "POST":
            after = link("next", request.base_url, method="POST", body=rest)
        return page([one(n) for n in range(start, 8)[:3]], *[after] * (start + 3 < 8))

    @app.get("/collections/c")
    def collection():
        links = [link("items", "c/items.html", type="text/html"), link("items", "c/items")]
        return {"type": "Collection", "id": "c", "links": links}

    @app.get("/v1")
    @app.get("/catalog.json")
    def landing():
        return {"type": "Catalog", "links": [link("search", "search")]}

    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"http://127.0.0.1:{server.port}", asked
    server.shutdown()


@pytest.mark.parametrize("path", ["search?collections=c", "collections/c", "collections/c/items"])
def test_an_api_is_searched_to_its_last_page(api, path):
    url, asked = api
    assert numbers(f"{url}/{path}") == [1, 2, 3, 4, 5, 6, 7]
    asked.clear()
    query = Query(shapely.box(2.5, 0, 9, 1), parse_period("2021/2021-01-04"))
    found = find_sources([f"{url}/{path}"], query=query)
    assert [s.name for s in found] == [f"{url}/collections/c/items/{n}.tif" for n in (2, 3, 4)]
    assert asked[0]["bbox"] == "2.5,0.0,9.0,1.0"
    assert asked[0]["datetime"] == "2021-01-01T00:00:00Z/2021-01-05T00:00:00Z"
    assert asked[0].get("collections") == ("c" if "?" in path else None)


def test_what_a_search_asks_for_itself_is_kept(api):
    url, asked = api
    query = {"aoi": shapely.box(2.5, 0, 9, 1), "period": parse_period("2021/")}
    assert numbers(f"{url}/search?intersects=x&limit=5&start=7", **query) == [7]
    wanted = {"intersects": "x", "limit": "5", "start": "7", "datetime": "2021-01-01T00:00:00Z/.."}
    assert asked[-1] == wanted


def test_a_saved_page_is_followed_to_the_last(api, tmp_path):
    by_post = link("next", f"{api[0]}/search", method="POST", body={"start": 2})
    for after in (link("next", f"{api[0]}/search?start=2"), by_post):
        saved = save(tmp_path / "page.json", page([numbered(1)], after))
        assert numbers(saved) == [1, 2, 3, 4, 5, 6, 7]


def test_a_result_that_cannot_be_had_whole_is_refused(api, tmp_path, monkeypatch):
    url = api[0]
    for after, message in [
        (link("next", f"{url}/search?gone=SECRET"), r"/search failed \(HTTP 410"),
        (link("next", "page.json"), "does not lead to the end"),
        (link("next", f"{url}/search", method="POST", merge=True), "does not lead to the end"),
    ]:
        with pytest.raises(InputError, match=message):
            numbers(save(tmp_path / "page.json", page([numbered(1)], after)))
    monkeypatch.setattr(stac, "MAX_SEARCHED_ITEMS", 5)
    with pytest.raises(InputError, match="more than 5 items"):
        numbers(f"{url}/search")


@pytest.mark.parametrize("path", ["v1", "catalog.json"])
def test_a_whole_api_is_no_source(api, path):
    with pytest.raises(InputError, match="/collections/NAME"):
        plan(f"{api[0]}/{path}")
