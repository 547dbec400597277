"""The viewer's routes. None of them takes a file name or a URL from the request.

All take the page's own arguments: a `Query`, `top` for a scene to lift over the others, and `v`
for the version of the layer that the page shows.
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from flask import Flask, Response, abort, jsonify, request, send_file, send_from_directory
from numpy.typing import NDArray
from PIL import Image
from xstatic.pkg import leaflet

from rsic_batch.errors import InputError, RsicError
from rsic_batch.layer.export import FILE_TYPES, write_rows
from rsic_batch.layer.reader import Layer
from rsic_batch.viewer.corrections import Corrections
from rsic_batch.viewer.mercator import MAX_LATITUDE, MAX_ZOOM, MapTile
from rsic_batch.viewer.overlay import by_class, by_score, draw_overlay
from rsic_batch.viewer.query import Query
from rsic_batch.viewer.scenes import Levels
from rsic_batch.viewer.snapshot import Snapshot, Snapshots

_SEARCH_PATIENCE_S = 1.5  # Then the page is told to say that it is waiting, and to ask again.
_SQUARE_PATIENCE_S = 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(layer: Layer) -> Flask:
    app = Flask(__name__)
    # Any other name in the Host header is a web page that has pointed its own name at loopback.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**14)
    snapshots = Snapshots(layer.location)

    def shown() -> Snapshot:
        return snapshots.get(request.args.get("v"))

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/leaflet/<any('leaflet.js', 'leaflet.css'):name>")
    def map_library(name: str) -> Response:
        return send_from_directory(leaflet.BASE_DIR, name)

    @app.get("/api/version")
    def version() -> Response:
        return jsonify(snapshots.take().version)

    @app.get("/api/layer")
    def summary() -> Response:
        return jsonify(shown().summary(Query.parse(request.args).date))

    @app.get("/api/imagery")
    def imagery_status() -> Response:
        return jsonify(shown().imagery.status())

    @app.get("/api/search")
    def search() -> Response:
        snapshot, query = shown(), Query.parse(request.args)
        answer = snapshot.searches.answer(query, _SEARCH_PATIENCE_S)
        if answer is None:
            return jsonify(waiting=True)
        return jsonify(
            hits=answer.hits,
            total=answer.total,
            note=answer.note,
            score_range=answer.score_range,
            marked=[snapshot.tile(tile_id) for tile_id in (*query.like, *query.unlike)],
        )

    @app.get("/api/tile")
    def tile() -> Response:
        snapshot = shown()
        record = snapshot.tile(request.args["tile"])
        return jsonify(record | {"lift": snapshot.scene_to_lift(record, _levels(snapshot))})

    @app.get("/api/click")
    def click() -> Response:
        """The id of the tile whose colour is at a point, in squares of zoom `z`, or null."""
        lon, lat = (request.args.get(name, np.nan, float) for name in ("lon", "lat"))
        z = request.args.get("z", -1, int)
        if not (-180 <= lon <= 180 and abs(lat) <= 90 and 0 <= z <= MAX_ZOOM):
            raise InputError("Give lon and lat in degrees, and the zoom z.")
        if abs(lat) >= MAX_LATITUDE:
            return jsonify(None)
        snapshot, square = shown(), MapTile.at(lon, lat, z)
        labels = snapshot.labeller.label(square, _levels(snapshot), _shades(snapshot))
        row = labels.at(*map(float, square.to_pixels(np.array(lon), np.array(lat))))
        return jsonify(snapshot.record(row)["tile_id"] if row >= 0 else None)

    # Another site's page cannot send a PUT or a DELETE without leave, which is never given.
    @app.route("/corrections.geojson", methods=["GET", "PUT", "DELETE"])
    def corrections() -> Response:
        kept = Corrections(shown())
        if request.method == "PUT":
            kept.save(request.get_data())
        elif request.method == "DELETE":
            kept.delete(request.args["tile"])
        return jsonify(kept.geojson())

    @app.get("/hits<suffix>")
    def download(suffix: str) -> Response:
        if suffix not in FILE_TYPES:
            abort(404)
        query = Query.parse(request.args)
        rows = shown().index.search(**query.arguments, k=None, with_examples=True).rows
        with TemporaryDirectory() as folder:
            file = Path(folder, f"hits{suffix}")
            write_rows([rows], rows.schema, file)
            return send_file(file, as_attachment=True)

    @app.get("/thumbnail")
    def thumbnail() -> Response:
        snapshot = shown()
        return _picture(snapshot.imagery.thumbnail(snapshot.tile(request.args["tile"])), "jpeg")

    @app.get("/imagery/<int:z>/<int:x>/<int:y>")
    def imagery(z: int, x: int, y: int) -> Response:
        snapshot = shown()
        picture, whole = snapshot.imagery.draw(_square(z, x, y), _levels(snapshot))
        return _picture(picture, "webp", keep=whole, quality=85, method=0)

    @app.get("/overlay/<int:z>/<int:x>/<int:y>")
    def overlay(z: int, x: int, y: int) -> Response:
        snapshot = shown()
        shades = _shades(snapshot)
        labels = snapshot.labeller.label(_square(z, x, y), _levels(snapshot), shades)
        if shades is None:
            colours = [snapshot.colours[name] for name in snapshot.tiles.classes]
            palette = by_class(snapshot.tiles.class_numbers, colours)
        else:
            palette = by_score(shades, heat="heat" in request.args)
        return _picture(draw_overlay(labels, palette), "png", compress_level=1)

    @app.errorhandler(RsicError)
    def explain(error: RsicError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 400 if isinstance(error, InputError) else 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


def _levels(snapshot: Snapshot) -> Levels:
    return snapshot.scenes.levels(request.args.get("date"), request.args.get("top"))


def _shades(snapshot: Snapshot) -> NDArray[np.uint8] | None:
    query = Query.parse(request.args)
    if not query.is_search:
        return None
    return (snapshot.searches.answer(query, _SQUARE_PATIENCE_S) or abort(503)).shades


def _square(z: int, x: int, y: int) -> MapTile:
    square = MapTile(z, x, y)
    return square if square.exists else abort(404)


def _picture(image: Image.Image, kind: str, keep: bool = True, **options: Any) -> Response:
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    # The page puts the version of what is drawn in each picture's address.
    caching = {"Cache-Control": "private, max-age=600"} if keep else {}
    return Response(stream.getvalue(), mimetype=f"image/{kind}", headers=caching)
