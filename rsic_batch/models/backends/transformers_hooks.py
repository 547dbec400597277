"""The prefix cache's hooks into transformers, and all use of that library's internals.

They are a cache layer and an attention function, so they serve T5, BART and PEGASUS alike.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, EncoderDecoderCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from rsic_batch.models.backends.shared_attention import (
    Extend,
    KeysAndValues,
    PromptGroups,
    attend_once,
)

_ATTENTION_NAME = "shared_prompts_sdpa"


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
        return attend_once(
            query, key, value, options["scaling"], options.get("position_bias")
        ), None
    if prompt_groups is None or module.is_causal:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    return prompt_groups.attend(query, key, value, options["scaling"]), None
