import pytest

from rsic_batch.datasets.example import Labels
from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.words import read_tags
from rsic_batch.errors import InputError


def dataset(folder, *rows, header="image,caption,tags,maybe,width_m"):
    (folder / "a.png").touch()
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    (folder / "sources.csv").write_text("source,place\n")
    return read_dataset(folder, hold_out=False)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("image,caption,tags,maybe,width_m", "a.png,homes,houses;pool,road,76.8"),
        ("Image;Caption;Tags;Maybe;Width (m)", 'a.png;homes;"Houses; Pool;";Road;76,8'),
        (
            "image\tcaption\ttags\tmaybe\twidth_m",
            "a.png\thomes\thouses, pool, houses\troad\t7.68E+01",
        ),
    ],
)
def test_tags_are_read_however_they_are_saved(tmp_path, header, row):
    (example,) = dataset(tmp_path, row, header=header)
    assert example.labels == Labels(("houses", "pool"), ("road",), 76.8)


@pytest.mark.parametrize("width", ['"1,280"', '"100,000"', "1.280", "inf", "wide", "0", "-5"])
def test_a_doubtful_width_is_refused_with_its_row(tmp_path, width):
    with pytest.raises(InputError, match="row 2: width_m"):
        dataset(tmp_path, f"a.png,homes,houses,,{width}")


def test_an_images_rows_may_not_differ_in_tags(tmp_path):
    assert dataset(tmp_path, "a.png,homes,,,", "a.png,villas,houses,,")[0].labels.tags == (
        "houses",
    )
    with pytest.raises(InputError, match="the tags 'forest' here"):
        dataset(tmp_path, "a.png,homes,houses,,", "a.png,woods,forest,,")


def test_words_come_from_the_table_beside_the_listing_or_from_the_name(tmp_path):
    examples = dataset(tmp_path, "a.png,homes,houses;pool,,")
    (tmp_path / "words.tsv").write_text("My words\n\nTag\tWords\nHouses\thomes?\tsettlement\n\n")
    houses, pool = read_tags([tmp_path], examples)
    assert (houses.words, houses.also_true_of, pool.words) == (
        "homes?",
        ("settlement",),
        "pool(e?s)?",
    )
    (tmp_path / "words.tsv").write_text("tag\twords\nhouses\thomes(\n")
    with pytest.raises(InputError, match="row 2: words is no regular expression"):
        read_tags([tmp_path], examples)
