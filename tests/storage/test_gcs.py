from pathlib import Path
from unittest import mock

import numpy as np

from rsic_batch.storage import gcs, locate
from tests.scenes.rasters import cut, ground, read, write
from tests.servers import listening


def test_a_public_bucket_is_listed_and_read(tmp_path, monkeypatch):
    write(tmp_path / "in/a.tif", pixels := ground(128, 128))
    with listening(Path(__file__).with_name("gcs_server.py"), tmp_path) as url:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
        assert np.array_equal(read("gs://open/in").pixels, cut(pixels))


def test_arrow_and_gdal_are_anonymous_when_asked(monkeypatch):
    monkeypatch.setattr(gcs, "_filesystem", gcs._filesystem.__wrapped__)
    monkeypatch.setenv("GS_NO_SIGN_REQUEST", "YES")
    with mock.patch.object(gcs, "fs") as arrow:
        _ = locate("gs://open/a").filesystem
    assert arrow.GcsFileSystem.call_args.kwargs["anonymous"]
    assert gcs.gdal_options() == {"GS_NO_SIGN_REQUEST": "YES"}


def test_another_process_gets_another_client(monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "127.0.0.1:9")
    first = gcs.filesystem()
    assert gcs.filesystem() is first
    with mock.patch("os.getpid", return_value=0):
        assert gcs.filesystem() is not first
