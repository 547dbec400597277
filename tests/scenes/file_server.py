"""Serves a folder on loopback as a bucket's signed URLs do, and prints its port.

In the query, `flaky` fails every second request, `shaky` is slow to fail every third, and `whole`
ignores ranges. A signature has expired once the folder holds a file of its name.
"""

import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

flaky_requests = count()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, query = self.path.partition("?")
        file = Path(sys.argv[1], name.lstrip("/"))
        signature = re.search(r"signature=(\w+)", query)
        if not signature or Path(sys.argv[1], signature[1]).exists():
            return self.send_error(403)
        if "flaky" in query and next(flaky_requests) % 2 == 0:
            return self.send_error(503)
        if "shaky" in query and next(flaky_requests) % 3 == 0:
            time.sleep(0.01)
            return self.send_error(503)
        if not file.is_file():
            return self.send_error(404)
        body = file.read_bytes()
        asked = "whole" not in query and re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if asked else 200)
        if asked:
            first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
