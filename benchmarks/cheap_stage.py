"""A stand-in for the model that needs no torch, to measure and test everything around it."""

from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.transform import from_origin

from rsic_batch.inference.captions import Captions
from rsic_batch.inference.folder import CHECKED_FILES, ENCODER, GALLERY, ModelFolder, checksum, seal
from rsic_batch.inference.info import ModelInfo
from rsic_batch.layer.manifest import Settings
from rsic_batch.models.spec import CaptionerSpec, EncoderSpec
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import ShardedIndex, VectorIndex

GSD_M = 0.5
_EXAMPLES = 64
_DIMENSIONS = 12  # The tile's first 2 x 2 pixels.


class CheapEngine:
    """Searches the gallery for real, and describes a tile by its first pixel."""

    def __init__(
        self, model: ModelFolder, settings: Settings, index: VectorIndex | None, threads: int | None
    ) -> None:
        self._gallery = model.gallery()
        self._index = index or ShardedIndex.of(self._gallery.embeddings)

    def __call__(self, tiles: NDArray[np.uint8], width_m: object = None) -> Captions:
        embeddings = _unit(tiles[:, :2, :2].reshape(len(tiles), -1) - 127.5)
        similarities, ids = self._index.search(embeddings, 1)
        return Captions(
            caption=[f"colour {r} {g} {b}" for r, g, b in tiles[:, 0, 0].tolist()],
            confidence=np.full(len(tiles), 0.5, np.float32),
            scene_class=[None] * len(tiles),
            tags=[None] * len(tiles),
            tag_probabilities=[None] * len(tiles),
            neighbour_id=[self._gallery.ids[i] for i in ids[:, 0]],
            neighbour_caption=[self._gallery.captions[i][0] for i in ids[:, 0]],
            similarity=similarities[:, 0],
            unfamiliar=np.zeros(len(tiles), bool),
            embedding=embeddings,
            from_decoder=np.ones(len(tiles), bool),
        )


def write_cheap_model(folder: Path, tile_size: int, name: str = "cheap") -> Path:
    """A model folder that passes every check, with a gallery and no weights."""
    folder.mkdir(parents=True)
    for file in CHECKED_FILES:
        (folder / file).touch()
    ids = [f"example {number}" for number in range(_EXAMPLES)]
    embeddings = _unit(np.random.default_rng(0).normal(size=(_EXAMPLES, _DIMENSIONS)))
    captions = [[each] for each in ids]
    gallery = Gallery(embeddings, ids, ids, [None] * _EXAMPLES, captions, ["model"] * _EXAMPLES)
    gallery.write(folder / GALLERY, checksum(folder / ENCODER))
    info = ModelInfo(
        name=name,
        gsd_m=GSD_M,
        max_gsd_m=15,
        encoder=EncoderSpec(tile_size=tile_size),
        captioner=CaptionerSpec(),
        classes=[],
        class_names={},
        words=["colour"],
        pieces=[],
    )
    return seal(folder, info).path


def write_scene(
    file: Path, pixels: NDArray[np.uint8], east: float = 500_000, **profile: object
) -> Path:
    """[3, rows, columns] pixels as a tiled GeoTIFF in UTM, at the cheap model's pixel size."""
    file.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = pixels.shape
    placed = {"crs": "EPSG:32633", "transform": from_origin(east, 5_000_000, GSD_M, GSD_M)}
    options = placed | {"tiled": True, "dtype": "uint8"} | profile
    with rasterio.open(file, "w", "GTiff", width, height, count, **options) as dataset:
        dataset.write(pixels)
    return file


def noise(rows: int, columns: int, seed: int = 0) -> NDArray[np.uint8]:
    """Never black or white, so no tile is taken for a collar."""
    return np.random.default_rng(seed).integers(40, 216, (3, rows, columns), np.uint8)


def _unit(vectors: NDArray[np.floating]) -> NDArray[np.float16]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float16)
