import csv
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.splits import seeded_split
from rsic_batch.errors import InputError
from tests.datasets.samples import draw, summary

PLAIN = (
    "image,caption,class,split\n"
    'images/a.png,"a café, a pier",port,train\n'
    "images/a.png,boats,,\n"
    "images/b.png,NA,wood,val\n"
)
EXPECTED = [
    ("mine/a.png", ("a café, a pier", "boats"), "port", "train"),
    ("mine/b.png", ("NA",), "wood", "val"),
]
RECORDS = [
    {"Image": "a.png", "Captions": ["a café, a pier", "boats"], "Class": "port", "Split": None},
    {"Image": "b.png", "Captions": ["NA"], "Class": "wood", "Split": "Validation"},
]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables") / "mine"
    for seed, name in enumerate(["a.png", "b.png", "day/c.png", "night/c.png"]):
        draw(root / "images" / name, seed)
    return root / "captions.csv"


def delimited(delimiter):
    return "".join(delimiter.join(row) + "\n" for row in csv.reader(PLAIN.splitlines()))


SAVED_AS = {
    "plain": PLAIN.encode(),
    "semicolons": delimited(";").encode(),
    "tabs": delimited("\t").encode(),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "Excel's Unicode text": delimited("\t").encode("utf-16"),
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "other headers": PLAIN.replace("image,caption,class", " File Name,CAPTION ,Label").encode(),
    "empty rows": PLAIN.replace("\n", "\n,,,\n\n").encode(),
    "a title": f'sep=,\n"Survey; 12" pier, 2024\n\n{PLAIN}'.encode(),
    "two tables joined": PLAIN.replace(
        "boats,,\n", "boats,,\nimage,caption,class,split\n"
    ).encode(),
    "short rows": PLAIN.replace("boats,,", "boats").encode(),
    "backslashes": PLAIN.replace("images/", ".\\Images\\").encode(),
    "another machine's paths": PLAIN.replace("images/", "C:\\Users\\Ann\\images\\").encode(),
    "bare names": PLAIN.replace("images/", "").encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_alike_however_it_was_saved(table, way):
    table.write_bytes(SAVED_AS[way])
    assert summary(read_dataset(table)) == EXPECTED


def test_json_and_parquet_read_as_csv_does(table):
    table.with_suffix(".jsonl").write_text("\n\n".join(map(json.dumps, RECORDS)))
    table.with_suffix(".json").write_text(json.dumps(RECORDS))
    pq.write_table(pa.Table.from_pylist(RECORDS), table.with_suffix(".parquet"))
    for suffix in (".jsonl", ".json", ".parquet"):
        assert summary(read_dataset(table.with_suffix(suffix))) == EXPECTED


def test_numbered_columns_are_all_captions_and_equal_names_stay_apart(table):
    table.write_text("image,Caption 1,caption_2\nday/c.png,sun,light\nnight/c.png,moon,dark\n")
    assert summary(read_dataset(table)) == [
        ("mine/day/c.png", ("sun", "light"), None, "train"),
        ("mine/night/c.png", ("moon", "dark"), None, "train"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"x" * 200_000, "cannot be read", id="one endless line"),
        (b"photo,words\na.png,x\n", "no header"),
        (b"image,caption\na.png,boats, and a pier\n", "row 2: it has more cells"),
        (b'image,caption\na.png,"boats\nb.png,trees\n', "row 2: .* Check its quotes"),
        (b"image,caption\na.png,caf\xe9\n", "line 2: this is not UTF-8"),
        (b"image,caption\n\nz.png,x\n", "row 3: z.png is not in"),
        (b"image,caption\nelsewhere/a.png,x\n", "elsewhere/a.png is not in"),
        (b"image,caption\nc.png,x\n", "could be images/day/c.png or images/night/c.png"),
        (b"image,caption\n,x\n", "row 2: the caption has no image"),
        (b"image,caption\na.png,['x' 'y']\n", "not plain text"),
        (b"image,caption,split\na.png,x,trian\n", "'trian' is no split"),
        (b"image,caption,split\na.png,x,train\na.png,y,test\n", "row 3: .* but 'train' at .* 2"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_row(table, content, message):
    table.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_dataset(table)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.sampled_from("a\u00e9 ,;\t\"'\r\n\u2028=")), st.sampled_from(",;\t"))
def test_any_caption_survives_any_delimiter(table, text, delimiter):
    caption = f"a{text}"
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("caption", "image"), (caption, "a.png")])
    assert read_dataset(table)[0].captions == (" ".join(caption.split()),)


def test_a_table_without_splits_gets_seeded_ones_that_survive_a_move(tmp_path):
    for number in range(20):
        draw(tmp_path / "here" / f"{number}.png", number)
    rows = "".join(f"{number}.png,a field\n" for number in range(20))
    (tmp_path / "here" / "list.csv").write_text(f"image,caption\n{rows}")
    splits = [example.split for example in read_dataset(tmp_path / "here")]
    assert Counter(splits) == {"train": 16, "val": 2, "test": 2}
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert [example.split for example in read_dataset(moved)] == splits
    assert {example.split for example in read_dataset(moved, hold_out=False)} == {"train"}


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.text(max_size=3), min_size=1, max_size=60))
def test_a_seeded_split_ignores_order_and_trains_on_most(keys):
    splits = seeded_split(keys)
    assert splits == seeded_split(reversed(keys))
    counts = Counter(splits.values())
    assert counts["val"] == counts["test"] < counts["train"]
