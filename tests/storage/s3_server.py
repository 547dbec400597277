"""moto on loopback, as strict as AWS, with connections that stay open. It prints its port.

A bucket's name says how it behaves. `/_requests` gives what was asked since it was last read.
"""

import json
import re
import threading

from moto.server import create_backend_app
from waitress import create_server

REGIONS = {"europe": "eu-west-1", "oregon": "us-west-2"}
s3 = create_backend_app("s3")
requests, one_at_a_time = [], threading.Lock()


def strict(environ, start_response):
    path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
    if path == "/_requests":
        start_response("200 OK", [])
        return [json.dumps([requests.pop(0) for _ in range(len(requests))]).encode()]
    bucket, _, key = path[1:].partition("/")
    signed = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", environ.get("HTTP_AUTHORIZATION", ""))
    who, region = signed.groups() if signed else (None, None)
    home = REGIONS.get(bucket, "us-east-1")
    requests.append({"port": environ["REMOTE_PORT"], "who": who, "method": method, "key": key})

    def refuse(status, code):
        start_response(status, [("Content-Type", "application/xml"), ("x-amz-bucket-region", home)])
        text = f"<Error><Code>{code}</Code><Message>No</Message><Region>{home}</Region></Error>"
        return [] if method == "HEAD" else [b'<?xml version="1.0"?>' + text.encode()]

    conditions = {"HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH"} & set(environ)
    if who == "STALE":
        return refuse("400 Bad Request", "ExpiredToken")
    if region not in (None, home):
        return refuse("400 Bad Request", "AuthorizationHeaderMalformed")
    unpaid = bucket == "paid" and environ.get("HTTP_X_AMZ_REQUEST_PAYER") != "requester"
    if unpaid or (not who and bucket != "public") or key.endswith("/forbidden"):
        return refuse("403 Forbidden", "AccessDenied")
    if bucket == "old" and conditions:
        return refuse("501 Not Implemented", "NotImplemented")
    for name in conditions if bucket == "careless" else ():
        del environ[name]
    if not who:  # moto would want a policy.
        environ["HTTP_AUTHORIZATION"] = "AWS4-HMAC-SHA256 Credential=A/1/us-east-1/s3/aws4_request"
    with one_at_a_time:
        return s3(environ | {"RAW_URI": environ["REQUEST_URI"]}, start_response)


if __name__ == "__main__":
    server = create_server(strict, host="127.0.0.1", port=0, threads=8)
    print(server.effective_port, flush=True)
    server.run()
