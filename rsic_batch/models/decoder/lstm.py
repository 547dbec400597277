"""The one decoder: a neck, an attending LSTM, and fusion with a language model's states.

B images, K captions each, T tokens, L regions, H hidden width, D language-model width.
"""

import torch
from torch import Tensor, nn

from rsic_batch.models.decoder.attention import ATTENTIONS, Memory
from rsic_batch.models.decoder.fusion import FUSIONS
from rsic_batch.models.decoder.necks import build_neck
from rsic_batch.models.spec import CaptionerSpec

State = tuple[Tensor, Tensor]  # the LSTM's hidden and cell states, each [B, K, H]


class LstmDecoder(nn.Module):
    """`map_sizes` are the fine and coarse maps' channels; `words` is the vocabulary's size."""

    def __init__(
        self, spec: CaptionerSpec, map_sizes: tuple[int, int], words: int, language_size: int
    ) -> None:
        super().__init__()
        self.spec = spec
        self.neck = build_neck(spec, *map_sizes)
        region_size, hidden_size = self.neck.size, spec.hidden_size
        self.attention = ATTENTIONS[spec.attention](region_size, hidden_size, spec.attention_size)
        self.first_state = nn.Linear(region_size, 2 * hidden_size)
        self.embedding = nn.Embedding(words, spec.word_size)
        self.lstm = nn.LSTMCell(spec.word_size + region_size, hidden_size)
        self.fusion = FUSIONS[spec.fusion](hidden_size, language_size)
        self.dropout = nn.Dropout(spec.dropout)
        self.output = nn.Linear(hidden_size, words)

    def grow_from(self, weights: dict[str, Tensor]) -> None:
        """Start from a like decoder, which may lack the fusion or the vocabulary's last words."""
        own = self.state_dict()
        for name, tensor in weights.items():
            own[name][: len(tensor)] = tensor
        if (name := "fusion.output.weight") in own.keys() - weights.keys():
            # A new fusion starts by passing the LSTM's state on, doubled for what its ReLU cuts.
            own[name].mul_(0.1).diagonal().add_(2)

    def start(self, memory: Memory, captions: int = 1) -> State:
        hidden, cell = self.first_state(memory.mean)[:, None].repeat(1, captions, 1).chunk(2, 2)
        return hidden, cell

    def advance(self, memory: Memory, state: State, tokens: Tensor) -> tuple[State, Tensor]:
        """Read the previous tokens [B, K]; give the next state and its attention [B, K, L]."""
        context, weights = self.attention(memory, state[0])
        inputs = torch.cat([self.embedding(tokens).to(context.dtype), context], 2).flatten(0, 1)
        hidden, cell = self.lstm(inputs, (state[0].flatten(0, 1), state[1].flatten(0, 1)))
        return (hidden.unflatten(0, tokens.shape), cell.unflatten(0, tokens.shape)), weights

    def logits(self, hidden: Tensor, language: Tensor | None) -> Tensor:
        return self.output(self.dropout(self.fusion(hidden, language))).float()

    def forward(self, regions: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Teacher forcing: tokens [B, K, T] -> hidden [B, K, T, H] and attention [B, K, T, L]."""
        memory = self.attention.prepare(regions)
        state = self.start(memory, tokens.shape[1])
        hidden, attention = [], []
        for previous in tokens.unbind(2):
            state, weights = self.advance(memory, state, previous)
            hidden.append(state[0])
            attention.append(weights)
        return torch.stack(hidden, 2), torch.stack(attention, 2)
