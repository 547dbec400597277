import pickle

import numpy as np
import pytest
import rasterio
from PIL import Image

from rsic_batch.datasets.example import Example, digest, load_image
from rsic_batch.errors import InputError
from tests.datasets.samples import draw


def example_of(path):
    return Example(path.name, ("a field",), None, "train", str(path))


def test_copies_have_one_digest_whatever_their_format(tmp_path):
    pixels = draw(tmp_path / "a.png")
    Image.fromarray(pixels).convert("RGBA").save(tmp_path / "copy.tif")
    draw(tmp_path / "other.png", seed=1)
    one, copy, other = (
        digest(example_of(tmp_path / n)) for n in ("a.png", "copy.tif", "other.png")
    )
    assert one == copy != other
    assert (
        load_image(pickle.loads(pickle.dumps(example_of(tmp_path / "a.png"))), 24) == pixels
    ).all()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("dtype", "top", "count"), [("uint16", 4000, 3), ("uint16", 4000, 1), ("float32", 0.4, 4)]
)
def test_sensor_values_are_stretched_not_clipped(tmp_path, dtype, top, count):
    ramp = np.linspace(top / 10, top, 32 * 32).reshape(1, 32, 32).repeat(count, axis=0)
    profile = {"width": 32, "height": 32, "count": count, "dtype": dtype}
    colours = {"photometric": "RGB"} if count == 3 else {}
    with rasterio.open(tmp_path / "deep.tif", "w", **profile, **colours) as file:
        file.write(ramp.astype(dtype))
    pixels = load_image(example_of(tmp_path / "deep.tif"), 32)
    assert pixels[0].mean() < 50 < 100 < pixels[16].mean() < 200 < pixels[-1].mean()


def test_unknown_bands_are_refused_with_advice_that_a_dataset_can_follow(tmp_path):
    with rasterio.open(tmp_path / "five.tif", "w", width=8, height=8, count=5, dtype="uint16"):
        pass
    with pytest.raises(InputError, match=r"five\.tif.*5 bands.*gdal_translate"):
        load_image(example_of(tmp_path / "five.tif"), 8)


def test_a_missing_image_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png cannot be read: No such file"):
        load_image(example_of(tmp_path / "gone.png"), 8)
