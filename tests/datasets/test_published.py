from collections import Counter

import pytest

from rsic_batch.datasets.example import load_image
from rsic_batch.datasets.read import read_dataset
from rsic_batch.errors import InputError
from tests.datasets.samples import draw, summary, write_json


def entry(filename, split, *captions, **more):
    return {
        "filename": filename,
        "split": split,
        "sentences": [{"raw": c} for c in captions],
    } | more


def test_rsicd_takes_its_classes_from_text_files(tmp_path):
    root = tmp_path / "rsicd"
    for name in ("port_1.jpg", "00001.jpg"):
        draw(root / "RSICD_images" / name)
    (root / "txtclasses_rsicd").mkdir()
    (root / "txtclasses_rsicd" / "Port.txt").write_bytes(b"port_1.jpg\r\n")
    images = [entry("port_1.jpg", "val", "boats ", "a\rquay"), entry("00001.jpg", "test", "a lawn")]
    write_json(root / "dataset_rsicd.json", {"images": images})
    assert summary(read_dataset(root)) == [
        ("rsicd/port_1.jpg", ("boats", "a quay"), "Port", "val"),
        ("rsicd/00001.jpg", ("a lawn",), None, "test"),
    ]


def test_ucm_and_sydney_come_as_odd_sized_tiffs_without_classes(tmp_path):
    draw(tmp_path / "imgs" / "1.tif", size=(25, 31))
    write_json(tmp_path / "dataset.json", {"images": [entry("1.tif", "train", "a field")]})
    (example,) = read_dataset(tmp_path)
    assert example.scene_class is None
    assert load_image(example, 16).shape == (16, 16, 3)


def test_karpathys_restval_is_for_training(tmp_path):
    draw(tmp_path / "images" / "val2014" / "a.jpg")
    draw(tmp_path / "images" / "train2014" / "a.jpg")
    images = [entry("a.jpg", "restval", "a dog", filepath="val2014")]
    write_json(tmp_path / "dataset_coco.json", {"images": images})
    (example,) = read_dataset(tmp_path / "dataset_coco.json")
    assert (example.split, example.image) == ("train", str(tmp_path / "images/val2014/a.jpg"))


def test_coco_takes_its_splits_from_its_files_names(tmp_path):
    root = tmp_path / "coco"
    for number, split in enumerate(["train", "val"]):
        draw(root / f"{split}2017" / f"{number}.jpg")
        content = {
            "images": [{"id": number, "file_name": f"{number}.jpg"}],
            "annotations": [{"image_id": number, "caption": text} for text in ("one", "two\n")],
        }
        write_json(root / "annotations" / f"captions_{split}2017.json", content)
    write_json(root / "annotations" / "instances_val2017.json", {})
    expected = [(f"coco/{i}.jpg", ("one", "two"), None, s) for i, s in enumerate(["train", "val"])]
    assert summary(read_dataset(root)) == expected
    assert summary(read_dataset(root / "annotations" / "captions_val2017.json")) == expected[1:]


def test_nwpu_lists_its_images_by_class(tmp_path):
    root = tmp_path / "nwpu"
    draw(root / "NWPU_images" / "lake" / "lake_001.jpg")
    lake = {"filename": "lake_001.jpg", "split": "test", "raw": "a lake", "raw_1": "still water"}
    write_json(root / "dataset_nwpu.json", {"lake": [lake]})
    assert summary(read_dataset(root)) == [
        ("nwpu/lake_001.jpg", ("a lake", "still water"), "lake", "test")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"images": [', "is not JSON"),
        ('{"images": [{"filename": "a.jpg"}]}', "an entry has no 'sentences'"),
        ('{"version": 3}', "is not laid out as"),
        ("7", "is not laid out as"),
        ('{"images": []}', "no image with a caption"),
    ],
)
def test_a_bad_listing_gets_one_message(tmp_path, text, message):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path)


def test_a_folder_needs_exactly_one_listing(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_dataset(tmp_path / "absent")
    with pytest.raises(InputError, match="no list of captions"):
        read_dataset(tmp_path)
    (tmp_path / "old.csv").touch()
    (tmp_path / "new.csv").touch()
    with pytest.raises(InputError, match=r"several lists \(new.csv, old.csv\)"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "splits", "classes"),
    [("ucm", (1680, 210, 210), 21), ("rsicd", (8734, 1094, 1093), 31)],
)
def test_the_real_datasets_have_their_published_sizes(real_data, name, splits, classes):
    examples = read_dataset(real_data / name)
    counts = Counter(example.split for example in examples)
    assert (counts["train"], counts["val"], counts["test"]) == splits
    assert len({example.scene_class for example in examples}) == classes
