"""Text to unit vectors, by a small sentence encoder that runs without torch."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsic_batch.errors import InputError
from rsic_batch.onnx import open_session

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FOLDER_VARIABLE = "RSIC_TEXT_ENCODER"
WIDTH = 384
_WEIGHTS = "onnx/model_quantized.onnx"
_TOKENIZER = "tokenizer.json"


class SentenceEncoder:
    """Gives [texts, WIDTH] unit vectors. `fingerprint` is a digest of its two files."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        from tokenizers import Tokenizer

        self.fingerprint = hashlib.sha256(weights.read_bytes() + tokenizer.read_bytes()).digest()
        self._session = open_session(weights)
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._threads = ThreadPoolExecutor(os.cpu_count())

    def __call__(self, texts: Iterable[str]) -> NDArray[np.float32]:
        # Not batched: int8 scales are chosen per batch, so a vector would depend on its company.
        return np.array(list(self._threads.map(self._encode, texts)), np.float32).reshape(-1, WIDTH)

    def _encode(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


@cache
def sentence_encoder() -> SentenceEncoder:
    try:
        return SentenceEncoder(_fetch(_WEIGHTS), _fetch(_TOKENIZER))
    except Exception as error:  # For a damaged file, both libraries raise no narrower kind.
        raise InputError(
            f"Search by text needs the sentence encoder {REPOSITORY} (23 MB), which could not be "
            f"loaded. Go online once, or download its {_WEIGHTS} and {_TOKENIZER} from "
            f"huggingface.co into a folder and set {FOLDER_VARIABLE} to that folder."
        ) from error


def _fetch(name: str) -> Path:
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Path(folder, name).resolve(strict=True)

    from huggingface_hub.constants import HF_HUB_CACHE

    # Importing the download client takes longer than searching a small layer.
    repository = Path(HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}")
    if (cached := repository / "snapshots" / REVISION / name).is_file():
        return cached

    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(REPOSITORY, name, revision=REVISION))
