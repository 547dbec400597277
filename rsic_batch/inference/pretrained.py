"""Models from the Hugging Face hub or a folder: the language model, and the teacher."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer

from rsic_batch.errors import InputError
from rsic_batch.models.backends.t5 import T5, is_original_t5
from rsic_batch.models.decoder.language_model import LanguageModel

LANGUAGE_MODEL_VARIABLE = "RSIC_LANGUAGE_MODEL"
_FEWEST_PIECES = 8
_WEIGHTS = "model.safetensors"
# The hub's models that the shipped recipes name, at the commits that they were tested with.
_REVISIONS = {
    "google-t5/t5-small": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}


def source_of(name: str) -> str:
    """Where the language model of this name is read from."""
    return os.environ.get(LANGUAGE_MODEL_VARIABLE) or name


def load_tokenizer(name: str) -> Tokenizer:
    if _t5_config(name) and (file := _on_disk(name, "tokenizer.json")):
        try:
            tokenizer = Tokenizer.from_file(file)
        except Exception as error:  # For a damaged file, that library raises no narrower kind.
            raise _not_whole(name) from error
    else:
        tokenizer = _load_language("AutoTokenizer", name).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def load_language_model(name: str, pieces: Sequence[int], lean: bool) -> LanguageModel:
    """A `lean` one may serve the prefix cache alone, and neither training nor the baselines."""
    # transformers downloads what is missing. The first run then goes on as later ones will.
    network = None if lean and _on_disk(name, _WEIGHTS) else _load_language("AutoModel", name)
    if lean and (config := _t5_config(name)) and (file := _on_disk(name, _WEIGHTS)):
        try:
            return T5(config, load_file(file), pieces)
        except (SafetensorError, KeyError) as error:
            raise _not_whole(name) from error

    from rsic_batch.models.backends.hugging_face import HuggingFaceModel  # It is slow to import.

    return HuggingFaceModel(network or _load_language("AutoModel", name), pieces)


def load_pretrained(kind: str, source: str) -> Any:
    """`kind` names one of transformers' Auto classes, and `source` is a hub name or a folder."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    load = partial(
        getattr(transformers, kind).from_pretrained,
        source,
        revision=_REVISIONS.get(source, "main"),
        trust_remote_code=False,
    )

    def whole(loaded: Any) -> Any:
        """Where the tokeniser's files are missing, transformers makes up one with no words."""
        if kind == "AutoTokenizer" and len(loaded) - len(loaded.all_special_ids) < _FEWEST_PIECES:
            raise ValueError("its tokeniser has no vocabulary")
        return loaded

    # A cached copy is used as it is, so that a run starts without waiting for the hub.
    with suppress(OSError, ValueError):
        return whole(load(local_files_only=True))
    return whole(load())


def _on_disk(name: str, file: str) -> str | None:
    source = source_of(name)
    if Path(source).is_dir():
        return str(path) if (path := Path(source, file)).is_file() else None
    with suppress(ValueError):  # It is no hub name either.
        found = try_to_load_from_cache(source, file, revision=_REVISIONS.get(source))
        return found if isinstance(found, str) else None
    return None


def _t5_config(name: str) -> dict[str, Any] | None:
    file = _on_disk(name, "config.json")
    try:
        config: dict[str, Any] = json.loads(Path(file).read_bytes()) if file else {}
    except ValueError as error:
        raise _not_whole(name) from error
    return config if is_original_t5(config) else None


def _load_language(kind: str, name: str) -> Any:
    try:
        return load_pretrained(kind, source_of(name))
    except (OSError, ValueError) as error:
        raise _not_whole(name) from error


def _not_whole(name: str) -> InputError:
    return InputError(
        f"The language model {source_of(name)} is not whole on this machine and cannot be "
        f"downloaded. With a network, run `hf download {name} --local-dir FOLDER`; "
        f"then copy FOLDER here and set {LANGUAGE_MODEL_VARIABLE}=FOLDER."
    )
