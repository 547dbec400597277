import csv
from itertools import combinations

import numpy as np
from PIL import Image

from rsic_batch.layer.colours import UNCLASSED, class_colour


def test_the_kinds_of_ground_have_colours_that_can_be_told_apart(real_data):
    with (real_data / "ground/words.tsv").open() as file:
        names = [row[0] for row in csv.reader(file, delimiter="\t")][1:]
    colours = np.array([[UNCLASSED, *map(class_colour, names)]], np.uint8)
    stored = np.asarray(Image.fromarray(colours).convert("LAB"))[0]
    lab = np.column_stack([stored[:, 0] / 2.55, stored[:, 1:].view(np.int8)])
    assert len(names) == 49
    assert min(np.linalg.norm(one - other) for one, other in combinations(lab, 2)) > 14


def test_plants_are_green_water_is_blue_and_homes_are_red():
    for channel, names in enumerate(
        (["houses", "dense residential"], ["forest", "Pine forest"], ["lake", "fish pond"])
    ):
        assert [np.argmax(class_colour(name)) for name in names] == [channel] * 2
