"""One captioned image, and its pixels."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rsic_batch.errors import InputError

Split = Literal["train", "val", "test"]


@dataclass(frozen=True, slots=True)
class Example:
    """A captioned image. It holds no pixels, so a list of them is small and travels cheaply."""

    id: str  # unique across datasets, such as "ucm/1.jpg"
    captions: tuple[str, ...]
    scene_class: str | None
    split: Split
    image: str  # absolute path or URL
    origin: str = ""  # the file and row that list it, for messages


def load_image(example: Example, size: int) -> NDArray[np.uint8]:
    """The whole image, resized to [size, size, 3]."""
    return np.array(_decode(example).resize((size, size), Image.Resampling.BILINEAR))


def digest(example: Example) -> str:
    """A hash of the pixels, so copies match whatever their name, metadata or lossless format."""
    return hashlib.sha256(_decode(example).tobytes()).hexdigest()[:16]


def _decode(example: Example) -> Image.Image:
    try:
        with Image.open(example.image) as image:
            return image.convert("RGB")
    except OSError as error:
        raise InputError(f"{example.image} cannot be read ({error}).") from error
