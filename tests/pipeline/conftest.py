from functools import partial

import pytest

from benchmarks.cheap_stage import write_cheap_model
from tests.pipeline.rig import TILE, command


@pytest.fixture(scope="module")
def cheap_model(tmp_path_factory):
    return write_cheap_model(tmp_path_factory.mktemp("models") / "cheap", TILE)


@pytest.fixture
def rsic(capfd):
    return partial(command, capfd)


@pytest.fixture
def caption(rsic, cheap_model):
    return partial(rsic, "caption", "--model", cheap_model)
