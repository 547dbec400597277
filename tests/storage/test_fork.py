"""Beside a GPU, training forks the workers that load images."""

import multiprocessing

import numpy as np
import pytest

from rsic_batch.scenes import read_picture
from tests.scenes.rasters import ground, write


@pytest.mark.filterwarnings("ignore:.*fork.. may lead to deadlocks")
@pytest.mark.parametrize("read", [lambda file: file.read(), read_picture], ids=["bytes", "GDAL"])
def test_a_forked_child_uses_no_connection_of_its_parents(read, folder_in, requests_made, tmp_path):
    file = folder_in("plain") / "a.tif"
    file.publish(write(tmp_path / "a.tif", ground(64, 64)))
    expected = read(file)
    parents = {request["port"] for request in requests_made()}
    read(file)
    assert parents & {request["port"] for request in requests_made()}, "none is kept open"

    def work():
        assert np.array_equal(read(file), expected)

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    childs = {request["port"] for request in requests_made()}
    assert child.exitcode == 0
    assert childs
    assert not childs & parents
    work()
