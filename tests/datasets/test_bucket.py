import pytest

from rsic_batch.datasets.example import digest
from rsic_batch.datasets.read import read_dataset
from rsic_batch.errors import InputError
from tests.datasets.samples import summary


def test_a_dataset_in_a_bucket_reads_as_it_does_on_disk(bucket, tiny_dataset):
    remote = bucket / tiny_dataset.name
    for file in tiny_dataset.rglob("*.*"):
        (remote / file.relative_to(tiny_dataset).as_posix()).publish(file)
    there, here = read_dataset(f"{remote}/"), read_dataset(tiny_dataset)
    assert summary(there) == summary(here)
    assert there[5].image.startswith("s3://")
    assert digest(there[5]) == digest(here[5])

    (bucket / "list.csv").publish(f"image,caption\n{remote.name}\\imgs\\sand_1.png,sand".encode())
    assert [each.image for each in read_dataset(bucket.url)] == [f"{remote}/imgs/sand_1.png"]
    with pytest.raises(InputError, match="does not exist"):
        read_dataset(f"{bucket}/absent")
