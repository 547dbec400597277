"""Save and load the networks of a model folder."""

from contextlib import nullcontext

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from rsic_batch.errors import InputError
from rsic_batch.inference.folder import DECODER, ENCODER, ModelFolder
from rsic_batch.inference.pretrained import (
    LANGUAGE_MODEL_VARIABLE,
    load_language_model,
    load_tokenizer,
    source_of,
)
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.lstm import LstmDecoder
from rsic_batch.models.decoder.vocabulary import Vocabulary
from rsic_batch.models.encoder import Backbone, Encoder
from rsic_batch.models.spec import CaptionerSpec


def weights_of(module: nn.Module) -> bytes:
    """Matrices in float16; vectors stay float32, since BatchNorm's variances need the range."""
    tensors = {name: t.half() if t.dim() > 1 else t for name, t in module.state_dict().items()}
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})


def read_weights(stored: bytes) -> dict[str, Tensor]:
    return {name: t.float() if t.is_floating_point() else t for name, t in load(stored).items()}


def set_weights(module: nn.Module, stored: bytes) -> None:
    module.load_state_dict(read_weights(stored), assign=True)


def load_encoder(model: ModelFolder, backbone: Backbone | None = None) -> Encoder:
    """With a `backbone` that holds its own weights, only the heads are loaded."""
    weights = read_weights((model.path / ENCODER).read_bytes())
    # Built without memory, which skips a random initialisation that takes longer than loading.
    with nullcontext() if backbone else torch.device("meta"):
        encoder = Encoder(model.info.encoder, model.info.tagger, backbone)
    own = {name: t for name, t in weights.items() if not (backbone and name.startswith("backbone"))}
    encoder.load_state_dict(own, assign=True)
    return encoder.eval()


def load_captioner(
    model: ModelFolder, encoder: Encoder, hardware: Hardware, lean: bool = False
) -> Captioner:
    """`lean` is as for `load_language_model`."""
    spec = model.info.captioner
    vocabulary = load_vocabulary(spec, model.info.pieces)
    captioner = new_captioner(spec, encoder, vocabulary, hardware, lean)
    if captioner.language and captioner.language.signature != model.info.language_signature:
        raise InputError(
            f"The language model in {source_of(spec.language_model)} is not the "
            f"{spec.language_model} that {model.info.name} was trained with, so its captions would "
            f"be wrong. Set {LANGUAGE_MODEL_VARIABLE} to a folder that holds that one."
        )
    set_weights(captioner.decoder, (model.path / DECODER).read_bytes())
    captioner.decoder.to(hardware.device, hardware.dtype).eval()
    return captioner


def new_captioner(
    spec: CaptionerSpec,
    encoder: Encoder,
    vocabulary: Vocabulary,
    hardware: Hardware,
    lean: bool = False,
) -> Captioner:
    """With an untrained float32 decoder."""
    language = None
    if spec.fusion != "none":
        language = load_language_model(spec.language_model, vocabulary.pieces, lean)
        language.to(hardware.device, hardware.dtype)
    map_sizes = encoder.backbone.fine_size, encoder.backbone.coarse_size
    decoder = LstmDecoder(spec, map_sizes, len(vocabulary), language.size if language else 0)
    return Captioner(decoder.to(hardware.device), vocabulary, language, hardware)


def load_vocabulary(spec: CaptionerSpec, pieces: list[int]) -> Vocabulary:
    return Vocabulary(load_tokenizer(spec.language_model), pieces)
