"""Attention for one new token a beam, over keys that beams share."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import torch
from torch import Tensor

KeysAndValues = tuple[Tensor, Tensor]  # each [N, heads, tokens, head size]
# Given a layer's number and the newest token's keys and values, those of all tokens so far.
Extend = Callable[[int, Tensor, Tensor], KeysAndValues]


@dataclass(frozen=True)
class PromptGroups:
    """N queries laid out as G groups of `width`, each group reading one stored prompt."""

    prompts: Tensor  # [G] slot of each group's prompt
    mask: Tensor  # [G, 1, 1, S] its real tokens
    places: Tensor  # [N] where each query stands among the G x width
    width: int

    @classmethod
    def of(cls, prompts: Tensor, lengths: Tensor, device: torch.device) -> "PromptGroups":
        """Group queries by their prompt slots [N]; `lengths` has each slot's token count."""
        ordered, order = prompts.sort(stable=True)
        slots, counts = ordered.unique_consecutive(return_counts=True)
        # A busy prompt is cut into several groups of the mean size, so padding stays under half.
        width = -(-len(prompts) // len(slots))
        groups = -(-counts // width)
        padding = groups * width - counts
        places = torch.empty_like(order)
        padding_before = (padding.cumsum(0) - padding).repeat_interleave(counts)
        places[order] = torch.arange(len(order)) + padding_before
        slots = slots.repeat_interleave(groups)
        mask = torch.arange(int(lengths[slots].max())) < lengths[slots, None, None, None]
        return cls(slots.to(device), mask.to(device), places.to(device), width)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        """`query` is [N, heads, 1, head size], and the result [N, 1, heads, head size]."""
        heads = query.shape[1]
        grouped = query.new_zeros(len(self.prompts) * self.width, heads, query.shape[3])
        grouped[self.places] = query[:, :, 0]
        # Keys and values are the whole store, [slots, heads, tokens, head size].
        key, value = (
            s[:, :, : self.mask.shape[3]].index_select(0, self.prompts) for s in (key, value)
        )
        grouped = grouped.unflatten(0, (-1, self.width)).transpose(1, 2)
        scores = (grouped @ key.mT).mul_(scaling).where(self.mask, -inf)
        return (scores.softmax(3) @ value).transpose(1, 2).flatten(0, 1)[self.places, None]


def attend_once(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scaling: float,
    position_bias: Tensor | None = None,
) -> Tensor:
    """One query over a few words. On a CPU, the fused kernel spends longer setting itself up."""
    scores = (query * key).sum(3, keepdim=True).mul_(scaling)
    if position_bias is not None:
        scores += position_bias.mT
    return (scores.softmax(2) * value).sum(2)[:, None]
