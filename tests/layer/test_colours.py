import csv
from itertools import combinations

import numpy as np
from PIL import Image

from rsic_batch.layer.colours import UNCLASSED, class_colour, class_colours


def least_difference(colours):
    stored = np.asarray(Image.fromarray(np.array([colours], np.uint8)).convert("LAB"))[0]
    lab = np.column_stack([stored[:, 0] / 2.55, stored[:, 1:].view(np.int8)])
    return min(np.linalg.norm(one - other) for one, other in combinations(lab, 2))


def test_the_kinds_of_ground_have_colours_that_can_be_told_apart(real_data):
    with (real_data / "ground/words.tsv").open() as file:
        names = [row[0] for row in csv.reader(file, delimiter="\t")][1:]
    assert len(names) == 49
    assert least_difference([UNCLASSED, *map(class_colour, names)]) > 14


def test_no_two_classes_of_a_map_look_alike():
    names = ["farmland", "agricultural", "houses", "medium residential", "river", "open water"]
    names += [f"class {number}" for number in range(40)]
    colours = class_colours(names)
    assert least_difference([UNCLASSED, *map(colours.get, names)]) > 14
    assert [colours[name] for name in ("houses", "river")] == [(255, 133, 82), (47, 128, 237)]
    assert np.argmax(colours["open water"]) == 2
    assert class_colours(reversed(names)) == colours


def test_plants_are_green_water_is_blue_and_homes_are_red():
    for channel, names in enumerate(
        (["houses", "dense residential"], ["forest", "Pine forest"], ["lake", "fish pond"])
    ):
        assert [np.argmax(class_colour(name)) for name in names] == [channel] * 2
