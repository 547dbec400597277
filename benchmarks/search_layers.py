"""Generated layers for `search_speed`, in parts of 256 tiles as `rsic caption` writes them."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from benchmarks.search_queries import PARAPHRASES
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.layer.manifest import MANIFEST, Manifest, ModelRecord, SceneRecord
from rsic_batch.layer.parts import Part, part_name
from rsic_batch.layer.schema import layer_table
from rsic_batch.layer.text_map import TEXT_MAP
from rsic_batch.models.lexicon import plain_tag
from rsic_batch.pipeline.options import model_record
from rsic_batch.storage import locate

CLASSES = list(PARAPHRASES)[:30]
_SIZES = ["small", "large", "long", "round", "grey"]
_CAPTIONS = pa.array(
    f"a {size} {name} is next to a {other}"
    for name in CLASSES
    for size in _SIZES
    for other in CLASSES
)
_TAGS = pa.array(f"{name};{other}" for name in CLASSES for other in CLASSES)
_BLOCK = 16
_DEGREES = 0.001
_HIDDEN_FACTORS = 48
_NOISE = 0.75


Contents = Callable[[np.random.Generator, int], tuple[dict[str, Any], NDArray[np.float64]]]


def generate_layer(folder: Path, tiles: int, width: int = 256) -> Path:
    """Reused if it is there. Classes and captions follow Zipf's law, as on real ground."""
    random = np.random.default_rng(0)
    embed = _Embedder(random, width)
    variants = len(_CAPTIONS) // len(CLASSES)

    def contents(random: np.random.Generator, count: int) -> tuple[dict[str, Any], Any]:
        classes = _zipf(random, len(CLASSES), 4)[random.integers(0, 4, count)]
        captions = classes * variants + _zipf(random, variants, count)
        columns = {
            "caption": _CAPTIONS.take(captions),
            "scene_class": pa.array(CLASSES).take(classes),
            "tags": _TAGS.take(classes * len(CLASSES) + captions % len(CLASSES)),
            "tag_probabilities": [
                f"{a:.3f};{b:.3f}" for b, a in np.sort(random.random((count, 2)))
            ],
        }
        return columns, embed(classes)

    words = list(map(plain_tag, CLASSES))
    model = ModelRecord(name="generated", fingerprint="", classes=CLASSES, lexicon=words)
    return _write(folder, tiles, model, contents, random)


def generate_from_gallery(folder: Path, tiles: int, model: ModelFolder) -> Path:
    """Reused if it is there. Each tile is one of the model's examples, with noise.

    The noise has the gallery's own spread, and leaves a tile at a cosine of 0.8 to its example.
    """
    gallery = model.gallery()
    spread = _NOISE * gallery.embeddings.std(axis=0, dtype=np.float64)

    def contents(random: np.random.Generator, count: int) -> tuple[dict[str, Any], Any]:
        rows = random.integers(0, len(gallery), count)
        tags = [gallery.tags[row] for row in rows]
        chances = np.sort(1 - random.random((count, max(map(len, tags)))) ** 3 / 2)[:, ::-1]
        cells = zip(tags, chances.tolist(), strict=True)
        columns = {
            "caption": [gallery.captions[row][0] for row in rows],
            "scene_class": [gallery.classes[row] for row in rows],
            "tags": list(map(";".join, tags)),
            "tag_probabilities": [";".join(f"{p:.3f}" for p in ps[: len(t)]) for t, ps in cells],
        }
        vectors = gallery.embeddings[rows] + random.normal(0, spread, (count, len(spread)))
        return columns, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    locate(folder / TEXT_MAP).publish(model.text_map() or b"")
    return _write(folder, tiles, model_record(model), contents, np.random.default_rng(0))


def _write(
    folder: Path, tiles: int, model: ModelRecord, contents: Contents, random: np.random.Generator
) -> Path:
    if (folder / MANIFEST).exists():
        return folder
    parts = math.ceil(tiles / _BLOCK**2)
    units = {}
    for number in range(parts):
        units[number] = count = min(_BLOCK**2, tiles - number * _BLOCK**2)
        block_row, block_col = divmod(number, math.isqrt(parts))
        row, col = np.divmod(np.arange(count), _BLOCK)
        row, col = row + block_row * _BLOCK, col + block_col * _BLOCK
        said, embeddings = contents(random, count)
        columns = said | {
            "tile_id": [f"0123456789abcd_{r}_{c}" for r, c in zip(row, col, strict=True)],
            "scene": pa.repeat("/scenes/generated.tif", count),
            "acquired": pa.nulls(count),
            "col_off": col * 224,
            "row_off": row * 224,
            "width": np.full(count, 224),
            "height": np.full(count, 224),
            "gsd_m": np.full(count, 0.5),
            "valid_fraction": np.ones(count),
            "confidence": random.random(count, np.float32),
            "neighbour_id": pa.repeat("example", count),
            "neighbour_caption": said["caption"],
            "similarity": random.random(count, np.float32),
            "unfamiliar": random.random(count) < 0.05,
        }
        west, south = 10 + col * _DEGREES, 5 + row * _DEGREES
        rows = layer_table(columns, shapely.box(west, south, west + _DEGREES, south + _DEGREES))
        Part(locate(folder), part_name("generated", number)).write(rows, embeddings)
    scene = SceneRecord(id="generated", source="/scenes/generated.tif", units=units)
    Manifest(model=model, scenes=[scene]).write(locate(folder))
    return folder


def _zipf(random: np.random.Generator, choices: int, count: int) -> NDArray[np.int64]:
    odds = 1 / np.arange(1, choices + 1)
    return random.choice(choices, count, p=odds / odds.sum())


class _Embedder:
    """A class's centre, plus hidden factors of falling strength, plus noise in every dimension."""

    def __init__(self, random: np.random.Generator, width: int) -> None:
        self._random = random
        self._centres = random.normal(size=(len(CLASSES), width))
        strengths = 0.5 / np.arange(1, _HIDDEN_FACTORS + 1) ** 0.5
        self._factors = strengths[:, None] * random.normal(size=(_HIDDEN_FACTORS, width))

    def __call__(self, classes: NDArray[np.int64]) -> NDArray[np.float64]:
        hidden = self._random.normal(size=(len(classes), _HIDDEN_FACTORS))
        vectors = self._centres[classes] + hidden @ self._factors
        vectors += self._random.normal(0, 0.2, vectors.shape)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
