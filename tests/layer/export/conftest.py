from datetime import UTC, datetime

import pytest

from tests.layer.search.layers import add_part, new_layer, squares


@pytest.fixture
def layer(tmp_path):
    folder = new_layer(tmp_path / "layer")
    add_part(folder, "a", squares(40))
    add_part(folder, "b", squares(9, west=11), acquired=[datetime(2020, 5, 1, tzinfo=UTC)] * 9)
    return folder


@pytest.fixture(autouse=True)
def user_state(tmp_path_factory, monkeypatch):
    """No test may see the exports of another."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setattr("rsic_batch.layer.export.target.user_state_path", lambda name: folder)
    return folder
