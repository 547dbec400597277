"""The viewer's routes. None of them takes a file name or a URL from the request."""

import io
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flask import Flask, Response, abort, jsonify, request, send_file, send_from_directory
from PIL import Image
from xstatic.pkg import leaflet

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.export import FILE_TYPES, write_rows
from rsic_batch.layer.reader import Layer, open_layer
from rsic_batch.layer.search import Filters, Hits
from rsic_batch.layer.search.filters import parse_bbox
from rsic_batch.viewer.mercator import MapTile
from rsic_batch.viewer.overlay import draw_overlay
from rsic_batch.viewer.session import Session

LISTED_HITS = 60
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(layer: Layer) -> Flask:
    app = Flask(__name__)
    # Any other name in the Host header is a web page that has pointed its own name at loopback.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    session = Session(layer)
    reopening = threading.Lock()

    def refresh() -> None:
        """Pick up the parts that a run has added since."""
        nonlocal session
        with reopening:
            latest = open_layer(layer.location)
            if latest.version != session.index.layer.version:
                session = Session(latest)

    def find(k: int | None) -> Hits:
        return session.index.search(_argument("q"), _argument("like"), _filters(), k)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/leaflet/<any('leaflet.js', 'leaflet.css'):name>")
    def map_library(name: str) -> Response:
        return send_from_directory(leaflet.BASE_DIR, name)

    @app.get("/api/layer")
    def summary() -> Response:
        refresh()
        return jsonify(session.summary())

    @app.get("/api/search")
    def search() -> Response:
        refresh()
        hits = find(LISTED_HITS)
        total = len(hits.rows)
        if total == LISTED_HITS and not _argument("like"):
            total = int(session.index.matching(_argument("q"), _filters()).sum())
        return jsonify(hits=hits.records(), total=total, note=hits.note)

    @app.get("/api/tile")
    def tile_at() -> Response:
        lon, lat = (request.args.get(name, type=float) for name in ("lon", "lat"))
        if lon is None or lat is None or not (abs(lon) <= 180 and abs(lat) <= 90):
            raise InputError("Give lon and lat in degrees.")
        return jsonify(session.tile_at(lon, lat))

    @app.get("/api/problems")
    def problems() -> Response:
        return jsonify(list(session.imagery.problems.values()))

    @app.get("/hits<suffix>")
    def download(suffix: str) -> Response:
        if suffix not in FILE_TYPES:
            abort(404)
        rows = find(LISTED_HITS if _argument("like") else None).rows
        with TemporaryDirectory() as folder:
            file = Path(folder, f"hits{suffix}")
            write_rows([rows], rows.schema, file)
            return send_file(file, as_attachment=True)

    @app.get("/thumbnail")
    def thumbnail() -> Response:
        return _picture(session.imagery.thumbnail(session.tile(request.args["tile"])), "jpeg")

    @app.get("/imagery/<int:z>/<int:x>/<int:y>")
    def imagery(z: int, x: int, y: int) -> Response:
        return _picture(session.imagery.draw(_square(z, x, y)), "webp", quality=85, method=0)

    @app.get("/overlay/<int:z>/<int:x>/<int:y>")
    def overlay(z: int, x: int, y: int) -> Response:
        current, asked = session, (_argument("q"), _argument("class"))
        hits = current.hits(*asked) if any(asked) else None
        return _picture(
            draw_overlay(current.tiles, _square(z, x, y), hits), "png", compress_level=1
        )

    @app.errorhandler(RsicError)
    def explain(error: RsicError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400 if isinstance(error, InputError) else 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _argument(name: str) -> str | None:
    return request.args.get(name) or None


def _filters() -> Filters:
    bbox, scene_class = _argument("bbox"), _argument("class")
    return Filters([parse_bbox(bbox)] if bbox else (), [scene_class] if scene_class else ())


def _square(z: int, x: int, y: int) -> MapTile:
    square = MapTile(z, x, y)
    return square if square.exists else abort(404)


def _picture(image: Image.Image, kind: str, **options: Any) -> Response:
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    # The page puts the layer's version in each picture's address.
    caching = {"Cache-Control": "private, max-age=600"}
    return Response(stream.getvalue(), mimetype=f"image/{kind}", headers=caching)
