"""Random changes to an image that leave its captions true, and images that show no ground."""

import io
import math
from collections.abc import Callable

import torch
from matplotlib import colormaps
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as tv

from rsic_batch.choices import Augmentation, OutlierKind

# Images here are float [3, H, W], from 0 to 1.
Change = Callable[[Tensor, Generator], Tensor]
# None is grey: a grey tile is known by its pixels, and smooth grey terrain looks like cloud.
_RAMPS = (
    "terrain",
    "terrain",
    "gist_earth",
    "viridis",
    "turbo",
    "RdYlGn",
    "Spectral",
    "magma",
    "BrBG",
)
_LEFT_CLEAN = {"scenes": 0.25, "ground": 0.1}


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
        # Nothing is added or cropped much, so that a tile's tags stay true.
        "ground": [
            (0.7, _turn_and_zoom),
            (0.25, borrow_colours),
            (0.8, _expose),
            (0.8, _tint),
            (0.3, _haze),
            (0.5, _change_resolution),
            (0.2, _add_grain),
            (0.25, _compress),
            (0.06, _cut_corner),
            (0.04, _shrink_into_black),
        ],
    }
    image = _to_float(tile.flip(0) if rng.random() < 0.5 else tile).rot90(
        int(rng.integers(4)), (1, 2)
    )
    if kind in _LEFT_CLEAN and rng.random() < _LEFT_CLEAN[kind]:
        return _to_tile(image)
    for chance, change in chances[kind]:
        if rng.random() < chance:
            image = change(image, rng).clamp(0, 1)
    return _to_tile(image)


def not_ground(tile: Tensor, kind: OutlierKind, rng: Generator) -> Tensor:
    """Something drawn from this tile that is no natural-colour picture of it."""
    image = _OUTLIERS[kind](_to_float(tile), rng).clamp(0, 1)
    if kind not in ("cloud", "noise") and rng.random() < 0.4:
        image = _change_resolution(image, rng).clamp(0, 1)
    image = _compress(image, rng) if rng.random() < 0.4 else image
    return _to_tile(_cut_edge(image, rng) if rng.random() < 0.12 else image)


def _sensor_noise(image: Tensor, rng: Generator) -> Tensor:
    grain = _clouds(image, rng, roughness=2) if rng.random() < 0.3 else _noise(image, rng) / 4
    colours = grain[: rng.choice([1, 3])].expand_as(image)
    return rng.uniform(0.3, 0.7) + rng.uniform(0.4, 1.3) * (colours - colours.mean())


def _false_colour(image: Tensor, rng: Generator) -> Tensor:
    """With a made-up infrared band, in which the greenest part of the image is bright."""
    (red, green, _), plants = image, _greenness(image)
    if rng.random() < 0.5:
        plants = (plants - plants.quantile(rng.uniform(0, 0.6))) / (plants.std() + 0.005)
    else:
        # Dark ground is mostly woods, however grey the picture shows them.
        plants = rng.uniform(6, 16) * plants + rng.uniform(0, 4) * (0.35 - image.mean(0))
    plants = plants.clamp(0, 1)
    near = green * rng.uniform(0.7, 1.2) + plants * rng.uniform(0.2, 0.5)
    short = red * rng.uniform(1.1, 1.7) * (1 - 0.4 * plants)
    usual, short_wave = (near, red, green), (short, near, red * rng.uniform(0.8, 1.4))
    orders = [usual, usual, usual, short_wave, (near, short, red), (red, green, near)]
    composite = torch.stack(orders[rng.integers(len(orders))])
    if composite[1].equal(near):
        # Its plants are green, so only its garish colours tell it from a true picture.
        composite = tv.adjust_saturation(composite.clamp(0, 1), rng.uniform(1.3, 2.2))
    return _stretched(composite) if rng.random() < 0.5 else _expose(composite.clamp(0, 1), rng)


def _radar(image: Tensor, rng: Generator) -> Tensor:
    """Speckle in one polarisation, or in two with their ratio as blue."""
    looks, side = rng.uniform(1, 8), int(image.shape[1] * rng.uniform(0.4, 1))
    speckle = torch.from_numpy(rng.gamma(looks, 1 / looks, (2, side, side))).float()
    echo = (tv.resize(speckle, list(image.shape[1:])) * (image[:2] + 0.02) ** 2) ** rng.uniform(
        0.2, 0.6
    )
    bands = [echo[0]] * 3 if rng.random() < 0.3 else [*echo, echo[0] / (echo[1] + 0.01)]
    return _stretched(torch.stack(bands))


