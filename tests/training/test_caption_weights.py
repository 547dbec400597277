import pytest

from rsic_batch.training.captioner_task import caption_weights

HARBOUR = ["many boats in a harbor", "many boats in the harbor", "many boats in a port", "blue"]
IMAGES = [HARBOUR, ["a dense forest"], ["a wide road", "a wide road"]]


def test_an_odd_caption_gives_its_weight_to_the_typical_ones():
    harbour, lone, repeated = caption_weights(IMAGES, focus=20)
    assert harbour["blue"] == 0
    assert max(harbour, key=harbour.get) == "many boats in a harbor"
    assert sum(harbour.values()) == pytest.approx(len(HARBOUR))
    assert (lone, repeated) == ({"a dense forest": 1}, {"a wide road": 1})


def test_without_focus_all_count_alike():
    assert caption_weights(IMAGES, focus=0)[0] == dict.fromkeys(HARBOUR, 1)
