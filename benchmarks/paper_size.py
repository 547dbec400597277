"""The first paper's model at full size, pixels to sentences, on the GPU if there is one.

    python -m benchmarks.paper_size trace.safetensors [--tiles N] [--stock N]

EfficientNetV2-M and a PEGASUS-size language model, with random weights and pixels, do all their
work while the search follows a `benchmarks.trace`. Reading, retrieval and reranking are left out,
so this needs only `rsic_batch.models`, torch, timm and transformers.
On a GPU it first checks the GPU's results against the CPU's.
"""

import argparse
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from math import inf

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import PegasusConfig, PegasusModel

from benchmarks.plain_decoding import PlainCaptioner, Stock
from rsic_batch.models.backends.cpu import pack_linear_layers
from rsic_batch.models.backends.fast_encoder import FastEncoder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.backends.hugging_face import HuggingFaceModel
from rsic_batch.models.decoder.beam_search import Stepper, beam_search
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.language_model import Prompt
from rsic_batch.models.decoder.lstm import LstmDecoder
from rsic_batch.models.decoder.vocabulary import Vocabulary
from rsic_batch.models.encoder import Encoder
from rsic_batch.models.spec import CaptionerSpec, EncoderSpec

WIDTH, STOCK_BATCH = 5, 32
SPEC = CaptionerSpec(
    region_size=None, attention_size=512, hidden_size=512, word_size=512, max_prompt_tokens=160
)
PEGASUS = {"d_model": 1024, "vocab_size": 96103, "decoder_start_token_id": 0} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 16, "attention_heads": 16, "ffn_dim": 4096}.items()
}


class Trace:
    def __init__(self, file: str, device: torch.device) -> None:
        stored = load_file(file)
        self.prompts: list[Prompt] = [tuple(row[row >= 0].tolist()) for row in stored["prompts"]]
        self.pieces, self.pruning = stored["pieces"].tolist(), stored["pruning"].tolist()
        self.tensors = {name: tensor.to(device) for name, tensor in stored.items()}
        parents = self.tensors["parent"]
        self.roots = (parents < 0).nonzero()[:, 0]
        self.keys, self.beams = (parents << 20 | self.tensors["token"]).sort()

    def to_score(self, tiles: range) -> tuple[Tensor, Tensor]:
        owners = self.tensors["scored_tiles"]
        chosen = (owners >= tiles.start) & (owners < tiles.stop)
        tokens = self.tensors["scored_tokens"][chosen]
        return owners[chosen] - tiles.start, tokens[:, : int(tokens.any(0).sum()) + 1]


class Replay:
    """Runs the model's step in full, then answers as the recorded model did."""

    def __init__(self, model: Stepper, trace: Trace, tiles: range) -> None:
        self._model, self._trace = model, trace
        self._beams, self._started = trace.roots[tiles.start : tiles.stop], False

    @property
    def tiles(self) -> Tensor:
        return self._model.tiles

    def step(self, tokens: Tensor) -> Tensor:
        trace, chances = self._trace, self._model.step(tokens)
        if self._started:
            self._beams = trace.beams[torch.searchsorted(trace.keys, self._beams << 20 | tokens)]
        self._started = True
        words, gains = (trace.tensors[name][self._beams] for name in ("words", "gains"))
        return chances.fill_(-inf).scatter_(1, words, gains)

    def keep(self, rows: Tensor) -> None:
        self._beams = self._beams[rows]
        self._model.keep(rows)


