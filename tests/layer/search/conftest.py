import pytest

from tests.layer.search.layers import add_part, new_layer, squares


@pytest.fixture
def layer(tmp_path):
    folder = new_layer(tmp_path / "layer")
    add_part(folder, "a", squares(140))
    add_part(folder, "b", squares(140, west=11))
    return folder
