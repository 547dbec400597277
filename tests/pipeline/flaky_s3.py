"""An S3 server on loopback that fails every thirteenth request. It prints its port.

It also refuses to store any Parquet part while the file named by its argument exists.
"""

import logging
import sys
import threading
from itertools import count
from pathlib import Path

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

s3 = DomainDispatcherApplication(create_backend_app)
requests, one_at_a_time = count(1), threading.Lock()


def flaky(environ, start_response):
    path = environ["PATH_INFO"]
    is_part = environ["REQUEST_METHOD"] != "GET" and "/part-" in path and path.endswith(".parquet")
    if is_part and Path(sys.argv[1]).exists():
        status, code = "403 Forbidden", "AccessDenied"
    elif next(requests) % 13 == 0:
        status, code = "503 Slow Down", "SlowDown"
    else:
        with one_at_a_time:
            return s3(environ, start_response)
    start_response(status, [("Content-Type", "application/xml")])
    return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, flaky, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()
