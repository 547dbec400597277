"""The real command and the real page, in headless Chromium."""

import re
import shutil
import subprocess
import sys

import geopandas
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.layer.search.layers import CAPTIONS, new_layer
from tests.viewer.scenes import add_scene, write_scene

MARKUP = "<img src=x onerror=alert(1)> a <b>dam</b>"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NO_NETWORK = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    captions = [*list(CAPTIONS.values()) * 2, MARKUP, MARKUP]
    scene = write_scene(folder / "scene.tif")
    add_scene(new_layer(folder / "layer"), scene, caption=captions, neighbour_caption=captions)
    command = [sys.executable, "-m", "rsic_batch", "view", folder / "layer"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(url for line in server.stderr for url in re.findall(r"http://\S+", line))
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=NO_NETWORK)


@pytest.fixture
def page(browser, address):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
    page.goto(address)
    expect(page.locator("#summary")).to_contain_text("16 tiles")
    yield page
    page.close()
    assert not faults


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def test_search_then_look_alikes_then_download(page):
    search(page, "marina")
    expect(page.locator(".hit").first).to_contain_text("boats are docked")
    expect(page.locator(".hit img").first).to_have_js_property("naturalWidth", 224)
    expect(page.locator("#map .rank").first).to_be_visible()
    expect(page.locator(".leaflet-tile-loaded[src*='q=marina']").first).to_be_attached()
    page.locator(".hit").first.click()
    page.get_by_role("button", name="More like this").click()
    expect(page.locator("#count")).to_have_text("15 look-alikes")
    with page.expect_download() as download:
        page.get_by_text("GeoJSON").click()
    assert len(geopandas.read_file(download.value.path())) == 15


def test_a_click_on_the_map_shows_the_tile(page):
    box = page.locator("#map").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2 - 30, box["y"] + box["height"] / 2 - 30)
    expect(page.locator("#detail h2")).to_have_text(CAPTIONS["storage tanks"])
    expect(page.locator("#detail")).to_contain_text("example, 75% alike")


def test_captions_and_queries_stay_text(page):
    search(page, "dam")
    page.locator(".hit").first.click()
    expect(page.locator("#detail h2")).to_have_text(MARKUP)
    expect(page.locator("#detail q")).to_have_text(MARKUP)
    expect(page.locator(".hit .caption").first).to_have_text(MARKUP)
    search(page, "<i>giraffe</i>")
    expect(page.locator("#note")).to_contain_text('no words for "giraffe"')
    expect(page.locator(".hit")).to_have_count(0)
