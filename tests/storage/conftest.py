import json
import os
from functools import cache
from pathlib import Path
from urllib.request import urlopen

import boto3
import pytest

from rsic_batch.storage import locate
from tests.servers import listening

REGIONS = {"europe": "eu-west-1", "oregon": "us-west-2"}  # As in s3_server.py.


@pytest.fixture(scope="package")
def endpoint():
    with listening(Path(__file__).with_name("s3_server.py")) as url:
        yield url


@cache
def create(endpoint, name):
    region = REGIONS.get(name, "us-east-1")
    client = boto3.client("s3", region, endpoint_url=endpoint)
    client.meta.events.register(
        "before-call.s3",
        lambda params, **_: params["headers"].update({"x-amz-request-payer": "requester"}),
    )
    where = {"CreateBucketConfiguration": {"LocationConstraint": region}} if name in REGIONS else {}
    client.create_bucket(Bucket=name, **where)


@pytest.fixture
def folder_in(endpoint, monkeypatch, tmp_path):
    """Gives this test's own folder in the bucket of that name."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)

    def folder(bucket):
        create(endpoint, bucket)
        return locate(f"s3://{bucket}/{tmp_path.name}")

    return folder


@pytest.fixture
def requests_made(endpoint):
    """Gives those since it was last called."""

    def since():
        with urlopen(f"{endpoint}/_requests") as reply:
            return json.load(reply)

    return since
