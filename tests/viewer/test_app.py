import io
import shutil
import socket

import geopandas
import morecantile
import numpy as np
import pytest
import shapely
from PIL import Image

from rsic_batch import InputError, view
from rsic_batch.layer.colours import class_colour, class_colours
from rsic_batch.layer.reader import open_layer
from rsic_batch.viewer.app import create_app
from tests.layer.search.layers import ACROSS_180, add_part, new_layer, squares
from tests.viewer.scenes import EAST_COLOUR, GREEN, WEST_COLOUR, add_scene, alike, write_scene


@pytest.fixture
def layer(tmp_path):
    add_scene(new_layer(tmp_path / "layer"), write_scene(tmp_path / "scene.tif"))
    return tmp_path / "layer"


def client_of(layer):
    return create_app(open_layer(layer)).test_client()


def colour_at(client, kind, footprint, zoom=17, **query):
    """The pixel over a footprint's middle, found by another library's arithmetic."""
    grid = morecantile.tms.get("WebMercatorQuad")
    point = footprint.point_on_surface()
    square = grid.tile(point.x, point.y, zoom)
    left, bottom, right, top = grid.xy_bounds(square)
    x, y = grid.xy(point.x, point.y)
    response = client.get(f"/{kind}/{zoom}/{square.x}/{square.y}", query_string=query)
    place = int((x - left) / (right - left) * 512), int((top - y) / (top - bottom) * 512)
    return Image.open(io.BytesIO(response.data)).convert("RGBA").getpixel(place)


@pytest.mark.parametrize("traits", [{}, {"crs": None}, {"infrared": True}, {"south_up": True}])
def test_imagery_and_thumbnails_show_the_ground_under_each_tile(tmp_path, traits):
    layer = new_layer(tmp_path / "layer")
    add_scene(layer, write_scene(tmp_path / "scene.tif", **traits), crs="EPSG:32632")
    client, tiles = client_of(layer), geopandas.read_parquet(layer)
    for tile, colour in (tiles.iloc[1], WEST_COLOUR), (tiles.iloc[2], EAST_COLOUR):
        assert colour_at(client, "imagery", tile.geometry) == pytest.approx((*colour, 255), abs=6)
        thumbnail = client.get("/thumbnail", query_string={"tile": tile.tile_id})
        assert Image.open(io.BytesIO(thumbnail.data)).getpixel((99, 99)) == pytest.approx(
            colour, abs=6
        )
    outside = tiles.geometry.translate(yoff=0.002)[1]
    assert colour_at(client, "imagery", outside)[3] == 0


def test_a_moved_layer_shows_its_own_imagery_and_no_other(tmp_path):
    (tmp_path / "old/in").mkdir(parents=True)
    add_scene(new_layer(tmp_path / "old/layer"), write_scene(tmp_path / "old/in/scene.tif"))
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile)
    write_scene(tmp_path / "old/in/scene.tif", south_up=True)
    client, tile = (
        client_of(tmp_path / "new/layer"),
        open_layer(tmp_path / "new/layer").read().iloc[1],
    )
    assert colour_at(client, "imagery", tile.geometry) == pytest.approx((*WEST_COLOUR, 255), abs=6)
    assert client.get("/thumbnail", query_string={"tile": tile.tile_id}).status_code == 200
    changed = client_of(tmp_path / "old/layer").get(
        "/thumbnail", query_string={"tile": tile.tile_id}
    )
    assert "scene.tif has changed" in changed.json["error"]


@pytest.mark.parametrize("zoom", [14, 17, 22])
def test_the_overlay_colours_tiles_by_class(layer, zoom):
    client = client_of(layer)
    for tile in geopandas.read_parquet(layer)[::3].itertuples():
        drawn = colour_at(client, "overlay", tile.geometry, zoom)[:3]
        assert drawn == pytest.approx(class_colour(tile.scene_class), abs=4)


@pytest.mark.parametrize("zoom", [14, 17])
def test_a_click_gives_the_tile_whose_colour_is_there(tmp_path, zoom):
    layer = new_layer(tmp_path / "layer")
    add_scene(layer, write_scene(tmp_path / "a.tif"), overlap=0.4)
    add_scene(layer, write_scene(tmp_path / "b.tif", east_m=100), tile_size=77)  # Thin at its edge.
    client, tiles = client_of(layer), open_layer(layer).read().set_index("tile_id")
    colours, grid = class_colours(tiles.scene_class), morecantile.tms.get("WebMercatorQuad")
    for point in tiles.geometry[::3].representative_point():
        clicked = tiles.loc[client.get(f"/api/click?lon={point.x}&lat={point.y}&z={zoom}").json]
        drawn = colour_at(client, "overlay", point, zoom)
        pixel = (grid.bounds(0, 0, zoom).right + 180) / 512
        assert shapely.distance(clicked.geometry, point) < 2 * pixel
        if drawn[3] in (64, 190):  # Not the blend of an edge.
            assert drawn[:3] == pytest.approx(colours[clicked.scene_class], abs=4)


def test_an_absent_scene_is_not_replaced_by_the_one_under_it_or_cached(tmp_path):
    layer = new_layer(tmp_path / "layer")
    add_scene(layer, write_scene(tmp_path / "new.tif"), year=2023)
    add_scene(layer, write_scene(tmp_path / "old.tif", colour=GREEN), year=2019, **alike("forest"))
    client, shape = client_of(layer), open_layer(layer).read().geometry[5]
    (tmp_path / "new.tif").unlink()
    assert colour_at(client, "imagery", shape)[3] == 0
    assert colour_at(client, "imagery", shape, date=2019) == pytest.approx((*GREEN, 255), abs=6)
    x, y, z = morecantile.tms.get("WebMercatorQuad").tile(*shape.centroid.coords[0], 17)
    assert client.get(f"/imagery/{z}/{x}/{y}").headers["Cache-Control"] == "no-store"


