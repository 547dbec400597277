"""Listing, our own reads and GDAL's, against a server that checks what AWS checks."""

import io
import json
import logging
import os
import pickle
import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio.shutil
from botocore.exceptions import IncompleteReadError
from botocore.response import StreamingBody
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rsic_batch.errors import InputError, StopRun
from rsic_batch.scenes import read_unit
from rsic_batch.storage import Refused, aws, faults, locate, with_retries
from tests.scenes.rasters import cut, ground, plan, read, read_scene, write

GROUND = ground(128, 128)


@pytest.fixture
def scene_in(folder_in, tmp_path):
    def put(bucket, name="a.tif"):
        (folder_in(bucket) / name).publish(write(tmp_path / "a.tif", GROUND))
        return folder_in(bucket)

    return put


@pytest.fixture
def no_keys(monkeypatch):
    def drop():
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)

    return drop


def assert_readable(place):
    assert np.array_equal(read(str(place)).pixels, cut(GROUND))


def test_a_requester_pays_only_when_asked_to(scene_in, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    folder = scene_in("paid")
    assert_readable(folder)
    monkeypatch.delenv("AWS_REQUEST_PAYER")
    with pytest.raises(InputError, match="set AWS_REQUEST_PAYER=requester"):
        plan(str(folder))


def test_buckets_may_be_in_other_regions_than_the_one_that_is_set(scene_in, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    for bucket in ("europe", "oregon", "plain"):
        assert_readable(scene_in(bucket))
    assert aws.gdal_options("europe")["AWS_REGION"] == "eu-west-1"


def test_on_aws_gdal_is_sent_to_the_buckets_own_region(monkeypatch):
    """The global address does not serve a region that is opted in to, as Digital Earth Africa's."""
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    reply = {"ResponseMetadata": {"HTTPHeaders": {"x-amz-bucket-region": "af-south-1"}}}
    with mock.patch("botocore.client.BaseClient._make_api_call", return_value=reply):
        plain, dotted = aws.gdal_options("africa"), aws.gdal_options("africa.org")
    assert plain["AWS_S3_ENDPOINT"] == "s3.af-south-1.amazonaws.com"
    assert (plain["AWS_VIRTUAL_HOSTING"], dotted["AWS_VIRTUAL_HOSTING"]) == ("True", "False")


def test_a_mosaic_on_a_disk_may_have_its_members_in_a_bucket(scene_in, tmp_path):
    member = f"/vsis3/{scene_in('europe').path}/a.tif"
    rasterio.shutil.copy(tmp_path / "a.tif", vrt := tmp_path / "m.vrt", driver="VRT")
    vrt.write_text(vrt.read_text().replace('"1">a.tif', f'"0">{member}'))
    (tmp_path / "a.tif").unlink()
    assert_readable(vrt)


def test_a_public_bucket_needs_no_credentials_and_any_other_says_so(scene_in, no_keys):
    public, private = scene_in("public"), scene_in("plain")
    no_keys()
    assert_readable(public)
    with pytest.raises(InputError, match="no AWS credentials"):
        plan(str(private))


def test_keys_are_not_sent_when_that_is_asked(scene_in, requests_made, monkeypatch):
    folder = scene_in("public")
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    requests_made()
    assert_readable(folder)
    assert {request["who"] for request in requests_made()} == {None}


@pytest.fixture
def profile(no_keys, monkeypatch, tmp_path):
    """Its program gives the keys USER1, USER2 and so on. Gives the number of its runs."""

    def use(**more):
        no_keys()
        runs, program = tmp_path / "runs", tmp_path / "keys.py"
        reply = json.dumps(
            {"Version": 1, "AccessKeyId": "USER%d", "SecretAccessKey": "SECRET"} | more
        )
        program.write_text(
            f"with open({str(runs)!r}, 'a') as f: f.write('.'); print({reply!r} % f.tell())"
        )
        config = tmp_path / "config"
        config.write_text(f"[profile work]\ncredential_process = {sys.executable} -IS {program}")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
        monkeypatch.setenv("AWS_PROFILE", "work")
        return lambda: len(runs.read_text())

    return use


def test_a_profiles_credentials_are_found_once_for_all(scene_in, profile, requests_made, caplog):
    folder, runs = scene_in("europe"), profile()
    caplog.set_level(logging.DEBUG, "rasterio")
    requests_made()
    assert_readable(folder)
    assert (runs(), {request["who"] for request in requests_made()}) == (1, {"USER1"})
    assert "SECRET" not in caplog.text
    assert b"SECRET" not in pickle.dumps(folder.filesystem)


def test_gdal_gets_new_credentials_before_the_old_run_out(scene_in, profile, requests_made):
    scene = plan(str(scene_in("plain")))
    soon = datetime.now(UTC) + timedelta(minutes=5)
    profile(SessionToken="token", Expiration=soon.isoformat())
    users = []
    for _ in range(2):
        read_scene(scene)
        users.append(requests_made()[-1]["who"])
    assert users[0] != users[1]


def test_expired_credentials_stop_a_run_at_once(scene_in, monkeypatch):
    scene = plan(str(scene_in("plain")))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STALE")
    monkeypatch.setattr(faults, "time", None)  # No waiting for another try.
    with pytest.raises(StopRun, match="credentials have expired"):
        with_retries(lambda: read_unit(scene, scene.unit(0)))


def test_a_missing_or_forbidden_file_is_not_tried_again(scene_in, requests_made, monkeypatch):
    folder = scene_in("plain")
    scene = plan(str(folder))
    (folder / "a.tif").delete()
    monkeypatch.setattr(faults, "time", None)
    with pytest.raises(Refused, match=r"a\.tif does not exist"):
        with_retries(lambda: read_unit(scene, scene.unit(0)))
    requests_made()
    with pytest.raises(PermissionError):
        with_retries((folder / "forbidden").read)
    assert len(requests_made()) == 1


def test_a_reply_that_breaks_off_is_asked_for_again(folder_in):
    (file := folder_in("plain") / "a").publish(b"whole")
    broken = IncompleteReadError(actual_bytes=1, expected_bytes=5)
    with mock.patch.object(StreamingBody, "read", side_effect=[broken, b"whole"]):
        assert file.read() == b"whole"
    with mock.patch.object(StreamingBody, "read", side_effect=broken), pytest.raises(OSError):
        file.read()


NAMES = st.sampled_from(["a", "a b+c", "é%20", "a.b"])


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.lists(NAMES, min_size=1, max_size=3).map("/".join), min_size=1, max_size=4))
def test_a_bucket_behaves_as_a_disk_does(folder_in, tmp_path, names):
    def seen_in(root):
        for name in names:
            (root / f"{name}.bin").publish(name.encode())
        listings = [
            sorted((e.path.removeprefix(root.path), e.type, e.size) for e in root.entries(deep))
            for deep in (False, True)
        ]
        kinds = [(root / name).info().type for name in ("a", "a.bin", "a.b")]
        root.delete()
        return listings, kinds, root.exists(), root.entries()

    assert seen_in(folder_in("plain")) == seen_in(locate(tmp_path / "disk"))


def test_arrow_writes_and_reads_through_it(folder_in):
    file, table = folder_in("plain") / "a.parquet", pa.table({"n": range(1000)})
    pq.write_table(table, file.path, filesystem=file.filesystem)
    assert pq.read_table(file.path, filesystem=file.filesystem) == table
    with file.open() as stream:
        stream.seek(-4, io.SEEK_END)
        assert (stream.read(100), stream.read(100)) == (b"PAR1", b"")


def test_a_large_file_goes_up_in_parts(folder_in, tmp_path):
    content = np.random.default_rng(0).bytes(9 * 2**20)
    (tmp_path / "large").write_bytes(content)
    (file := folder_in("plain") / "large").publish(tmp_path / "large")
    assert file.read() == content
