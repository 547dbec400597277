from unittest import mock

import geopandas
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch import InputError, search
from rsic_batch.layer.reader import open_layer
from rsic_batch.layer.search import Filters, SearchIndex, segments
from rsic_batch.models.spec import Tag
from tests.layer.search.layers import ACROSS_180, SIDE, add_part, new_layer, squares


@pytest.fixture(scope="module", params=[(), (Tag("surf", "white"), Tag("sand", "sand"))])
def index(tmp_path_factory, request):
    """Three segments of rotated tiles, with tied confidences, searched as a large layer is."""
    folder = new_layer(tmp_path_factory.mktemp("layer"), lexicon=request.param)
    for number in range(3):
        tiles = geopandas.GeoSeries(squares(64, 0, 4 * SIDE * number)).rotate(30, origin=(0, 0))
        confidence = [n * 3 % 5 / 4 for n in range(64)]
        unfamiliar = [n % 9 == 0 for n in range(64)]
        tags = ["sand;surf" if n % 3 else "surf" for n in range(64)]
        chances = [f"0.9;0.{n % 4 + 5}" if n % 3 else "0.6" for n in range(64)]
        add_part(
            folder, f"s{number}", tiles, confidence=confidence, unfamiliar=unfamiliar, tags=tags,
            tag_probabilities=chances,
        )  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "SEGMENT_TILES", 64)
        opened = SearchIndex(open_layer(folder))
    with mock.patch("rsic_batch.layer.search.index.SCANNED_TILES", 0):
        yield opened


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    query=st.sampled_from([{"text": "white"}, {"text": "sand or white"}, {"like": "s1_5"}, {}]),
    centre=st.tuples(st.floats(-5, 15), st.floats(0, 15)),
    radius=st.floats(0.1, 8),
    classes=st.sampled_from([(), ("Beach",), ("beach", "harbor")]),
    confidence=st.sampled_from([0, 0.5, 1]),
    k=st.integers(1, 30),
)
def test_filters_apply_before_the_cut(index, query, centre, radius, classes, confidence, k):
    area = shapely.Point(centre[0] * SIDE, centre[1] * SIDE).buffer(radius * SIDE)
    everything = index.search(**query, k=None).rows.to_pylist()
    expected = [
        row["tile_id"]
        for row in everything
        if area.intersects(shapely.from_wkb(row["geometry"]))
        and row["confidence"] >= confidence
        and (not classes or row["scene_class"] in map(str.lower, classes))
    ]
    hits = index.search(**query, filters=Filters([area], classes, confidence), k=k)
    assert hits.rows["tile_id"].to_pylist() == expected[:k]
    assert index.search(**query, k=k).rows.to_pylist() == everything[:k]


@pytest.mark.parametrize(
    ("bbox", "expected"),
    [
        ("179,-1,-179,1", {"east", "across", "west"}),
        ("179,-1,181,1", {"east", "across", "west"}),
        ("-180,-1,-179.9999,1", {"across"}),
        ("-1,-1,1,1", {"greenwich"}),
        ("0.0005,0.0005,0.0005,0.0005", {"greenwich"}),
        ("-180,-90,180,90", {"east", "across", "west", "greenwich"}),
    ],
)
def test_boxes_work_across_180_degrees(tmp_path, bbox, expected):
    footprints = [*squares(1, 179.5, 0), ACROSS_180, *squares(1, -179.5, 0), *squares(1, 0, 0)]
    add_part(new_layer(tmp_path), "a", footprints, tile_id=["east", "across", "west", "greenwich"])
    assert set(search(tmp_path, bbox=bbox).tile_id) == expected


def test_an_area_may_be_in_any_crs_and_across_180_degrees(tmp_path):
    layer = new_layer(tmp_path / "layer")
    add_part(layer, "a", [*squares(1, 179.9, 1), *squares(1, -179.9, 1), *squares(1, 0, 1)])
    area = geopandas.GeoSeries([shapely.box(800_000, 50_000, 870_000, 150_000)], crs=32660)
    area.to_file(tmp_path / "area.gpkg")
    assert set(search(layer, within=tmp_path / "area.gpkg").tile_id) == {"a_0", "a_1"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bbox": "1,2,3"}, "WEST,SOUTH"),
        ({"bbox": "1,4,3,2"}, "WEST,SOUTH"),
        ({"bbox": "nan,1,2,3"}, "WEST,SOUTH"),
        ({"bbox": (500_000, 4e6, 510_000, 5e6)}, "degrees"),
        ({"within": "absent.geojson"}, "absent.geojson"),
        ({"classes": "harbour"}, "Its classes: airport"),
        ({"min_confidence": 80}, "0 to 1"),
        ({"like": "a_0", "k": 0}, "1 or more"),
        ({"like": "a_999"}, "no tile a_999"),
        ({}, "Say what to find"),
    ],
)
def test_bad_requests_are_refused(layer, options, message):
    with pytest.raises(InputError, match=message):
        search(layer, **options)
