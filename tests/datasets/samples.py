"""Small drawn datasets."""

import json

import numpy as np
from PIL import Image


def draw(path, seed=0, size=(24, 24)):
    """Noise, so that each seed gives an image unlike any other."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def summary(examples):
    return [(each.id, each.captions, each.scene_class, each.split) for each in examples]
