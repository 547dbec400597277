import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch.scenes.grid import UNIT_TILES, Axis, Grid


@st.composite
def axes(draw, longest=3000):
    span = draw(st.integers(4, 300))
    stride = draw(st.integers(max(span // 10, 1), span))
    return Axis(
        length=draw(st.integers(1, longest)), span=span, stride=stride, inward=stride < span
    )


def windows(axis):
    index = np.arange(axis.count)
    return list(zip(axis.start(index).tolist(), axis.stop(index).tolist(), strict=True))


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (100, [(0, 100)]),
        (448, [(0, 224), (224, 448)]),
        (503, [(0, 224), (224, 503)]),
        (504, [(0, 224), (224, 448), (448, 504)]),
    ],
)
def test_a_small_remainder_joins_and_a_large_one_is_a_short_tile(length, expected):
    assert windows(Axis(length=length, span=224, stride=224)) == expected


@settings(derandomize=True, max_examples=150)
@given(axes())
def test_distinct_tiles_of_about_one_size_cover_the_axis(axis):
    starts, stops = np.array(windows(axis)).T
    assert (starts[0], stops[-1]) == (0, axis.length)
    assert (starts[1:] <= stops[:-1]).all()
    assert (np.diff(starts) > 0).all()
    if axis.inward:
        assert (stops - starts >= min(axis.span, axis.length)).all()
    else:
        assert (starts[1:] == stops[:-1]).all()
        assert (stops - starts >= min(axis.span / 4, axis.length)).all()
    assert (stops - starts < 1.25 * axis.span).all()


@settings(derandomize=True, max_examples=150)
@given(axes(), st.floats(0, 1), st.floats(0, 1))
def test_near_misses_no_tile(axis, a, b):
    low, high = sorted([a * axis.length, b * axis.length])
    touched = {i for i, (start, stop) in enumerate(windows(axis)) if start < high and stop > low}
    assert touched <= set(axis.near(low, high))


@settings(derandomize=True, max_examples=60)
@given(axes(), axes(), st.booleans())
def test_units_hold_every_tile_once(x, y, in_strips):
    grid = Grid.over(x, y, in_strips)
    seen = np.zeros((y.count, x.count), int)
    for number in range(grid.units_across * -(-y.count // grid.unit_rows)):
        rows, cols = grid.block(number)
        assert 0 < len(rows) * len(cols) <= UNIT_TILES
        seen[rows.start : rows.stop, cols.start : cols.stop] += 1
    assert (seen == 1).all()
