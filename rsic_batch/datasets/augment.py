"""Random changes to an image that leave its captions true, and images that show no ground."""

import io
import math
from collections.abc import Callable

import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tv

from rsic_batch.choices import Augmentation

# Images here are float [3, H, W], from 0 to 1.
Change = Callable[[Tensor, Generator], Tensor]
_LEFT_CLEAN = 0.25


def augment(
    tile: Tensor, kind: Augmentation, rng: Generator, other: Callable[[], Tensor]
) -> Tensor:
    """uint8 [H, W, 3] in and out. `other` gives a training image, to borrow from."""
    if kind == "none":
        return tile

    def borrow_colours(image: Tensor, rng: Generator) -> Tensor:
        matched = _to_float(_match_histograms(_to_tile(image), other()))
        # In full, it can turn a forest into a desert; `scenes` wants only another sensor's tint.
        return matched if kind == "paper" else image.lerp(matched, rng.uniform(0, 0.4))

    def add_neighbour(image: Tensor, rng: Generator) -> Tensor:
        """A real tile is seldom one thing, and its caption should name the larger part."""
        return image.where(_one_side(image, rng, least=0.25), _to_float(other()))

    chances: dict[Augmentation, list[tuple[float, Change]]] = {
        "turns": [],
        "paper": [(0.5, borrow_colours), (0.5, _expose)],
        "scenes": [
            (0.7, _zoom),
            (0.35, add_neighbour),
            (0.2, borrow_colours),
            (0.7, _expose),
            (0.7, _tint),
            (0.3, _haze),
            (0.5, _change_resolution),
            (0.2, _add_grain),
            (0.3, _compress),
            (0.12, _cut_edge),
        ],
    }
    image = _to_float(tile.flip(0) if rng.random() < 0.5 else tile).rot90(
        int(rng.integers(4)), (1, 2)
    )
    if kind == "scenes" and rng.random() < _LEFT_CLEAN:
        return _to_tile(image)
    for chance, change in chances[kind]:
        if rng.random() < chance:
            image = change(image, rng).clamp(0, 1)
    return _to_tile(image)


def not_ground(tile: Tensor, rng: Generator) -> Tensor:
    """Cloud over this tile, or sensor noise in its place."""
    image = _to_float(tile)
    if rng.random() < 0.3:
        grain = _clouds(image, rng, roughness=2) if rng.random() < 0.3 else _noise(image, rng) / 4
        colours = grain[: rng.choice([1, 3])].expand_as(image)
        return _to_tile(rng.uniform(0.3, 0.7) + rng.uniform(0.4, 1.3) * (colours - colours.mean()))
    shade, cover, _ = _clouds(image, rng, roughness=rng.uniform(0.35, 0.7))
    brightness = rng.uniform(0.65, 1.05) + rng.uniform(0.05, 0.6) * (shade - 0.5)
    cloud = brightness * torch.tensor(rng.uniform(0.9, 1, (3, 1, 1)), dtype=image.dtype)
    if rng.random() < 0.5:
        image = image.lerp(cloud, (rng.uniform(0.4, 1) + cover).clamp(0, 1))
    else:
        # Broken cloud over the sea, often dim since the exposure was set for brighter cloud.
        sea = torch.tensor(rng.uniform(0, (0.15, 0.3, 0.35)), dtype=image.dtype)[:, None, None]
        cover = ((cover - rng.uniform(0, 0.5)) * rng.uniform(1, 4)).clamp(0, 1)
        image = sea + rng.uniform(0.15, 0.9) * cover * cloud
    image = _add_grain(image, rng) if rng.random() < 0.3 else image
    image = image.clamp(0, 1)
    image = _compress(image, rng) if rng.random() < 0.5 else image
    return _to_tile(_cut_edge(image, rng) if rng.random() < 0.12 else image)


def _to_float(tile: Tensor) -> Tensor:
    return tile.permute(2, 0, 1) / 255


def _to_tile(image: Tensor) -> Tensor:
    return (image * 255).round().clamp(0, 255).byte().permute(1, 2, 0).contiguous()


