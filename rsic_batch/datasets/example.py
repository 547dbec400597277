"""One captioned image, and its pixels."""

import hashlib
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from rsic_batch.errors import InputError
from rsic_batch.storage import locate

if TYPE_CHECKING:
    from rsic_batch.scenes import Scene

Split = Literal["train", "val", "test"]

_THREADS = 8  # More than most machines' cores, since a bucket's images are mostly waited for.
_DIGEST_SIZE = 224


@dataclass(frozen=True, slots=True)
class Cut:
    """The part of a scene that one row of a caption layer describes."""

    window: tuple[int, int, int, int]  # col_off, row_off, width, height
    bands: tuple[int, ...] | None = None
    crs: str | None = None
    scene: "Scene | None" = field(default=None, compare=False, repr=False)


class Labels(NamedTuple):
    """What a dataset may say of an image besides its captions and class."""

    tags: tuple[str, ...] = ()  # what is clearly there, most prominent first
    maybe: tuple[str, ...] = ()  # what is arguably there
    width_m: float | None = None  # the ground across the image
    source: str = ""  # scores are also given by source


NO_LABELS = Labels()


@dataclass(frozen=True, slots=True)
class Example:
    """A captioned image. It holds no pixels, so a list of them is small and travels cheaply."""

    id: str  # unique across datasets, such as "ucm/1.jpg"
    captions: tuple[str, ...]
    scene_class: str | None
    split: Split
    image: str  # absolute path or URL
    origin: str = ""  # the file and row that list it, for messages
    cut: Cut | None = None
    labels: Labels = NO_LABELS

    @property
    def dataset(self) -> str:
        return dataset_of(self.id)

    def is_coarse(self, coarse_width_m: float | None) -> bool:
        return bool(coarse_width_m and (self.labels.width_m or 0) >= coarse_width_m)


def dataset_of(example_id: str) -> str:
    return example_id.partition("/")[0]


def load_image(example: Example, size: int) -> NDArray[np.uint8]:
    """The whole image, resized to [size, size, 3]."""
    return np.array(_decode(example, size).resize((size, size), Image.Resampling.BILINEAR))


def digest(example: Example) -> str:
    """A hash of the pixels, so copies match whatever their name, metadata or lossless format."""
    return hashlib.sha256(_decode(example, _DIGEST_SIZE).tobytes()).hexdigest()[:16]


def in_threads[T](read: Callable[[Example], T], examples: Sequence[Example]) -> list[T]:
    """`read` of each example, in order. Decoding and downloads run outside Python's lock."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(read, examples))


def _decode(example: Example, size: int) -> Image.Image:
    """RGB pixels: a file's at its own size, and a cut's at `size`."""
    try:
        picture = None if example.cut else _plain_picture(locate(example.image).read())
        return picture or Image.fromarray(_raster(example, size))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"{example.image} cannot be read: {cause}. Give a sound image.") from error


def _raster(example: Example, size: int) -> NDArray[np.uint8]:
    """With the bands and the stretch that `rsic caption` would choose."""
    from rsic_batch import scenes  # Here, so that plain pictures need no GDAL.

    if cut := example.cut:
        scene = scenes.open_scene(example.image, cut.bands, cut.crs)
        return scenes.read_window(scene, *cut.window, size)
    return scenes.read_picture(example.image)


def _plain_picture(content: bytes) -> Image.Image | None:
    """None for what Pillow would clip, darken or refuse: more than 8 bits, or many bands."""
    try:
        picture = Image.open(io.BytesIO(content))
    except UnidentifiedImageError:
        return None
    bits = picture.tag_v2.get(BITSPERSAMPLE, (8,)) if isinstance(picture, TiffImageFile) else (8,)
    return None if max(bits) > 8 or picture.mode[0] in "IF" else picture.convert("RGB")
