"""A folder as a public bucket: Google's JSON API for Arrow, and plain ranges for GDAL."""

import sys
from pathlib import Path

from flask import Flask, request, send_from_directory
from waitress import create_server

ROOT = Path(sys.argv[1])
app = Flask(__name__)


def described(name):
    size = (ROOT / name).stat().st_size
    return {"name": name, "bucket": "open", "size": str(size), "updated": "2020-01-01T00:00:00Z"}


@app.before_request
def only_strangers():
    return ({}, 401) if "Authorization" in request.headers else None


@app.get("/storage/v1/b/open/o")
def listing():
    names = sorted(file.relative_to(ROOT).as_posix() for file in ROOT.rglob("*.*"))
    return {"items": [described(n) for n in names if n.startswith(request.args.get("prefix", ""))]}


@app.get("/storage/v1/b/open/o/<path:name>")
@app.get("/open/<path:name>")
def one(name):
    if not (ROOT / name).is_file():
        return {"error": {"code": 404, "message": "No such object"}}, 404
    if request.path.startswith("/open/") or request.args.get("alt") == "media":
        return send_from_directory(ROOT, name)
    return described(name)


if __name__ == "__main__":
    server = create_server(app, host="127.0.0.1", port=0)
    print(server.effective_port, flush=True)
    server.run()
