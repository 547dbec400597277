import os
import pickle
from pathlib import Path
from unittest import mock

import pytest

from rsic_batch import InputError, storage
from rsic_batch.storage import locate


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    file = locate(tmp_path) / "new/file"
    file.publish(b"old")
    with mock.patch.object(Path, "replace", side_effect=OSError), pytest.raises(OSError):
        file.publish(b"new")
    assert file.read() == b"old"
    assert list((tmp_path / "new").iterdir()) == [Path(file.path)]


def test_a_location_is_absolute_and_travels_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("a b/../c%20d").url == str(tmp_path / "c%20d")
    assert pickle.loads(pickle.dumps(locate("s3://bucket/a/"))).path == "bucket/a"


@pytest.mark.parametrize("url", ["s3://me:SECRET@b/a", "s3://b/a?key=SECRET", "ftp://me:SECRET@b"])
def test_unusable_urls_are_refused_without_quoting_them(url):
    with pytest.raises(InputError) as refusal:
        locate(url)
    assert "SECRET" not in str(refusal.value)


def test_with_keys_no_region_is_looked_up_and_no_metadata_asked_for():
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with mock.patch.dict(os.environ, keys, clear=True), mock.patch.object(storage, "fs") as arrow:
        assert locate("s3://never-opened/a").filesystem is arrow.S3FileSystem.return_value
        assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    arrow.resolve_s3_region.assert_not_called()
