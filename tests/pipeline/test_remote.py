import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from pyarrow import fs

from rsic_batch import InputError, RsicError
from rsic_batch.api import caption as api
from rsic_batch.inference.folder import CHECKED_FILES, INFO
from rsic_batch.layer import lock
from rsic_batch.layer.status import status
from rsic_batch.pipeline.fill import fill_layer
from rsic_batch.storage import locate
from tests.pipeline.rig import ROOT, assert_each_tile_once, rows_of, scene, wait_for
from tests.scenes.catalogues import numbered, page, save


@contextmanager
def server(script, argument):
    command = [sys.executable, ROOT / "tests" / script, argument]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def deny_parts(tmp_path_factory):
    return tmp_path_factory.mktemp("s3") / "deny"


@pytest.fixture(scope="module")
def bucket(deny_parts):
    with server("pipeline/flaky_s3.py", deny_parts) as host, pytest.MonkeyPatch.context() as patch:
        settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "SECRET", "REGION": "us-east-1"}
        settings |= {"ENDPOINT_URL": f"http://{host}", "EC2_METADATA_DISABLED": "true"}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("XDG_CACHE_HOME", str(deny_parts.parent))
        patch.setattr(lock, "HEARTBEAT_S", 0.4)
        endpoint = {"endpoint_override": f"http://{host}", "region": "us-east-1"}
        fs.S3FileSystem(allow_bucket_creation=True, **endpoint).create_dir("bucket")
        yield locate("s3://bucket")


def test_scenes_model_and_layer_all_live_in_a_flaky_bucket(caption, cheap_model, bucket, tmp_path):
    (bucket / "in/a.tif").publish(scene(tmp_path / "a.tif", 16, 32))
    for name in (*CHECKED_FILES, INFO):
        (bucket / f"model/{name}").publish(cheap_model / name)
    layer = bucket / "layer"
    arguments = "s3://bucket/in/", "-o", layer, "--model", bucket / "model", "--json"
    assert caption(*arguments).status == 0
    caption(tmp_path / "a.tif", "-o", tmp_path / "layer")
    assert sorted(rows_of(layer).caption) == sorted(rows_of(tmp_path / "layer").caption)

    name = next(file.base_name for file in layer.entries() if file.base_name.startswith("part-"))
    (layer / name).publish(b"damaged")
    assert status(layer).damaged_parts == [Path(name).stem]
    assert caption(*arguments).json["newly_captioned"] == 256
    assert_each_tile_once(layer, 512)
    assert caption(*arguments, "--gsd", 1, "--overwrite").json["captioned"] == 128
    assert_each_tile_once(layer, 128)


def test_refused_uploads_are_failures_that_the_next_run_mends(
    caption, bucket, deny_parts, tmp_path
):
    arguments = scene(tmp_path / "a.tif", 2, 2), "-o", bucket / "denied", "--json"
    deny_parts.touch()
    result = caption(*arguments)
    deny_parts.unlink()
    assert (result.status, result.json["failed"]) == (1, 4)
    assert caption(*arguments).status == 0
    assert_each_tile_once(bucket / "denied", 4)


def test_a_prefix_in_use_and_a_missing_bucket_are_refused(caption, bucket, tmp_path):
    source = scene(tmp_path / "a.tif", 1, 1)
    (bucket / "photos/cat.jpg").publish(b"cat")
    assert caption(source, "-o", bucket / "photos", "--overwrite").status == 2
    assert [file.base_name for file in (bucket / "photos").entries()] == ["cat.jpg"]
    result = caption(source, "-o", "s3://no-such-bucket/layer")
    assert result.status == 2
    assert "no-such-bucket" in result.err


def test_a_lease_outlasts_a_rival_but_not_its_holder(bucket, monkeypatch):
    layer = bucket / "leased"
    (layer / lock.LOCK).publish(b"a run that was killed")
    with lock.hold_lock(layer) as check:
        monkeypatch.setattr(lock, "_BEATS_TO_EXPIRE", 100)
        with pytest.raises(InputError, match="Another run"), lock.hold_lock(layer):
            pass
        check()
    assert not (layer / lock.LOCK).exists()


def test_a_run_that_lost_its_lease_stops(bucket):
    layer = bucket / "taken"
    with lock.hold_lock(layer) as check, pytest.raises(RsicError, match="took over"):
        wait_for(lambda: (layer / lock.LOCK).publish(b"another run") or check(), seconds=30)


def test_a_flaky_web_server_is_read_and_its_signature_never_kept(caption, tmp_path):
    scene(tmp_path / "a.tif", 16, 32)
    cut = scene(tmp_path / "cut.tif", 16, 16)
    cut.write_bytes(cut.read_bytes()[:100_000])
    layer = tmp_path / "layer"
    with server("scenes/file_server.py", tmp_path) as host:
        urls = [f"http://me:SECRET@{host}/{name}.tif?signature=SECRET" for name in ("a", "cut")]
        result = caption(f"{urls[0]}&flaky", urls[1], "-o", layer)

    found = status(layer)
    assert (result.status, found.captioned, found.failed) == (1, 512, 256)
    rows = rows_of(layer)
    assert set(rows.scene) == {f"http://{host}/a.tif"}
    assert rows.tile_id.is_unique
    assert "SECRET" not in result.out + result.err
    assert not any(b"SECRET" in file.read_bytes() for file in layer.glob("_*.*json"))


def test_a_run_stops_when_its_signature_expires_and_resumes_with_a_new_one(caption, tmp_path):
    scene(tmp_path / "a.tif", 16, 32)
    layer = tmp_path / "layer"

    def expiring(*arguments):
        (tmp_path / "SECRET").touch()
        return fill_layer(*arguments)

    with server("scenes/file_server.py", tmp_path) as host:
        with mock.patch.object(api, "fill_layer", expiring):
            result = caption(f"http://{host}/a.tif?signature=SECRET", "-o", layer)
        assert (result.status, status(layer).failed, status(layer).pending) == (1, 0, 512)
        assert "signature has expired" in " ".join(result.err.split())
        assert "SECRET" not in result.err
        assert caption(f"http://{host}/a.tif?signature=new", "-o", layer).status == 0
    assert_each_tile_once(layer, 512)


def test_a_catalogue_is_captioned_for_a_period_and_its_unusable_items_are_listed(caption, tmp_path):
    for number in (1, 2):
        scene(tmp_path / f"{number}.tif", 1, 1)
    items = [numbered(1), numbered(2), numbered(3) | {"assets": {}}]
    arguments = "-o", tmp_path / "layer", "--acquired", "2021-01-02/", "--json"
    result = caption(save(tmp_path / "found.json", page(items)), *arguments)
    assert list(rows_of(tmp_path / "layer").scene) == [str(tmp_path / "2.tif")]
    assert [Path(each["scene"]).name for each in result.json["failures"]] == ["found.json#i3"]
    result = caption(tmp_path / "1.tif", *arguments)
    assert (result.status, "A period chooses" in result.err) == (2, True)
