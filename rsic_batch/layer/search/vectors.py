"""Vectors of a layer's captions and words, kept on disk so that each is encoded once."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from rsic_batch.layer.search.encoder import WIDTH, sentence_encoder
from rsic_batch.layer.search.segments import save


def stored_vectors(texts: Sequence[str], file: Path) -> NDArray[np.float32]:
    keys = [hashlib.blake2b(text.encode(), digest_size=12).hexdigest() for text in texts]
    known = _load(file)
    new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
    if new:
        known |= zip(new, sentence_encoder()(new.values()).astype(np.float16), strict=True)
        stream = io.BytesIO()
        np.savez(stream, keys=np.array(list(known)), vectors=np.array(list(known.values())))
        save(file, stream.getvalue())
    return np.array([known[key] for key in keys], np.float32).reshape(-1, WIDTH)


def _load(file: Path) -> dict[str, NDArray[np.float16]]:
    try:
        with np.load(file) as stored:
            return dict(zip(stored["keys"].tolist(), stored["vectors"], strict=True))
    except (FileNotFoundError, ValueError, EOFError, BadZipFile):
        return {}
