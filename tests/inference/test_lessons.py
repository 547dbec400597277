"""What lessons do to a row, and how a corrected tile is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsic_batch.inference.captions import Captions, tag_cells
from rsic_batch.inference.info import Lesson
from rsic_batch.inference.lessons import Lessons, sketch_of
from rsic_batch.models.lexicon import plain_tag
from rsic_batch.retrieval.gallery import Gallery

TAGS = ["houses", "pool", "trees"]
TILES = np.random.default_rng(0).integers(0, 255, (2, 8, 8, 3), np.uint8).repeat(8, 1).repeat(8, 2)


def at(*degrees):
    return np.float32([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]).T


def lessons_of(*changes, caption="a small camp with a pool and trees"):
    """Each is taught by the tile at 0 degrees, for those within 60. That at 40 disagrees."""
    added, removed = ({n for a, n in changes if a == action} for action in ("add", "remove"))
    examples = Gallery(
        at(0, 40).astype(np.float16),
        ["for", "against"],
        ["for", "against"],
        ["camp", "houses"],
        [[caption], ["houses"]],
        ["correction"] * 2,
        tags=[sorted(added), sorted(removed)],
        sketches=list(map(sketch_of, TILES)),
        vouched=[True, False],
    )
    fitted = {"examples": ["for"], "weight": [8, 0], "bias": -4}
    lessons = [Lesson(action=action, name=name, **fitted) for action, name in changes]
    info = SimpleNamespace(lessons=lessons, tags=TAGS, lexicon=list(map(plain_tag, TAGS)))
    return Lessons(info, examples)


def taught(lessons, degrees, tile=255 - TILES[0], confidence=0.6):
    """The row of a tile that was "houses with a pool and trees"."""
    tags, chances = tag_cells({"houses": 0.9, "pool": 0.7, "trees": 0.6})
    found = Captions(
        caption=["houses with a pool and trees"],
        confidence=np.float32([confidence]),
        scene_class=["houses"],
        tags=[tags],
        tag_probabilities=[chances],
        neighbour_id=["old"],
        neighbour_caption=["houses"],
        similarity=np.float32([0.5]),
        unfamiliar=np.array([False]),
        embedding=at(degrees).astype(np.float16),
        from_decoder=np.array([True]),
    )
    columns = lessons(tile[None], at(degrees), found).columns()
    assert found.tags == [tags]
    return SimpleNamespace(**{name: values[0] for name, values in columns.items()})


@pytest.mark.parametrize(
    ("changes", "caption", "scene_class", "tags"),
    [
        ([("add", "solar")], "houses with a pool and trees", "houses", "solar;houses;pool;trees"),
        ([("remove", "pool")], "houses with trees", "houses", "houses;trees"),
        ([("remove", "houses")], "a pool and trees", "pool", "pool;trees"),
        (
            [("class", "camp"), ("remove", "pool")],
            "a small camp with trees",
            "camp",
            "houses;trees",
        ),
    ],
)
def test_a_lesson_revises_a_tile_like_its_example(changes, caption, scene_class, tags):
    row = taught(lessons_of(*changes), -10)
    assert (row.caption, row.scene_class, row.tags) == (caption, scene_class, tags)


@pytest.mark.parametrize(
    ("written", "borrowed"),
    [("a pool club beside houses", "a pool club"), ("tents near a pool", "tents")],
)
def test_a_borrowed_caption_keeps_its_subject(written, borrowed):
    row = {"caption": "trees", "scene_class": "trees", "confidence": 0.5}
    lessons = lessons_of(("class", "camp"), caption=written)
    hits = lessons.hits(at(0))[0]
    revised = lessons.revised(row | {"tags": "trees", "tag_probabilities": "0.9"}, hits)
    assert revised["caption"] == borrowed


@pytest.mark.parametrize("change", [("add", "solar"), ("remove", "pool"), ("class", "camp")])
@pytest.mark.parametrize("degrees", [-70, 25], ids=["unlike", "nearer to a counter-example"])
def test_other_tiles_are_left_alone(change, degrees):
    assert taught(lessons_of(change), degrees) == taught(lessons_of(), degrees)


@given(
    st.sets(st.sampled_from([("class", "camp"), ("add", "solar"), *(("remove", t) for t in TAGS)])),
    st.floats(-90, 90),
    st.floats(0, 1, width=32),
)
def test_spreading_never_raises_confidence_or_empties_a_caption(changes, degrees, confidence):
    row = taught(lessons_of(*sorted(changes)), degrees, confidence=confidence)
    assert row.confidence <= confidence and row.caption


def test_a_corrected_tile_is_known_by_its_pixels_though_its_embedding_drifts():
    lessons = lessons_of()
    drifted = taught(lessons, 15, TILES[0] | 1)  # A cosine of 0.966
    assert (drifted.scene_class, drifted.confidence, drifted.tags) == ("camp", 1, None)
    assert taught(lessons, 0).scene_class == "houses"
    with_a_boat = TILES[0].copy()
    with_a_boat[:4, :4] ^= 128
    assert taught(lessons, 0, with_a_boat).scene_class == "houses"
