"""The decoder and the shared language model, stepped together over live beams."""

import torch
from torch import Tensor

from rsic_batch.models.attention import Memory
from rsic_batch.models.decoder import Decoder
from rsic_batch.models.language.shared import SharedStates

# Attention's temporaries stay in a CPU's cache at this size; a GPU wants few, large kernels.
_ATTENTION_BYTES = {"cpu": 8 << 20, "cuda": 2 << 30}


class Decoding:
    """A `Stepper` for one batch of images."""

    def __init__(
        self, decoder: Decoder, memory: Memory, language: SharedStates | None, paths: Tensor
    ) -> None:
        self._decoder, self._memory, self._language, self._paths = decoder, memory, language, paths
        self._hidden, self._cell = decoder.start(memory)
        self.tiles = torch.arange(len(memory.mean), device=memory.mean.device)
        row_bytes = sum(part[0].nbytes for part in memory)
        self._rows_at_once = max(1, _ATTENTION_BYTES[self.tiles.device.type] // row_bytes)

    def step(self, tokens: Tensor) -> Tensor:
        columns = self.tiles, self._hidden, self._cell, tokens[:, None]
        chunks = zip(*(column.split(self._rows_at_once) for column in columns), strict=True)
        states = [
            self._decoder.advance(self._memory.select(tiles), (hidden, cell), previous)[0]
            for tiles, hidden, cell, previous in chunks
        ]
        self._hidden, self._cell = (torch.cat(parts) for parts in zip(*states, strict=True))
        language = None
        if self._language:
            language, self._paths = self._language.step(self._paths, tokens)
        return self._decoder.logits(self._hidden[:, 0], language).log_softmax(1)

    def keep(self, rows: Tensor) -> None:
        self.tiles, self._hidden, self._cell = (
            part[rows] for part in (self.tiles, self._hidden, self._cell)
        )
        self._paths = self._paths[rows.cpu()]
