"""The page over a bucket, signed URLs, a large layer and a download that fails."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.search.similarity import EXACT_TILES
from tests.layer.search.layers import CAPTIONS, add_part, new_layer, squares
from tests.pipeline.test_remote import server
from tests.viewer.browsing import (
    command,
    downloaded_hits,
    expect_ground,
    listed,
    on_screen,
    search,
    served,
)
from tests.viewer.scenes import GREEN, WEST_COLOUR, add_scene, change_records, write_scene


def test_a_layer_and_its_scene_in_a_bucket(page, bucket, tmp_path):
    layer, scene = new_layer(bucket / "layer"), bucket / "scene.tif"
    add_scene(layer, write_scene(tmp_path / "scene.tif"))
    scene.publish(tmp_path / "scene.tif")
    moved = {"source": str(scene), "relative": "../scene.tif"}
    change_records(layer, lambda records: [records[0].model_copy(update=moved)])
    other = write_scene(tmp_path / "scene.tif", colour=GREEN, infrared=True)
    with command(layer, XDG_CACHE_HOME=str(tmp_path)) as (_, address):
        page.goto(f"{address}?class=harbor")
        expect(page.locator(".hit img").first).to_have_js_property("naturalWidth", 224)
        page.get_by_label("Colours").fill("0")
        expect_ground(page, open_layer(layer).read().geometry[4], WEST_COLOUR)

        add_part(layer, "more", squares(7))
        expect(page.locator("#count")).to_have_text("4 tiles")
        assert set(downloaded_hits(page).scene_class) == {"harbor"}
        scene.publish(other)
        page.reload()
        expect(page.locator("#note")).to_contain_text("scene.tif: the file has changed")
        expect(page.locator(".hit img[src]")).to_have_count(0)


def test_a_scene_behind_a_signed_url_leaves_its_captions_usable(page, tmp_path):
    write_scene(tmp_path / "scene.tif")
    with server("scenes/file_server.py", tmp_path) as host:
        layer = new_layer(tmp_path / "layer")
        add_scene(layer, f"http://{host}/scene.tif?signature=SECRET")
        with served(layer) as address:
            page.goto(f"{address}?class=harbor")
            expect(page.locator("#note")).to_contain_text("scene.tif: the file cannot be fetched")
            expect(page.locator("#note")).to_contain_text("signed URL")
            page.locator(".hit .open").first.click()
            expect(page.locator("#detail h2")).to_have_text(CAPTIONS["harbor"])
            assert "SECRET" not in page.content() + downloaded_hits(page).to_csv()


def test_a_layer_too_large_for_exact_search(page, tmp_path):
    tiles = squares(50_400, across=280)
    assert len(tiles) > EXACT_TILES
    add_part(new_layer(tmp_path), "a", tiles)
    with served(tmp_path) as address:
        page.goto(f"{address}?class=harbor")
        expect(page.locator("#count")).to_have_text("7,200 tiles, best 60 listed")
        expect(page.locator(".leaflet-tile-loaded[src*='class=harbor']").first).to_be_visible()
        page.get_by_role("button", name="Clear").click()
        page.mouse.click(*on_screen(page, tiles[25_000]))
        example = page.locator("#detail [data-field=tile_id]")
        expect(example).to_contain_text("a_")
        number = int(example.inner_text()[2:])
        assert tiles[number].distance(tiles[25_000]) < 0.001
        page.get_by_role("button", name="More like this").click()
        expect(page.locator(".hit")).to_have_count(60)
        assert {int(tile_id[2:]) % 7 for tile_id in listed(page)} == {number % 7}
        assert page.locator("*").count() < 2000


def test_a_download_of_the_encoder_that_is_refused_or_hangs(page, tmp_path):
    hang, ended = threading.Event(), threading.Event()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            return ended.wait() if hang.is_set() else self.send_error(403)

        do_GET = do_HEAD

    add_part(new_layer(tmp_path / "layer"), "a", squares(14))
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02]).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_ETAG_TIMEOUT": "600",
            "RSIC_TEXT_ENCODER": "",
        }
        try:
            with command(tmp_path / "layer", **environment) as (viewer, address):
                page.goto(f"{address}?q=boats")
                expect(page.locator("#note")).to_contain_text("could not be loaded")
                expect(page.locator("#count")).to_have_text("No results")

                hang.set()
                for number in range(7):  # More than the server has threads.
                    with page.expect_request("**/api/search?*"):
                        search(page, f"boats {number}")
                expect(page.locator("#note")).to_have_text(
                    "Still searching. The first search by words downloads a text encoder, "
                    "which needs the network."
                )
                page.get_by_role("button", name="Clear").click()
                page.locator(".entry", has_text="harbor").click()
                expect(page.locator("#count")).to_have_text("2 tiles")
                expect(page.locator("#note")).to_be_empty()
                viewer.send_signal(signal.SIGINT)
                viewer.wait(60)
        finally:
            ended.set()
            hub.shutdown()
