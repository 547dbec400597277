"""Layers with made-up rows, written as the pipeline writes them."""

import numpy as np
import pytest
import shapely

from rsic_batch.cli.app import main
from rsic_batch.layer.manifest import Manifest, ModelRecord, SceneRecord
from rsic_batch.layer.parts import Part, part_name, write_placeholder
from rsic_batch.layer.schema import layer_table
from rsic_batch.layer.text_map import TEXT_MAP, checksum
from rsic_batch.storage import locate

CAPTIONS = {
    "airport": "several planes are parked near a terminal",
    "harbor": "many boats are docked in a harbor",
    "beach": "white waves roll onto a sandy beach",
    "forest": "a dense forest of green trees",
    "parking lot": "many cars stand in a parking lot",
    "storage tanks": "some white storage tanks stand together",
    "pond": "a pond is surrounded by grass",
}
SIDE = 0.001
ACROSS_180 = shapely.MultiPolygon(
    [shapely.box(179.9995, 0, 180, SIDE), shapely.box(-180, 0, -179.9995, SIDE)]
)


def rsic(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def squares(count, west=10.0, south=50.0, across=16):
    row, column = np.divmod(np.arange(count), across)
    x, y = west + column * SIDE, south + row * SIDE
    return shapely.box(x, y, x + SIDE, y + SIDE)


def new_layer(folder, classes=(*CAPTIONS, "river"), lexicon=(), text_map=None):
    model = ModelRecord(
        name="made-up",
        fingerprint="0",
        classes=classes,
        lexicon=lexicon,
        text_map=text_map and checksum(text_map),
        words=sorted({"river", *" ".join(CAPTIONS.values()).split()}),
    )
    Manifest(model=model).write(locate(folder))
    write_placeholder(locate(folder))
    if text_map:
        (folder / TEXT_MAP).write_bytes(text_map)
    return folder


def add_part(folder, name, footprints, **columns):
    """The classes take turns, and tiles of one class have embeddings close together."""
    count = len(footprints)
    random = np.random.default_rng(list(name.encode()))
    kinds = np.arange(count) % len(CAPTIONS)
    classes = [list(CAPTIONS)[kind] for kind in kinds]
    defaults = {
        "tile_id": [f"{name}_{n}" for n in range(count)],
        "caption": [CAPTIONS[scene_class] for scene_class in classes],
        "scene_class": classes,
        "confidence": random.uniform(0.2, 1, count).astype(np.float32),
    }
    constants = {
        "scene": f"/scenes/{name}.tif", "acquired": None, "col_off": 0, "row_off": 0, "width": 64,
        "height": 64, "gsd_m": 0.5, "valid_fraction": 1.0, "neighbour_id": "example",
        "neighbour_caption": "an example", "similarity": 0.75, "unfamiliar": False,
    }  # fmt: skip
    defaults |= {key: [value] * count for key, value in constants.items()}
    vectors = np.eye(16)[kinds] + random.normal(0, 0.15, (count, 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    part = Part(locate(folder), part_name(name, 0))
    part.write(layer_table(defaults | columns, np.asarray(footprints)), vectors)
    plan_part(folder, name, count)
    return part


def plan_part(folder, name, tiles):
    """Put a scene of one unit in the manifest."""
    manifest = Manifest.read(locate(folder))
    scenes = [scene for scene in manifest.scenes if scene.id != name]
    scenes.append(SceneRecord(id=name, source=f"/scenes/{name}.tif", units={0: tiles}))
    manifest.model_copy(update={"scenes": scenes}).write(locate(folder))
