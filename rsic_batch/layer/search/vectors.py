"""Vectors of a layer's captions and words, kept on disk so that each is encoded once."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.search.store import is_sound, save
from rsic_batch.retrieval.sentences import WIDTH, sentence_encoder


def stored_vectors(
    texts: Sequence[str], file: Path, shipped: Path | None = None
) -> NDArray[np.float32]:
    """[texts, WIDTH]. Those that neither file holds for this encoder are added to `file`."""
    encoder = sentence_encoder()
    hashes = (hashlib.blake2b(t.encode(), digest_size=12, key=encoder.fingerprint) for t in texts)
    keys = [each.hexdigest() for each in hashes]
    known = _load(file) | (_load(shipped) if shipped else {})
    new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
    if new:
        known |= zip(new, encoder(new.values()).astype(np.float16), strict=True)
        stream = io.BytesIO()
        np.savez(stream, keys=np.array(list(known)), vectors=np.array(list(known.values())))
        save(file, stream.getvalue())
    return np.array([known[key] for key in keys], np.float32).reshape(-1, WIDTH)


def _load(file: Path) -> dict[str, NDArray[np.float16]]:
    if not is_sound(file):
        return {}
    with np.load(file) as stored:
        return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
