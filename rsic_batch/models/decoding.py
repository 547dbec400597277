"""The decoder and the shared language model, stepped together over live beams."""

from functools import partial

import torch
from torch import Tensor

from rsic_batch.models.attention import Memory
from rsic_batch.models.decoder import Decoder
from rsic_batch.models.language.shared import SharedStates
from rsic_batch.models.padding import padded

# Attention's temporaries stay in a CPU's cache at this size; a GPU wants few, large kernels.
_ATTENTION_BYTES = {"cpu": 10 << 20, "cuda": 2 << 30}


class Decoding:
    """A `Stepper` for one batch of images."""

    def __init__(
        self, decoder: Decoder, memory: Memory, language: SharedStates | None, paths: Tensor
    ) -> None:
        self._decoder, self._memory, self._language, self._paths = decoder, memory, language, paths
        self._hidden, self._cell = decoder.start(memory)
        self.tiles = torch.arange(len(memory.mean), device=memory.mean.device)
        row_bytes = sum(part[0].nbytes for part in memory)
        # A power of two, and 8 or more, so that only the last chunk is padded.
        fitting = _ATTENTION_BYTES[self.tiles.device.type] // row_bytes
        self._rows_at_once = max(8, 1 << fitting.bit_length() >> 1)

    def step(self, tokens: Tensor) -> Tensor:
        count, pad = len(tokens), partial(padded, dtype=self._hidden.dtype)
        columns = self.tiles, self._hidden, self._cell, tokens[:, None]
        chunks = zip(*(map(pad, part.split(self._rows_at_once)) for part in columns), strict=True)
        states = [
            self._decoder.advance(self._memory.select(tiles), (hidden, cell), previous)[0]
            for tiles, hidden, cell, previous in chunks
        ]
        self._hidden, self._cell = (torch.cat(parts)[:count] for parts in zip(*states, strict=True))
        language = None
        if self._language:
            language, self._paths = self._language.step(self._paths, tokens)
            language = pad(language)
        return self._decoder.logits(pad(self._hidden[:, 0]), language)[:count].log_softmax(1)

    def keep(self, rows: Tensor) -> None:
        self.tiles, self._hidden, self._cell = (
            part[rows] for part in (self.tiles, self._hidden, self._cell)
        )
        self._paths = self._paths[rows.cpu()]
