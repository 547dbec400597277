"""The original T5 in plain torch. Importing transformers takes longer than a small scene does."""

from collections.abc import Mapping, Sequence
from math import inf, log
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from rsic_batch.models.backends.shared_attention import (
    Extend,
    KeysAndValues,
    PromptGroups,
    attend_once,
)
from rsic_batch.models.decoder.language_model import LanguageModel, Prompt

_FURTHEST = 128  # the distance from which all positions are alike


def is_original_t5(config: Mapping[str, Any]) -> bool:
    """By a model's config.json. Later T5s have gated layers."""
    usual = {"feed_forward_proj": "relu", "relative_attention_max_distance": _FURTHEST}
    return config.get("model_type") == "t5" and all(config.get(k, v) == v for k, v in usual.items())


class T5(LanguageModel):
    """From the contents of config.json and model.safetensors."""

    prompted = True

    def __init__(
        self, config: Mapping[str, Any], weights: Mapping[str, Tensor], pieces: Sequence[int]
    ) -> None:
        self.size, self._heads = config["d_model"], config["num_heads"]
        self.layers = config.get("num_decoder_layers") or config["num_layers"]
        self._epsilon = config["layer_norm_epsilon"]

        def part(key: str, linear: bool = False) -> nn.Module:
            """A layer that holds one stored matrix, made without first filling it at random."""
            layer = nn.Linear(1, 1, bias=False) if linear else nn.Module()
            # Linear layers are packed later. With the rest copied, the file then leaves memory.
            stored = weights[f"{key}.weight"]
            layer.weight = nn.Parameter(stored if linear else stored.clone())
            return layer

        def sublayer(key: str, name: str, *linear: str) -> nn.ModuleDict:
            parts = {each: part(f"{key}.{name}.{each}", linear=True) for each in linear}
            return nn.ModuleDict(parts | {"norm": part(f"{key}.layer_norm")})

        def stack(side: str, layers: int, *attentions: str) -> nn.ModuleDict:
            kinds = [*((name, *"qkvo") for name in attentions), ("DenseReluDense", "wi", "wo")]
            blocks = (
                nn.ModuleList(
                    sublayer(f"{side}.block.{i}.layer.{j}", *kind) for j, kind in enumerate(kinds)
                )
                for i in range(layers)
            )
            bias = part(f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias")
            norm = part(f"{side}.final_layer_norm")
            return nn.ModuleDict({"blocks": nn.ModuleList(blocks), "bias": bias, "norm": norm})

        encoder = stack("encoder", config["num_layers"], "SelfAttention")
        decoder = stack("decoder", self.layers, "SelfAttention", "EncDecAttention")
        network = nn.ModuleDict({"words": part("shared"), "encoder": encoder, "decoder": decoder})
        super().__init__(network, config["decoder_start_token_id"], pieces)

    def keys_of(self, prompts: Sequence[Prompt]) -> list[KeysAndValues]:
        encoder, (pieces, mask) = self.network.encoder, self._padded(prompts)
        places = torch.arange(pieces.shape[1], device=self.device)
        offsets, half = places - places[:, None], len(encoder.bias.weight) // 2
        bias = encoder.bias.weight[_buckets(offsets.abs(), half) + half * (offsets > 0)]
        bias = bias.permute(2, 0, 1).where(mask[:, None, None], -inf)
        states = self.network.words.weight[pieces]
        for attention, dense in encoder.blocks:
            query, key, value = self._project(attention, self._norm(attention, states), "qkv")
            seen = (query @ key.mT + bias).softmax(3) @ value
            states = self._feed_forward(
                dense, states + attention.o(seen.transpose(1, 2).flatten(2))
            )
        states = self._norm(encoder, states)
        pairs = (self._project(cross, states, "kv") for _, cross, _ in self.network.decoder.blocks)
        return [(key, value) for key, value in pairs]

    def step(
        self,
        tokens: Tensor,
        length: int,
        extend: Extend,
        prompts: Sequence[KeysAndValues],
        groups: PromptGroups | None,
    ) -> Tensor:
        assert groups
        decoder, distances = self.network.decoder, torch.arange(length, -1, -1, device=self.device)
        bias = decoder.bias.weight[_buckets(distances, len(decoder.bias.weight))].T[:, None]
        states = self.network.words.weight[self._pieces[tokens], None]
        for layer, (own, cross, dense) in enumerate(decoder.blocks):
            query, key, value = self._project(own, self._norm(own, states), "qkv")
            states = states + own.o(
                attend_once(query, *extend(layer, key, value), 1, bias).flatten(2)
            )
            (query,) = self._project(cross, self._norm(cross, states), "q")
            states = states + cross.o(groups.attend(query, *prompts[layer], 1).flatten(2))
            states = self._feed_forward(dense, states)
        return self._norm(decoder, states)[:, 0]

    def _project(self, attention: Any, states: Tensor, names: str) -> list[Tensor]:
        """Each is [N, heads, tokens, head size]."""
        return [attention[n](states).unflatten(2, (self._heads, -1)).transpose(1, 2) for n in names]

    def _feed_forward(self, dense: Any, states: Tensor) -> Tensor:
        return states + dense.wo(dense.wi(self._norm(dense, states)).relu_())

    def _norm(self, owner: Any, states: Tensor) -> Tensor:
        return rms_norm(states, [self.size], owner.norm.weight, self._epsilon)


def _buckets(distances: Tensor, count: int) -> Tensor:
    """Half of the buckets are for one distance each, and the rest grow logarithmically."""
    exact = count // 2
    far = exact + ((distances / exact).log() / log(_FURTHEST / exact) * (count - exact)).long()
    return distances.where(distances < exact, far.clamp(max=count - 1))