def _match_histograms(tile: Tensor, target: Tensor) -> Tensor:
    def cumulative(band: Tensor) -> Tensor:
        return band.flatten().bincount(minlength=256).cumsum(0)

    bands = [
        torch.searchsorted(cumulative(wanted), cumulative(band))[band.long()]
        for band, wanted in zip(tile.unbind(2), target.unbind(2), strict=True)
    ]
    return torch.stack(bands, 2).byte()


def _expose(image: Tensor, rng: Generator) -> Tensor:
    brightness, contrast, gamma = (float(x) for x in 1.35 ** rng.uniform(-1, 1, 3))
    return tv.adjust_contrast((image**gamma * brightness).clamp(0, 1), contrast)


def _tint(image: Tensor, rng: Generator) -> Tensor:
    gains = torch.tensor(rng.uniform(0.92, 1.08, (3, 1, 1)), dtype=image.dtype)
    return tv.adjust_saturation(image, rng.uniform(0.45, 1.45)) * gains


def _haze(image: Tensor, rng: Generator) -> Tensor:
    air = torch.tensor(rng.uniform(0.6, 0.9) + rng.uniform(-0.05, 0.05, (3, 1, 1)))
    return image.lerp(air.float(), rng.uniform(0.05, 0.4))


def _zoom(image: Tensor, rng: Generator) -> Tensor:
    """See from 0.6 to 1.8 times as much ground, off centre; the rest is the image mirrored."""
    size = image.shape[1]
    side = round(size * 0.6 * 3 ** rng.random())
    if side > size:
        left, top = (int(x) for x in rng.integers(side - size + 1, size=2))
        margins = [left, top, side - size - left, side - size - top]
        return tv.resize(tv.pad(image, margins, padding_mode="reflect"), [size, size])
    left, top = (int(x) for x in rng.integers(size - side + 1, size=2))
    return tv.resized_crop(image, top, left, side, side, [size, size])


def _change_resolution(image: Tensor, rng: Generator) -> Tensor:
    if rng.random() < 0.45:
        return tv.adjust_sharpness(image, rng.uniform(1.5, 4))
    size = image.shape[1]
    coarse = tv.resize(image, [round(size * rng.uniform(0.35, 0.9))] * 2)
    return tv.resize(coarse, [size, size], InterpolationMode.BICUBIC)


def _add_grain(image: Tensor, rng: Generator) -> Tensor:
    return image + rng.uniform(0.005, 0.035) * _noise(image, rng)


def _compress(image: Tensor, rng: Generator) -> Tensor:
    buffer = io.BytesIO()
    Image.fromarray(_to_tile(image).numpy()).save(buffer, "JPEG", quality=int(rng.integers(35, 90)))
    return tv.pil_to_tensor(Image.open(buffer)) / 255


def _cut_edge(image: Tensor, rng: Generator) -> Tensor:
    """Black beyond a straight line, as at the edge of a scene."""
    return image * _one_side(image, rng, least=-0.3)


def _one_side(image: Tensor, rng: Generator, least: float) -> Tensor:
    """The pixels on one side of a line, which lies `least` half-widths past the centre or more."""
    angle = rng.integers(4) * math.pi / 2 if rng.random() < 0.5 else rng.uniform(0, 2 * math.pi)
    steps = torch.linspace(-1, 1, image.shape[1])
    return math.cos(angle) * steps + math.sin(angle) * steps[:, None] < rng.uniform(least, 0.8)


def _noise(like: Tensor, rng: Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(like.shape, dtype="float32"))


def _clouds(like: Tensor, rng: Generator, roughness: float) -> Tensor:
    """Three fractal fields, from 0 to 1."""
    size = list(like.shape[1:])
    field = torch.zeros_like(like)
    for octave in range(1, 7):
        cells = _noise(torch.empty(3, 2**octave, 2**octave), rng)
        field += roughness**octave * tv.resize(cells, size, InterpolationMode.BICUBIC)
    low, high = field.amin((1, 2), keepdim=True), field.amax((1, 2), keepdim=True)
    return (field - low) / (high - low)
