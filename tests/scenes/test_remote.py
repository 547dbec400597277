"""Scenes behind HTTP and S3, on loopback servers."""

import logging
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import boto3
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch.errors import InputError, RsicError
from rsic_batch.scenes import find_sources, read_unit, redact
from tests.scenes.rasters import cut, ground, plan, read, read_scene, write
from tests.servers import listening

GROUND = ground(512, 512)
ROOT = Path(__file__).parents[2]
SIGNED = "?signature=SECRET"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    whole = write(folder / "bucket/in/a.tif", GROUND, tiled=True).read_bytes()
    (folder / "cut.tif").write_bytes(whole[: len(whole) // 2])
    (folder / "text.tif").write_text("hello")
    (folder / "list.txt").write_text(f"bucket/in/a.tif{SIGNED}\n")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with listening(Path(__file__).with_name("file_server.py"), folder) as url:
        yield url


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_a_signed_url_is_read_and_its_secrets_are_kept(server, folder, caplog):
    caplog.set_level(logging.DEBUG, "rasterio")
    url = f"{server}/bucket/in/a.tif"
    scene = plan(url.replace("//", "//me:SECRET@") + SIGNED)
    assert np.array_equal(read_scene(scene).pixels, cut(GROUND))
    assert scene.name == url
    assert "SECRET" not in scene.model_dump_json() + repr(scene) + caplog.text
    renewed = plan(f"{url}{SIGNED}&expires=later")
    assert (renewed.id, renewed.source.stamp) == (scene.id, scene.source.stamp)
    assert scene.source.content.files == plan(folder / "bucket/in/a.tif").source.content.files


def test_a_list_can_be_on_the_web(server):
    assert len(read(f"{server}/list.txt{SIGNED}")) == 64


def test_failed_requests_are_retried(server):
    assert np.array_equal(read(f"{server}/bucket/in/a.tif{SIGNED}&flaky").pixels, cut(GROUND))


def test_threads_that_share_a_flaky_scene_never_deadlock(server, folder):
    """In a process of its own, since a deadlock that holds the GIL would stop the tests too."""
    path = write(folder / "race.tif", GROUND, tiled=True, compress="deflate")
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4])
    command = [sys.executable, "-m", "tests.scenes.race", f"{server}/race.tif{SIGNED}&shaky"]
    raced = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert (raced.returncode, raced.stdout) == (0, "60 reads\n"), raced.stderr


def test_an_outage_is_not_remembered(server, folder):
    path = write(folder / "moving.tif", GROUND)
    scene = plan(f"{server}/moving.tif{SIGNED}")
    path.rename(folder / "away")
    with pytest.raises(RsicError):
        read_unit(scene, scene.unit(0))
    (folder / "away").rename(path)
    assert len(read_unit(scene, scene.unit(0))) == 64


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (f"cut.tif{SIGNED}", "cut off"),
        (f"text.tif{SIGNED}", "cannot be opened as a raster"),
        (f"missing.tif{SIGNED}", "HTTP 404"),
        ("cut.tif?expired=SECRET", "HTTP 403"),
        (f"cut.tif{SIGNED}&whole", "range requests"),
    ],
)
def test_errors_and_logs_hold_no_secret(server, caplog, capfd, path, message):
    caplog.set_level(logging.DEBUG, "rasterio")
    with pytest.raises(RsicError, match=message) as raised:
        read(f"{server}/{path}")
    shown = "".join([*traceback.format_exception(raised.value), caplog.text, *capfd.readouterr()])
    assert "SECRET" not in shown


def test_urls_that_differ_only_in_their_query_are_not_merged():
    with pytest.raises(InputError, match=r"both called http://127\.0\.0\.1/get once"):
        find_sources(["http://127.0.0.1/get?file=a", "http://127.0.0.1/get?file=b"])


@settings(derandomize=True, max_examples=50)
@given(st.text("abcXYZ019%&=-_.~+/:@,", max_size=20))
def test_any_query_is_redacted(query):
    text = redact(f"'https://me:SECRET@host/a.tif?{query}SECRET': b.tif?{query}SECRET, band 1")
    assert text == "'https://host/a.tif': b.tif, band 1"


@pytest.fixture
def bucket(monkeypatch):
    """Gives a function that puts an object in s3://scenes."""
    serve = (
        "from moto.server import ThreadedMotoServer as Server; s = Server('127.0.0.1', 0, False); "
        "s.start(); print(s.get_host_and_port()[1], flush=True); input()"
    )
    with listening("-c", serve) as endpoint:
        keys = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "us-east-1"}
        for key, value in (
            keys | {"ENDPOINT_URL": endpoint, "EC2_METADATA_DISABLED": "true"}
        ).items():
            monkeypatch.setenv(f"AWS_{key}", value)
        client = boto3.client("s3")
        client.create_bucket(Bucket="scenes")
        yield lambda key, body: client.put_object(Bucket="scenes", Key=key, Body=body)


def test_a_bucket_is_listed_and_read_with_its_sidecars(bucket, folder, tmp_path):
    write(tmp_path / "b.tif", GROUND, profile="BASELINE")  # Placed by b.tif.aux.xml alone.
    bucket("in/a.tif", (folder / "bucket/in/a.tif").read_bytes())
    for file in tmp_path.iterdir():
        bucket(f"in/x/{file.name}", file.read_bytes())
    listed = find_sources(["s3://scenes/in/"])
    assert [source.name for source in listed] == ["s3://scenes/in/a.tif", "s3://scenes/in/x/b.tif"]
    assert find_sources(["s3://scenes/**/[a-b].ti?"]) == listed
    assert find_sources(["s3://scenes/in/a.tif"])[0].stamp == listed[0].stamp
    assert listed[0].content.files == plan(folder / "bucket/in/a.tif").source.content.files
    for pattern in ("s3://scenes/in/*.tif", "s3://scenes/in/x/*.tif"):
        assert np.array_equal(read(pattern).pixels, cut(GROUND))
    before = listed[1].stamp
    bucket("in/x/b.tif.aux.xml", b"<PAMDataset/>")
    assert find_sources(["s3://scenes/in/x/"])[0].stamp != before


def test_gdal_names_and_zips_in_a_bucket(bucket, folder, tmp_path):
    zipped = shutil.make_archive(tmp_path / "z", "zip", folder / "bucket/in")
    bucket("d[1]/z.zip", Path(zipped).read_bytes())
    for argument in ("s3://scenes/d[1]/*.zip", "/vsizip//vsis3/scenes/d[1]/z.zip/a.tif"):
        scene = plan(argument)
        assert scene.name == "/vsizip/s3://scenes/d[1]/z.zip/a.tif"
        assert np.array_equal(read_scene(scene).pixels, cut(GROUND))
