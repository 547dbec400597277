import ntpath
import pickle
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from unittest import mock

import pytest

from rsic_batch import InputError
from rsic_batch.storage import locate, location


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


@pytest.mark.parametrize("typed", [r"C:\data\Town.GPKG", "file:///C:/data/old/../Town.GPKG"])
def test_a_windows_path_is_split_at_its_folders(typed, monkeypatch):
    monkeypatch.setattr(location, "os", SimpleNamespace(path=ntpath, sep="\\"))
    file = locate(typed)
    assert (file.name, file.suffix) == ("Town.GPKG", ".gpkg")
    assert file.parent / file.name == file
    assert PureWindowsPath(file.parent.path) == PureWindowsPath("C:/data")
    assert (file.parent.parent.path, (file.parent.parent / "a").path) == ("C:/", "C:/a")
