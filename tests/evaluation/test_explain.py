import numpy as np
import pytest
from PIL import Image

import rsic_batch
from rsic_batch.cli.app import main
from rsic_batch.errors import InputError
from rsic_batch.evaluation import explain
from tests.tiny import GROUNDS


def test_each_word_gets_a_map_beside_the_retrieved_captions(tiny_dataset, tiny_model, tmp_path):
    result = rsic_batch.explain(tiny_dataset / "imgs/water_10.png", tmp_path / "a.png", tiny_model)
    assert "water" in result.words == result.caption.split()
    assert len(result.attention) == len(result.words)
    assert result.retrieved == GROUNDS["water"][1]
    assert Image.open(tmp_path / "a.png").width > 1000


def test_the_attended_corner_is_the_bright_one(tmp_path):
    weights = np.array([[[0, 1], [0, 0]]], np.float32)
    explanation = explain.Explanation("roof", ["roof"], weights, "a.png", 0.9, ["a roof"])
    figure = explain._draw(np.full((8, 8, 3), 255, np.uint8), explanation)
    figure.savefig(tmp_path / "a.png")
    (panel,) = [axes for axes in figure.axes if axes.get_title() == "roof"]
    picture = Image.open(tmp_path / "a.png").convert("L")

    def brightness(column, row):
        x, y = panel.transData.transform((column, row))
        return picture.getpixel((int(x), picture.height - int(y)))

    assert brightness(7, 0) > 200 > 150 > max(brightness(0, 0), brightness(0, 7), brightness(7, 7))


def test_the_image_is_never_overwritten(tiny_dataset, tiny_model, tmp_path):
    image = tiny_dataset / "imgs/water_10.png"
    with pytest.raises(InputError, match="is the image itself"):
        rsic_batch.explain(image, image, tiny_model)
    for source, output in [(image, "a.docx"), (tiny_dataset / "dataset.json", "a.png")]:
        with pytest.raises(SystemExit) as stop:
            main(["explain", str(source), "-o", str(tmp_path / output), "--model", str(tiny_model)])
        assert stop.value.code == 2
    assert not list(tmp_path.iterdir())
