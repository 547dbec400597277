"""The baselines' networks. They share the stages, the search and its rules with the product."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, EncoderDecoderCache

from rsic_batch.inference.encode import Encode
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.inference.generate import Generator
from rsic_batch.inference.networks import load_captioner, load_encoder
from rsic_batch.models.backends.fast_encoder import FastEncoder
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.backends.hugging_face import HuggingFaceModel
from rsic_batch.models.decoder.captioner import Captioner, Prefilled
from rsic_batch.models.decoder.language_model import Prompt
from rsic_batch.models.decoder.vocabulary import START
from rsic_batch.models.encoder import Encoder


class PlainCaptioner(Captioner):
    """The same networks with no prefix cache. `stepper` is how it takes a step of the search."""

    def __init__(self, tuned: Captioner, stepper: "type[Stock | Uncached]") -> None:
        super().__init__(tuned.decoder, tuned.vocabulary, tuned.language, tuned.hardware)
        self.stepper = stepper

    def prefill(self, regions: Tensor, prompts: Sequence[Prompt]) -> "PlainBatch":
        return PlainBatch(self, regions, prompts)


class PlainBatch(Prefilled):
    """Images and prompts, encoded once each."""

    def __init__(
        self, captioner: PlainCaptioner, regions: Tensor, prompts: Sequence[Prompt]
    ) -> None:
        assert isinstance(captioner.language, HuggingFaceModel)
        self.decoder, self.language = captioner.decoder, captioner.language
        self.regions, self._kind = regions, captioner.stepper
        self.memory = self.decoder.attention.prepare(regions)
        self.prompts = self.language.read(prompts)
        super().__init__(captioner, self.memory, torch.empty(0))

    def stepper(self, width: int = 1) -> "Stock | Uncached":
        return self._kind(self, width)

    def prompts_of(self, tiles: Tensor) -> dict[str, Tensor]:
        return {name: rows[tiles] for name, rows in self.prompts.items()}

    def score_tokens(self, images: Tensor, tokens: Tensor) -> Tensor:
        """By teacher forcing, all positions at once."""
        hidden, _ = self.decoder(self.regions[images], tokens[:, None, :-1])
        states = self.language.run(tokens[:, :-1], **self.prompts_of(images))
        chances = self.decoder.logits(hidden[:, 0], states).log_softmax(2)
        return (chances.gather(2, tokens[:, 1:, None])[..., 0] * (tokens[:, 1:] != START)).sum(1)


class Stock:
    """A fixed block of tiles x beams with the transformers cache, as `generate` runs it."""

    def __init__(self, batch: PlainBatch, width: int) -> None:
        self._batch, self._width = batch, width
        self.tiles = torch.arange(len(batch.regions), device=batch.regions.device)
        self._places = self.tiles * width  # of the live beams in the block
        self._state = batch.decoder.start(batch.memory, width)
        self._prompts = batch.prompts_of(self.tiles.repeat_interleave(width))
        self._cache = EncoderDecoderCache(DynamicCache(), DynamicCache())

    def step(self, tokens: Tensor) -> Tensor:
        batch = self._batch
        block = tokens.new_zeros(len(batch.regions), self._width)
        block.view(-1)[self._places] = tokens
        self._state, _ = batch.decoder.advance(batch.memory, self._state, block)
        states = batch.language.run(block.view(-1, 1), self._cache, **self._prompts)[:, 0]
        logits = batch.decoder.logits(self._state[0].flatten(0, 1), states)
        return logits.log_softmax(1)[self._places]

    def keep(self, rows: Tensor) -> None:
        parents, self.tiles = self._places[rows], self.tiles[rows]
        rank_in_tile = torch.arange(len(rows), device=rows.device)
        rank_in_tile -= torch.searchsorted(self.tiles, self.tiles)
        self._places = self.tiles * self._width + rank_in_tile
        order = torch.arange(len(self._batch.regions) * self._width, device=rows.device)
        order[self._places] = parents
        hidden, cell = (part.flatten(0, 1)[order].view_as(part) for part in self._state)
        self._state = hidden, cell
        # A tile's beams all have the same cross-attention keys, so those need no reordering.
        self._cache.self_attention_cache.reorder_cache(order)


class Uncached:
    """Live beams only, with the language model reading each whole prefix again at every step."""

    def __init__(self, batch: PlainBatch, width: int) -> None:
        self._batch = batch
        self.tiles = torch.arange(len(batch.regions), device=batch.regions.device)
        self._state = batch.decoder.start(batch.memory)
        self._prefixes = self.tiles.new_empty(len(self.tiles), 0)

    def step(self, tokens: Tensor) -> Tensor:
        batch = self._batch
        self._prefixes = torch.cat([self._prefixes, tokens[:, None]], 1)
        memory = batch.memory.select(self.tiles)
        self._state, _ = batch.decoder.advance(memory, self._state, tokens[:, None])
        states = batch.language.run(self._prefixes, **batch.prompts_of(self.tiles))[:, -1]
        return batch.decoder.logits(self._state[0][:, 0], states).log_softmax(1)

    def keep(self, rows: Tensor) -> None:
        self.tiles, self._prefixes = self.tiles[rows], self._prefixes[rows]
        self._state = self._state[0][rows], self._state[1][rows]


KINDS: dict[str, tuple[int, type[Stock | Uncached]]] = {
    "stock": (32, Stock),
    "per-tile": (1, Uncached),
}


class PlainEncoder(FastEncoder):
    """Eager torch on contiguous planes, with nothing folded."""

    def __init__(self, encoder: Encoder, hardware: Hardware) -> None:
        self.encoder, self.hardware = encoder.to(hardware.device), hardware
        self.backbone = encoder.backbone


class PlainEngine(CaptionEngine):
    """The product's five stages, with plain networks in the first and the fourth."""

    def __init__(self, model: ModelFolder, kind: str) -> None:
        self.info, (self.batch_size, self._stepper) = model.info, KINDS[kind]
        super().__init__(model, "fusion", "float32")

    def _load_networks(self, model: ModelFolder) -> tuple[Encode, Generator]:
        encoder = load_encoder(model)
        captioner = PlainCaptioner(load_captioner(model, encoder, self.hardware), self._stepper)
        plain = PlainEncoder(encoder, replace(self.hardware, encoder_batch=self.batch_size))
        generate = Generator(captioner, model.info)
        generate.skips_decided = False
        return Encode(plain, captioner.decoder.neck), generate
