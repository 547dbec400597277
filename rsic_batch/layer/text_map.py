"""A layer's copy of its model's text map, with which search compares text and pixels."""

import hashlib
from contextlib import suppress

from rsic_batch.layer.manifest import ModelRecord
from rsic_batch.storage import Location

TEXT_MAP = "_text.safetensors"


def checksum(text_map: bytes) -> str:
    return hashlib.sha256(text_map).hexdigest()


def read_text_map(layer: Location, model: ModelRecord) -> bytes | None:
    """None if the model has none, or if the copy is missing or damaged."""
    with suppress(FileNotFoundError):
        if model.text_map and checksum(stored := (layer / TEXT_MAP).read()) == model.text_map:
            return stored
    return None
