import numpy as np
import pandas
import pytest

from rsic_batch import InputError, export, open_layer
from rsic_batch.layer.show import show
from tests.layer.search.layers import new_layer
from tests.viewer.scenes import EAST_COLOUR, WEST_COLOUR, add_scene, write_scene

GREY = (211, 211, 211)


@pytest.fixture
def rows(tmp_path):
    """The top row of a scene: two red tiles, then two blue."""
    add_scene(new_layer(tmp_path / "layer"), write_scene(tmp_path / "a.tif"))
    return open_layer(tmp_path / "layer").read().query("row_off == 0")


def colours(sheet):
    return [sheet.getpixel((x, 120)) for x in range(120, sheet.width, 234)]


def test_tiles_appear_in_the_order_given(rows):
    assert colours(show(rows[::-1], limit=3)) == [EAST_COLOUR, EAST_COLOUR, WEST_COLOUR]
    assert colours(show(rows.iloc[2])) == [EAST_COLOUR]
    assert show(rows, columns=2)._repr_png_().startswith(b"\x89PNG")


def test_the_captions_and_bands_are_the_rows_own(rows):
    corrected = rows.assign(caption="ünï $x^$ {0}\nsecond line " * 20)
    assert not np.array_equal(show(corrected), show(corrected.assign(caption="other " * 99)))
    assert colours(show(rows[:1].assign(bands="3,2,1"))) == [WEST_COLOUR[::-1]]


def test_rows_of_an_export_are_shown(rows, tmp_path):
    export(rows, tmp_path / "rows.csv")
    assert show(pandas.read_csv(tmp_path / "rows.csv")) == show(rows)


def test_a_scene_that_is_gone_is_grey_and_named(rows, tmp_path):
    rows.loc[rows.index[1], "scene"] = str(tmp_path / "gone.tif")
    with pytest.warns(UserWarning, match="gone.tif"):
        assert colours(show(rows[:2])) == [WEST_COLOUR, GREY]


def test_no_rows_are_a_picture_and_other_things_are_refused(rows):
    assert show(rows[:0]).height < 100
    for other in (rows[["caption"]], "layer"):
        with pytest.raises(InputError, match="lack scene"):
            show(other)
