"""The prefix cache's hooks into transformers, and all use of that library's internals.

They are a cache layer and an attention function, so they serve T5, BART and PEGASUS alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, EncoderDecoderCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_ATTENTION_NAME = "shared_prompts_sdpa"

KeysAndValues = tuple[Tensor, Tensor]  # each [N, heads, tokens, head size]
# Given a layer's number and the newest token's keys and values, those of all tokens so far.
Extend = Callable[[int, Tensor, Tensor], KeysAndValues]


def use_shared_prompts(decoder: Any) -> None:
    """Let the beams of one prompt read one copy of its keys, when given `prompt_groups`."""
    AttentionInterface.register(_ATTENTION_NAME, _attend)
    AttentionMaskInterface.register(_ATTENTION_NAME, sdpa_mask)
    decoder.set_attn_implementation(_ATTENTION_NAME)


def cross_attention_of(run: Callable[[Any], object]) -> list[KeysAndValues]:
    """Each layer's projection of the prompts, which `run(cache)` leaves in its cache."""
    cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
    run(cache)
    return [(layer.keys, layer.values) for layer in cache.cross_attention_cache.layers]


def external_cache(
    layers: int, length: int, extend: Extend, prompts: Sequence[KeysAndValues]
) -> Any:
    """A cache of `length` tokens stored elsewhere. A causal model has no `prompts`."""
    cache = Cache(layers=[_ExternalLayer(layer, length, extend) for layer in range(layers)])
    if not prompts:
        return cache
    stored = [DynamicLayer() for _ in prompts]
    for layer, (keys, values) in zip(stored, prompts, strict=True):
        layer.keys, layer.values, layer.is_initialized = keys, values, True
    return EncoderDecoderCache(cache, Cache(layers=stored))


class _ExternalLayer(DynamicLayer):
    def __init__(self, layer: int, length: int, extend: Extend) -> None:
        super().__init__()
        self._layer, self._length, self._extend = layer, length, extend

    def get_seq_length(self) -> int:
        return self._length

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> KeysAndValues:
        return self._extend(self._layer, keys, values)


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


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    prompt_groups: PromptGroups | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if prompt_groups and module.is_causal and query.is_cpu and mask is None:
        return _attend_once(query, key, value, **options), None
    if prompt_groups is None or module.is_causal:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    groups, heads = prompt_groups, query.shape[1]
    grouped = query.new_zeros(len(groups.prompts) * groups.width, heads, query.shape[3])
    grouped[groups.places] = query[:, :, 0]
    # Keys and values are the whole store, [slots, heads, tokens, head size].
    key, value = (
        s[:, :, : groups.mask.shape[3]].index_select(0, groups.prompts) for s in (key, value)
    )
    grouped = grouped.unflatten(0, (-1, groups.width)).transpose(1, 2)
    scores = (grouped @ key.mT).mul_(options["scaling"]).where(groups.mask, -inf)
    return (scores.softmax(3) @ value).transpose(1, 2).flatten(0, 1)[groups.places, None], None


def _attend_once(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scaling: float,
    position_bias: Tensor | None = None,
    **_: Any,
) -> Tensor:
    """One query over a few words. On a CPU, the fused kernel spends longer setting itself up."""
    scores = (query * key).sum(3, keepdim=True).mul_(scaling)
    if position_bias is not None:
        scores += position_bias.mT
    return (scores.softmax(2) * value).sum(2)[:, None]
