"""Save and load the networks of a model folder."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from rsic_batch.errors import InputError
from rsic_batch.inference.folder import DECODER, ENCODER, ModelFolder
from rsic_batch.models.captioner import Captioner
from rsic_batch.models.decoder import Decoder
from rsic_batch.models.encoder import Encoder
from rsic_batch.models.hardware import Hardware
from rsic_batch.models.language.model import LanguageModel
from rsic_batch.models.spec import CaptionerSpec
from rsic_batch.models.vocabulary import Vocabulary

LANGUAGE_MODEL_VARIABLE = "RSIC_LANGUAGE_MODEL"


def save_weights(module: nn.Module, file: Path) -> None:
    """Matrices in float16; vectors stay float32, since BatchNorm's variances need the range."""
    tensors = {
        name: (tensor.half() if tensor.dim() > 1 else tensor).cpu().contiguous()
        for name, tensor in module.state_dict().items()
    }
    save_file(tensors, file)


def load_encoder(model: ModelFolder) -> Encoder:
    # Built without memory, which skips a random initialisation that takes longer than loading.
    with torch.device("meta"):
        encoder = Encoder(model.info.encoder)
    encoder.load_state_dict(read_weights(model.path / ENCODER), assign=True)
    return encoder.eval()


def read_weights(file: Path) -> dict[str, Tensor]:
    return {k: v.float() if v.is_floating_point() else v for k, v in load_file(file).items()}


def load_captioner(model: ModelFolder, encoder: Encoder, hardware: Hardware) -> Captioner:
    spec = model.info.captioner
    captioner = new_captioner(spec, encoder, load_vocabulary(spec, model.info.pieces), hardware)
    captioner.decoder.load_state_dict(read_weights(model.path / DECODER))
    captioner.decoder.to(hardware.device, hardware.dtype).eval()
    return captioner


def new_captioner(
    spec: CaptionerSpec, encoder: Encoder, vocabulary: Vocabulary, hardware: Hardware
) -> Captioner:
    """With an untrained float32 decoder."""
    language = None
    if spec.fusion != "none":
        language = LanguageModel(load_pretrained(AutoModel, spec), vocabulary.pieces)
        language.to(hardware.device, hardware.dtype)
    map_sizes = encoder.backbone.fine_size, encoder.backbone.coarse_size
    decoder = Decoder(spec, map_sizes, len(vocabulary), language.size if language else 0)
    return Captioner(decoder.to(hardware.device), vocabulary, language, hardware)


def load_vocabulary(spec: CaptionerSpec, pieces: list[int]) -> Vocabulary:
    return Vocabulary(load_pretrained(AutoTokenizer, spec), pieces)


def load_pretrained(kind: Any, spec: CaptionerSpec) -> Any:
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    source = os.environ.get(LANGUAGE_MODEL_VARIABLE) or spec.language_model
    load = partial(kind.from_pretrained, source, trust_remote_code=False)
    try:
        # A cached copy is used as it is, so that a run starts without waiting for the hub.
        return load(local_files_only=not Path(source).is_dir())
    except (OSError, ValueError):
        pass
    try:
        return load()
    except (OSError, ValueError) as error:
        raise InputError(
            f"The language model {source} is not on this machine and cannot be downloaded. Where "
            f"there is a network, run `hf download {spec.language_model} --local-dir FOLDER`; "
            f"then copy FOLDER here and set {LANGUAGE_MODEL_VARIABLE}=FOLDER."
        ) from error