def test_the_overlay_lights_the_hits(layer):
    client = client_of(layer)
    tiles = geopandas.read_parquet(layer)[:7]
    lit = [colour_at(client, "overlay", shape, q="boats")[0] > 200 for shape in tiles.geometry]
    assert lit == (tiles.scene_class == "harbor").tolist()


def test_a_layer_across_180_degrees_does_not_wrap_the_globe(tmp_path):
    add_part(new_layer(tmp_path), "a", [*squares(1, 179.9, 0), ACROSS_180, *squares(1, -179.9, 0)])
    client = client_of(tmp_path)
    assert client.get("/api/layer").json["bounds"][::2] == pytest.approx([179.9, 180.101])
    assert colour_at(client, "overlay", ACROSS_180)[:3] == pytest.approx(
        class_colour("harbor"), abs=4
    )
    assert colour_at(client, "overlay", squares(1, 0, 0)[0])[3] == 0
    assert client.get("/api/click?lon=-179.9999&lat=0.0005&z=17").json == "a_1"
    assert client.get("/api/click?lon=0&lat=0.0005&z=17").json is None


def test_added_parts_appear_and_every_hit_is_counted_and_downloaded(layer):
    client = client_of(layer)
    assert client.get("/api/search?q=boats").json["total"] == 3
    before = client.get("/api/version").json
    add_part(layer, "more", squares(700))
    assert client.get("/api/version").json != before
    answer = client.get("/api/search?q=boats").json
    assert (answer["total"], len(answer["hits"])) == (103, 60)
    with client.get("/hits.geojson?q=boats") as download:
        hits = geopandas.read_file(io.BytesIO(download.data))
    assert np.array_equal(hits.scene_class, ["harbor"] * 103)
    # A page that still shows the earlier layer gets the rows that it counted.
    with client.get(f"/hits.geojson?q=boats&v={before}") as download:
        assert len(geopandas.read_file(io.BytesIO(download.data))) == 3


def test_a_moved_scene_leaves_the_captions_usable(layer, tmp_path):
    (tmp_path / "scene.tif").unlink()
    client, tile = client_of(layer), geopandas.read_parquet(layer).iloc[0]
    assert colour_at(client, "imagery", tile.geometry)[3] == 0
    problems = client.get("/api/imagery").json["problems"]
    assert problems == {"has been moved or deleted": ["scene.tif"]}
    assert client.get("/api/search?q=boats").json["hits"]


def test_a_row_cannot_name_a_file_that_the_manifest_does_not(layer, tmp_path):
    add_part(layer, "b", squares(1), scene=[str(write_scene(tmp_path / "private.tif"))])
    assert client_of(layer).get("/thumbnail?tile=b_0").status_code == 400


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/static/../app.py", 404),
        ("/leaflet/../__init__.py", 404),
        ("/_manifest.json", 404),
        ("/hits.exe?q=boats", 404),
        ("/overlay/9999999999/0/0", 404),
        ("/imagery/3/8/0", 404),
        ("/thumbnail?tile=../scene.tif", 400),
        ("/api/click?lon=nan&lat=0&z=3", 400),
        ("/api/layer?date=soon", 400),
        ("/api/layer?v=gone", 400),
        ("/api/search?bbox=1", 400),
    ],
)
def test_nothing_else_is_served(layer, path, status):
    assert client_of(layer).get(path).status_code == status


@pytest.mark.parametrize("path", ["/", "/api/layer", "/static/viewer.js"])
def test_only_loopback_names_are_answered(layer, path):
    client = client_of(layer)
    hosts = ["127.0.0.1:81", "localhost", "elsewhere.test", "localhost.elsewhere.test"]
    statuses = [client.get(path, headers={"Host": host}).status_code for host in hosts]
    assert statuses == [200, 200, 400, 400]


def test_a_port_in_use_is_refused(layer):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        view(layer, taken.getsockname()[1])


def correct(client, tile_id, **fields):
    fields = {"caption": "a quarry", "scene_class": "quarry", "tags": "quarry"} | fields
    return client.put("/corrections.geojson", json={"tile_id": tile_id, **fields})


def test_corrections_follow_a_moved_layer_but_not_other_pixels(layer, tmp_path):
    tile_id = open_layer(layer).read().tile_id[0]
    assert correct(client_of(layer), tile_id, tags=" Rock,, quarry |rock").status_code == 200
    moved = layer.rename(tmp_path / "moved")
    [feature] = client_of(moved).get("/corrections.geojson").json["features"]
    assert feature["properties"]["tags"] == "rock;quarry"

    add_scene(new_layer(layer), write_scene(tmp_path / "scene.tif", colour=GREEN))
    assert open_layer(layer).read().tile_id[0] == tile_id
    assert client_of(layer).get("/corrections.geojson").json["features"] == []


def test_a_bad_correction_is_refused_and_the_earlier_one_kept(layer):
    client, tile_id = client_of(layer), open_layer(layer).read().tile_id[0]
    kept = correct(client, tile_id).json
    assert "caption is empty" in correct(client, tile_id, caption="  ").json["error"]
    assert "must be JSON" in correct(client, tile_id, tags=3).json["error"]
    assert "no tile" in correct(client, "../elsewhere").json["error"]
    assert client.post("/corrections.geojson", json={}).status_code == 405
    assert client.get("/corrections.geojson").json == kept
