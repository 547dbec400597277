"""A frozen language model as a source of hidden states. `backends` has the ways to run one."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rsic_batch.models.backends.shared_attention import Extend, KeysAndValues, PromptGroups
from rsic_batch.models.decoder.vocabulary import MARKS

Prompt = tuple[int, ...]  # pieces; empty for a model that takes no prompt


class LanguageModel(ABC):
    """Not an `nn.Module`, so it is never trained, saved, or taken out of eval mode."""

    size: int  # D, the width of a state
    layers: int  # of its decoder
    prompted: bool  # whether it has an encoder, which reads a prompt

    def __init__(self, network: Any, start: int, pieces: Sequence[int]) -> None:
        """`start` is the piece that its sentences begin with, and `pieces` the vocabulary's."""
        self.network = network.eval().requires_grad_(False)
        samples = torch.cat([weight.flatten()[:8] for weight in network.parameters()])
        # Sorted and rounded, so that it outlasts a change of layer order or of number type.
        stable = samples.bfloat16().float().sort().values.cpu().numpy()
        self.signature = hashlib.sha256(stable.tobytes()).hexdigest()[:16]
        self.device, self.dtype = samples.device, samples.dtype
        # END is never read, and UNKNOWN has no piece of its own.
        self._pieces = torch.tensor([start] * MARKS + list(pieces))

    def to(self, device: torch.device, dtype: torch.dtype) -> Self:
        self.network.to(device, dtype)
        self.device, self.dtype, self._pieces = device, dtype, self._pieces.to(device)
        return self

    @abstractmethod
    def keys_of(self, prompts: Sequence[Prompt]) -> list[KeysAndValues]:
        """What each layer's cross-attention reads of these prompts, padded to the longest."""

    @abstractmethod
    def step(
        self,
        tokens: Tensor,
        length: int,
        extend: Extend,
        prompts: Sequence[KeysAndValues],
        groups: PromptGroups | None,
    ) -> Tensor:
        """The states [N, D] after tokens [N], each of which follows `length` others.

        `prompts` is the whole store of `keys_of`, and `groups` says which each token reads.
        """

    def _padded(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        """Pieces [N, S], and a mask of the real ones."""
        pieces = pad_sequence([torch.tensor(prompt) for prompt in prompts], True).to(self.device)
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=self.device)
        return pieces, torch.arange(pieces.shape[1], device=self.device) < lengths[:, None]