class Model:
    def __init__(self, trace: Trace, device: torch.device) -> None:
        torch.manual_seed(0)
        self.trace = trace
        self.pixels = torch.randint(256, (len(trace.prompts), 224, 224, 3), dtype=torch.uint8)
        with device:
            self.encoder = Encoder(EncoderSpec("tf_efficientnetv2_m", 224, None))
            self.network = PegasusModel(PegasusConfig(**PEGASUS))
            sizes = self.encoder.backbone.fine_size, self.encoder.backbone.coarse_size
            self.decoder = LstmDecoder(
                SPEC, sizes, len(Vocabulary(None, trace.pieces)), 1024
            ).eval()
        # Untrained BatchNorm statistics would let the activations overflow.
        torch.optim.swa_utils.update_bn([self.pixels[:8].to(device)], self.encoder.backbone)
        self.encoder.eval()

    def captioner(self, hardware: Hardware) -> Captioner:
        where = hardware.device, hardware.dtype
        language = HuggingFaceModel(deepcopy(self.network), self.trace.pieces).to(*where)
        vocabulary = Vocabulary(None, self.trace.pieces)
        return Captioner(deepcopy(self.decoder).to(*where), vocabulary, language, hardware)

    def tuned(self, encoder: FastEncoder, captioner: Captioner, tiles: range) -> Tensor:
        encoded = encoder(self.pixels[tiles.start : tiles.stop], captioner.decoder.neck)
        return self._decode(captioner, encoded.regions, tiles)

    def stock(self, captioner: PlainCaptioner, tiles: range) -> Tensor:
        pixels = self.pixels[tiles.start : tiles.stop].to(captioner.hardware.device)
        planes = pixels.permute(0, 3, 1, 2).contiguous()
        regions = captioner.decoder.neck(self.encoder.backbone(planes.permute(0, 2, 3, 1)))
        return self._decode(captioner, regions, tiles)

    def _decode(self, captioner: Captioner, regions: Tensor, tiles: range) -> Tensor:
        """The real log-probabilities of the retrieved captions."""
        batch = captioner.prefill(regions, self.trace.prompts[tiles.start : tiles.stop])
        replay = Replay(batch.stepper(WIDTH), self.trace, tiles)
        beam_search(replay, WIDTH, SPEC.max_tokens, *self.trace.pruning)
        sentences = (part.to(regions.device) for part in self.trace.to_score(tiles))
        return batch.score_tokens(*sentences).cpu()


def rate(work: Callable[[range], Tensor], tiles: int, batch: int) -> float:
    size = -(-tiles // -(-tiles // batch))
    started = time.perf_counter()
    for first in range(0, tiles, size):
        work(range(first, min(first + size, tiles)))
    return tiles / (time.perf_counter() - started)


def check_against_cpu(model: Model) -> None:
    """Stock code on the CPU is the reference for the tuned path on the GPU."""
    tiles, cpu = range(8), Hardware.detect("float32", gpu=False)
    captioner = PlainCaptioner(model.captioner(cpu), Stock)
    maps = deepcopy(model.encoder).cpu().backbone(model.pixels[: len(tiles)])
    batch = captioner.prefill(captioner.decoder.neck(maps), model.trace.prompts[: len(tiles)])
    expected = batch.score_tokens(*(part.cpu() for part in model.trace.to_score(tiles)))
    for hardware, tolerance in ((Hardware.detect("float32"), 0.01), (Hardware.detect(), 0.3)):
        encoder = FastEncoder(deepcopy(model.encoder), hardware)
        error = (model.tuned(encoder, model.captioner(hardware), tiles) - expected).abs().max()
        print(f"{hardware.dtype}: sentence log-probabilities within {error:.4f} of the CPU's")
        if not error < tolerance:
            raise SystemExit(f"That is more than {tolerance}.")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("--tiles", type=int, help="default: all of the trace")
    parser.add_argument("--stock", type=int, default=256, help="tiles that stock takes")
    options = parser.parse_args()
    device = Hardware.detect().device
    model = Model(Trace(options.trace, device), device)
    tiles = options.tiles or len(model.pixels)
    on_gpu = device.type == "cuda"
    if on_gpu:
        print(torch.cuda.get_device_name())
        check_against_cpu(model)
        torch.cuda.empty_cache()
    hardware = Hardware.detect()
    captioner = model.captioner(hardware)
    assert captioner.language
    pack_linear_layers(captioner.language.network)
    tuned = partial(model.tuned, FastEncoder(deepcopy(model.encoder), hardware), captioner)
    stock = partial(model.stock, PlainCaptioner(model.captioner(Hardware.detect("float32")), Stock))
    for _ in range(1 + on_gpu):  # A GPU's first pass loads kernels; the second is reported.
        captioner.reset_cache()
        ours, theirs = (
            rate(tuned, tiles, captioner.tiles_at_once),
            rate(stock, options.stock, STOCK_BATCH),
        )
    print(f"rsic-batch {ours:.2f} tiles/s on {tiles} tiles, {hardware.dtype}")
    print(f"stock      {theirs:.2f} tiles/s on {options.stock} tiles: {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
