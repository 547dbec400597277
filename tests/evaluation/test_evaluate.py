import json
import shutil

import pytest

import rsic_batch
from rsic_batch.cli.app import main
from rsic_batch.errors import InputError


@pytest.fixture
def table(tmp_path, tiny_dataset):
    """Writes a table of test images, each given as (name, caption, class)."""

    def write(*rows):
        lines = [f"{tiny_dataset}/imgs/{name}.png,{text},{kind},test" for name, text, kind in rows]
        (tmp_path / "list.csv").write_text("\n".join(["image,caption,class,split", *lines]))
        return tmp_path / "list.csv"

    return write


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", *map(str, arguments)])
    assert stop.value.code == 0
    return capsys.readouterr().out


def test_every_decoder_stands_beside_the_baselines(tiny_dataset, tiny_model, capsys):
    arguments = (tiny_dataset, "--model", tiny_model, "--metrics", "bleu-4,cider,spice")
    result = json.loads(run(capsys, *arguments, "--json"))
    assert list(result["scores"]) == ["fusion", "beam", "retrieval", "nearest"]
    assert result["images"] == len(result["captions"]["beam"]) == 8
    for scores in result["scores"].values():
        assert list(scores) == ["BLEU-4", "CIDEr"]
        assert 3 < scores["CIDEr"]["low"] <= scores["CIDEr"]["value"] <= scores["CIDEr"]["high"]
    assert result["scene_accuracy"]["value"] == result["retrieval_precision"]["value"] == 1

    shown = run(capsys, *arguments, "--decoder", "beam")
    assert f"{result['scores']['beam']['CIDEr']['value']:.3f}" in shown
    assert "fusion" not in shown
    assert "SPICE is unavailable: give --spice" in shown


def test_wrong_references_and_classes_score_low(table, tiny_model):
    dataset = table(
        ("forest_10", "parked jets", "water"),
        ("water_10", "tennis courts", "water"),
        ("sand_10", "storage tanks", "unheard of"),
        ("road_10", "golf links", ""),
    )
    result = rsic_batch.evaluate(dataset, tiny_model, decoder="retrieval", metrics=["cider"])
    assert result.scores["retrieval"]["CIDEr"].value == 0
    assert result.scene_accuracy.value == result.retrieval_precision.value == pytest.approx(1 / 3)
    assert result.decoder_share.value == 0


def test_accuracy_without_classes_is_unavailable_and_not_zero(table, tiny_model):
    result = rsic_batch.evaluate(table(("road_10", "a road", "")), tiny_model, metrics=[])
    assert result.scene_accuracy is None
    assert "no class in common" in result.unavailable["scene accuracy"]


def test_gallery_images_are_refused_under_any_name(tiny_dataset, tiny_model, tmp_path):
    with pytest.raises(InputError, match=r"32 of the 32 train images.* are in the model's gallery"):
        rsic_batch.evaluate(tiny_dataset, tiny_model, "train", skip_seen=True)
    dataset = shutil.copytree(tiny_dataset, tmp_path / "renamed")
    shutil.copy(dataset / "imgs" / "sand_0.png", dataset / "imgs" / "sand_11.png")
    with pytest.raises(InputError, match=r"1 of the 8 test images, such as renamed/sand_11\.png"):
        rsic_batch.evaluate(dataset, tiny_model)
    result = rsic_batch.evaluate(dataset, tiny_model, metrics=[], skip_seen=True)
    assert (result.images, result.seen_left_out) == (7, 1)


def test_a_split_must_exist(table, tiny_model):
    dataset = table(("road_10", "a road", ""))
    with pytest.raises(InputError, match=r"has no val images\. Give --split test"):
        rsic_batch.evaluate(dataset, tiny_model, "validation")
    with pytest.raises(InputError, match="'tset' is no split"):
        rsic_batch.evaluate(dataset, tiny_model, "tset")
