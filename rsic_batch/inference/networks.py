"""Save and load the networks of a model folder."""

import os
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, PreTrainedTokenizerBase
from transformers.utils import logging

from rsic_batch.errors import InputError
from rsic_batch.inference.folder import DECODER, ENCODER, ModelFolder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.language_model import LanguageModel
from rsic_batch.models.decoder.lstm import LstmDecoder
from rsic_batch.models.decoder.vocabulary import Vocabulary
from rsic_batch.models.encoder import Encoder
from rsic_batch.models.spec import CaptionerSpec

LANGUAGE_MODEL_VARIABLE = "RSIC_LANGUAGE_MODEL"
_FEWEST_PIECES = 8
# The hub's models that the shipped recipes name, at the commits that they were tested with.
_REVISIONS = {
    "google-t5/t5-small": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
}


def weights_of(module: nn.Module) -> bytes:
    """Matrices in float16; vectors stay float32, since BatchNorm's variances need the range."""
    tensors = {name: t.half() if t.dim() > 1 else t for name, t in module.state_dict().items()}
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})


def read_weights(stored: bytes) -> dict[str, Tensor]:
    return {name: t.float() if t.is_floating_point() else t for name, t in load(stored).items()}


def set_weights(module: nn.Module, stored: bytes) -> None:
    module.load_state_dict(read_weights(stored), assign=True)


def load_encoder(model: ModelFolder) -> Encoder:
    # Built without memory, which skips a random initialisation that takes longer than loading.
    with torch.device("meta"):
        encoder = Encoder(model.info.encoder, model.info.tagger)
    set_weights(encoder, (model.path / ENCODER).read_bytes())
    return encoder.eval()


def load_captioner(model: ModelFolder, encoder: Encoder, hardware: Hardware) -> Captioner:
    spec = model.info.captioner
    captioner = new_captioner(spec, encoder, load_vocabulary(spec, model.info.pieces), hardware)
    if captioner.language and captioner.language.signature != model.info.language_signature:
        raise InputError(
            f"The language model in {captioner.language.network.name_or_path} is not the "
            f"{spec.language_model} that {model.info.name} was trained with, so its captions would "
            f"be wrong. Set {LANGUAGE_MODEL_VARIABLE} to a folder that holds that one."
        )
    set_weights(captioner.decoder, (model.path / DECODER).read_bytes())
    captioner.decoder.to(hardware.device, hardware.dtype).eval()
    return captioner


def new_captioner(
    spec: CaptionerSpec, encoder: Encoder, vocabulary: Vocabulary, hardware: Hardware
) -> Captioner:
    """With an untrained float32 decoder."""
    language = None
    if spec.fusion != "none":
        language = LanguageModel(_load_language(AutoModel, spec), vocabulary.pieces)
        language.to(hardware.device, hardware.dtype)
    map_sizes = encoder.backbone.fine_size, encoder.backbone.coarse_size
    decoder = LstmDecoder(spec, map_sizes, len(vocabulary), language.size if language else 0)
    return Captioner(decoder.to(hardware.device), vocabulary, language, hardware)


def load_vocabulary(spec: CaptionerSpec, pieces: list[int]) -> Vocabulary:
    return Vocabulary(_load_language(AutoTokenizer, spec), pieces)


def load_pretrained(kind: Any, source: str) -> Any:
    """`kind` is one of transformers' Auto classes, and `source` a hub name or a folder."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    load = partial(
        kind.from_pretrained,
        source,
        revision=_REVISIONS.get(source, "main"),
        trust_remote_code=False,
    )
    # A cached copy is used as it is, so that a run starts without waiting for the hub.
    with suppress(OSError, ValueError):
        return _whole(load(local_files_only=True))
    return _whole(load())


def _whole(loaded: Any) -> Any:
    """Given a model's files without its tokeniser's, transformers makes up one with no words."""
    is_tokenizer = isinstance(loaded, PreTrainedTokenizerBase)
    if is_tokenizer and len(loaded) - len(loaded.all_special_ids) < _FEWEST_PIECES:
        raise ValueError("its tokeniser has no vocabulary")
    return loaded


def _load_language(kind: Any, spec: CaptionerSpec) -> Any:
    source = os.environ.get(LANGUAGE_MODEL_VARIABLE) or spec.language_model
    try:
        return load_pretrained(kind, source)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The language model {source} is not whole on this machine and cannot be downloaded. "
            f"With a network, run `hf download {spec.language_model} --local-dir FOLDER`; "
            f"then copy FOLDER here and set {LANGUAGE_MODEL_VARIABLE}=FOLDER."
        ) from error