def _elevation(image: Tensor, rng: Generator) -> Tensor:
    """Drawn terrain, or the tile's brightness, under a GIS's colour ramp or hill shading."""
    field = _clouds(image, rng, rng.uniform(0.35, 0.7))
    height = field[0] if rng.random() < 0.8 else image.mean(0)
    if rng.random() < 0.6:
        height = height + rng.uniform(-1, 1) * (field[1] - 0.5).abs()  # ridges or valleys
    height = _stretched(height[None])[0] ** rng.uniform(0.7, 1.6)
    ramp = colormaps[rng.choice(_RAMPS)]
    coloured = torch.from_numpy(ramp(height.numpy())[..., :3]).float().permute(2, 0, 1)
    shade = _stretched(torch.gradient(height)[rng.integers(2)][None])
    if (draw := rng.random()) < 0.3:
        return coloured
    lit = 1 - 2 * (1 - coloured) * (1 - shade)
    return (
        coloured * (0.4 + 0.8 * shade)
        if draw < 0.6
        else lit.where(shade > 0.5, 2 * coloured * shade)
    )


def _stretched(bands: Tensor) -> Tensor:
    low, high = (
        bands[:, ::4, ::4].flatten(1).quantile(torch.tensor([0.02, 0.98]), 1)[..., None, None]
    )
    return ((bands - low) / (high - low + 1e-6)).clamp(0, 1)


def _cloud(image: Tensor, rng: Generator) -> Tensor:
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
    return _add_grain(image, rng) if rng.random() < 0.3 else image


_OUTLIERS: dict[OutlierKind, Change] = {
    "cloud": _cloud,
    "noise": _sensor_noise,
    "false_colour": _false_colour,
    "radar": _radar,
    "elevation": _elevation,
}


def other_season(tile: Tensor, rng: Generator) -> Tensor:
    """The same ground with its vegetation dry, brown or greener, or now and then in grey."""
    image = _to_float(tile)
    grey, draw = image.mean(0, keepdim=True), rng.random()
    if draw < 0.15:
        return _to_tile(grey.expand_as(image))
    red = rng.uniform(0.75, 0.95) if draw < 0.35 else rng.uniform(1, 1.3)
    colour = torch.tensor([red, 1, rng.uniform(0.65, 1)], dtype=image.dtype)[:, None, None]
    changed = grey * colour / colour.mean() * rng.uniform(0.9, 1.35)
    return _to_tile(image.lerp(changed, (12 * _greenness(image)).clamp(0, 1) * rng.uniform(0.6, 1)))


def _greenness(image: Tensor) -> Tensor:
    red, green, blue = image
    return torch.minimum(2 * green - red - blue, 2 * (green - red) + 0.05) / (image.sum(0) + 0.1)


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


def _turn_and_zoom(image: Tensor, rng: Generator) -> Tensor:
    """See from 0.75 to 1.6 times as far, at any angle; beyond its edge the image is mirrored."""
    reach = 0.75 * (1.6 / 0.75) ** rng.random()
    angle = rng.uniform(0, math.pi / 2) if reach > 0.95 and rng.random() < 0.6 else 0
    cos, sin = reach * math.cos(angle), reach * math.sin(angle)
    x, y = abs(1 - reach) * rng.uniform(-1, 1, 2)
    matrix = torch.tensor([[[cos, -sin, x], [sin, cos, y]]], dtype=image.dtype)
    grid = affine_grid(matrix, [1, *image.shape], align_corners=False)
    return grid_sample(image[None], grid, padding_mode="reflection", align_corners=False)[0]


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


def _cut_corner(image: Tensor, rng: Generator) -> Tensor:
    return image * _one_side(image, rng, least=0.2)


def _shrink_into_black(image: Tensor, rng: Generator) -> Tensor:
    """A tile that is mostly missing data, with all of the image in one corner."""
    size = image.shape[1]
    side = round(size * rng.uniform(0.45, 0.8))
    small = tv.pad(tv.resize(image, [side, side]), [0, 0, size - side, size - side])
    return small.rot90(int(rng.integers(4)), (1, 2))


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
