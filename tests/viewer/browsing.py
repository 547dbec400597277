"""Serve a layer, and use its page as a person would."""

import io
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import geopandas
import pytest
from PIL import Image, ImageStat
from werkzeug.serving import make_server

from rsic_batch.layer.reader import open_layer
from rsic_batch.viewer.app import create_app


@contextmanager
def served(layer, port=0):
    """Its address. In this process, which starts much sooner than `command`."""
    server = make_server("127.0.0.1", port, create_app(open_layer(layer)), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def command(layer, **environment):
    """The process of `rsic view`, and its address."""
    words, env = [sys.executable, "-m", "rsic_batch", "view", str(layer)], os.environ | environment
    # A suite that was started in the background would hand down its deafness to Ctrl-C.
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        words, stderr=subprocess.PIPE, text=True, env=env, preexec_fn=hearing
    ) as server:
        try:
            found = (url for line in server.stderr for url in re.findall(r"http://\S+", line))
            yield server, next(found)
        finally:
            server.kill()


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def go_to(page, name):
    page.get_by_label("Go to a scene").fill(name)
    page.keyboard.press("Enter")


def listed(page):
    """The ids of the hits, once the search has ended."""
    page.wait_for_selector("#results[aria-busy=false]")
    return page.locator(".hit").evaluate_all("rows => rows.map(row => row.dataset.tile)")


def download(page, link="GeoJSON"):
    with page.expect_download() as started:
        page.get_by_role("link", name=link).click()
    return started.value


def downloaded_hits(page):
    return geopandas.read_file(download(page).path())


def on_screen(page, shape):
    """The page's x and y of the middle of a shape in degrees."""
    return page.evaluate(
        """async ([lon, lat]) => {
            const { map } = await import("/static/map.js");
            const { x, y } = map.latLngToContainerPoint([lat, lon]);
            const { left, top } = map.getContainer().getBoundingClientRect();
            return [x + left, y + top];
        }""",
        list(shape.centroid.coords[0]),
    )


def expect_ground(page, shape, colour):
    """Wait until the screen has this colour just beside a shape's middle and its pin."""
    deadline = time.monotonic() + 60
    while True:
        x, y = on_screen(page, shape)
        picture = page.screenshot(clip={"x": x + 10, "y": y + 10, "width": 12, "height": 12})
        seen = ImageStat.Stat(Image.open(io.BytesIO(picture))).median[:3]  # Past any hatching.
        if seen == pytest.approx(colour, abs=8):
            return
        assert time.monotonic() < deadline, f"{seen} is not {colour}"
        page.wait_for_timeout(200)


def tinted(ground, colour, opacity=64):
    """The imagery's colour under the overlay's."""
    return tuple(g + (c - g) * opacity / 255 for g, c in zip(ground, colour, strict=True))
