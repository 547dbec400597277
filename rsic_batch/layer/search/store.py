"""Where the search index lives. Each of its files ends in a checksum, so damage is never used."""

import hashlib
import os
import shutil
import zlib
from pathlib import Path

import pyarrow as pa
from platformdirs import user_cache_path

from rsic_batch.errors import RsicError
from rsic_batch.layer.reader import INDEX, Layer
from rsic_batch.storage import locate, storage_errors

_CHECKSUM_BYTES = 4
_FORMAT = "v2"
_SOUND = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.
_BLOCK_BYTES = 2**20


def index_folder(layer: Layer) -> Path:
    """Inside the layer, or in the user's cache if the layer is read-only or in a bucket."""
    root = Path(layer.location.path, INDEX)
    if not (layer.location.is_local and os.access(root if root.exists() else root.parent, os.W_OK)):
        root = user_cache_path("rsic-batch") / "index" / digest(str(layer.location))
    shutil.rmtree(root / "v1", ignore_errors=True)  # It had no checksums, and is never read.
    return root / _FORMAT


def save(file: Path, content: bytes) -> None:
    with storage_errors("write the search index in", file.parent, RsicError):
        locate(file).publish(content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little"))


def save_batch(file: Path, batch: pa.RecordBatch) -> None:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_file(stream, batch.schema) as writer:
        writer.write_batch(batch)
    save(file, bytes(stream.getvalue()))


def load_batch(file: Path) -> pa.RecordBatch:
    """Mapped, so it takes no time, and memory only where it is read."""
    return pa.ipc.open_file(pa.memory_map(str(file)).read_buffer()[:-_CHECKSUM_BYTES]).get_batch(0)


def is_sound(file: Path) -> bool:
    """Whether the file exists and is as `save` wrote it."""
    checksum = 0
    try:
        with file.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
    except OSError:
        return False
    return checksum == _SOUND


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
