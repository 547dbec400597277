"""Each distinct (prompt, token prefix) runs through the language model once.

Its state depends on those two and not on the tile, so sharing it is exact. Prefixes form a tree
whose nodes hold one position's keys, values and state. A beam is a *path*: its prompt's slot,
then the slot of each of its nodes. Paths live on the CPU; the stores live with the model.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer, EncoderDecoderCache

from rsic_batch.models.language.model import LanguageModel, Prompt
from rsic_batch.models.language.prompt_attention import PromptGroups
from rsic_batch.models.language.slots import Slots
from rsic_batch.models.padding import padded
from rsic_batch.models.vocabulary import START


class _PathLayer(DynamicLayer):
    """One layer's self-attention cache, read from and written to the tree."""

    def __init__(self, nodes: Slots, layer: int, paths: Tensor) -> None:
        super().__init__()
        self._nodes, self._layer, self._paths = nodes, layer, paths

    def get_seq_length(self) -> int:
        return self._paths.shape[1] - 1

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        return self._extend("keys", keys[:, :, 0]), self._extend("values", values[:, :, 0])

    def _extend(self, kind: str, newest: Tensor) -> Tensor:
        store = self._nodes.rows((kind, self._layer), like=newest[0])
        store[self._paths[:, -1]] = newest
        along_paths = store.index_select(0, self._paths.flatten())
        return along_paths.unflatten(0, self._paths.shape).transpose(1, 2)


class SharedStates:
    def __init__(
        self, model: LanguageModel, max_prompt_tokens: int, budget: int, rows: int
    ) -> None:
        """Keep about `budget` bytes between batches, and run at most `rows` nodes at a time."""
        self._model = model
        self._max_prompt_tokens = max_prompt_tokens
        self._rows = rows
        self._device = model.network.device
        config = model.decoder.config
        self._layers = getattr(config, "decoder_layers", None) or config.num_hidden_layers
        token_bytes = 2 * self._layers * model.size * model.network.dtype.itemsize
        self.prompt_capacity = max(1, budget // 3 // (token_bytes * max_prompt_tokens))
        self._prompts = Slots(self.prompt_capacity)
        self._nodes = Slots(max(1, 2 * budget // 3 // token_bytes))
        self.computed = self.requested = 0

    def start(self, prompts: Sequence[Prompt]) -> Tensor:
        """Begin a batch; paths from earlier batches are void after this."""
        self._prompts.begin_batch()
        self._nodes.begin_batch()
        slots, new = self._prompts.find(prompts)
        if self._model.prompted:
            new.sort(key=lambda position: len(prompts[position]))
            at_once = max(1, 2 * self._rows // self._max_prompt_tokens)
            for first in range(0, len(new), at_once):
                chunk = new[first : first + at_once]
                self._store_prompts([prompts[i] for i in chunk], [slots[i] for i in chunk])
        return torch.tensor(slots)[:, None]

    def step(self, paths: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Extend each path by its token; give the states [N, D] and the longer paths."""
        serials = (self._nodes if paths.shape[1] > 1 else self._prompts).serials
        parents = [serials[slot] for slot in paths[:, -1].tolist()]
        slots, new = self._nodes.find(zip(parents, tokens.tolist(), strict=True))
        paths = torch.cat([paths, torch.tensor(slots)[:, None]], 1)
        if new:
            by_prompt = torch.tensor(new)[paths[new, 0].argsort(stable=True)]
            for chunk in by_prompt.tensor_split(-(-len(new) // self._rows)):
                rows = padded(chunk, self._model.network.dtype)
                self._store_nodes(paths[rows], tokens[rows.to(tokens.device)])
        self.computed += len(new)
        self.requested += len(slots)
        return self._nodes.rows("states")[paths[:, -1].to(self._device)], paths

    def _store_prompts(self, prompts: list[Prompt], slots: list[int]) -> None:
        # One decoder step is the model-independent way to have it project the prompts.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        starts = torch.full((len(prompts), 1), START, device=self._device)
        self._model.run(starts, cache, **self._model.read(prompts))
        lengths = torch.tensor([len(prompt) for prompt in prompts])
        self._prompts.rows("lengths", like=lengths[0])[slots] = lengths
        for index, layer in enumerate(cache.cross_attention_cache.layers):
            for kind in ("keys", "values"):
                rows = getattr(layer, kind)
                rows = pad(rows, (0, 0, 0, self._max_prompt_tokens - rows.shape[2]))
                self._prompts.rows((kind, index), like=rows[0])[slots] = rows

    def _store_nodes(self, paths: Tensor, tokens: Tensor) -> None:
        nodes = paths[:, 1:].to(self._device)
        cache = Cache(layers=[_PathLayer(self._nodes, i, nodes) for i in range(self._layers)])
        arguments: dict[str, Any] = {}
        if self._model.prompted:
            cache = EncoderDecoderCache(cache, Cache(layers=self._prompt_layers()))
            lengths = self._prompts.rows("lengths")
            arguments["prompt_groups"] = PromptGroups.of(paths[:, 0], lengths, self._device)
            # Never read: its presence is what makes the decoder run its cross-attention.
            arguments["encoder_hidden_states"] = tokens.new_empty(len(tokens), 1, 0)
        states = self._model.run(tokens[:, None], cache, **arguments)[:, 0]
        self._nodes.rows("states", like=states[0])[nodes[:, -1]] = states

    def _prompt_layers(self) -> list[DynamicLayer]:
        layers = [DynamicLayer() for _ in range(self._layers)]
        for index, layer in enumerate(layers):
            layer.keys = self._prompts.rows(("keys", index))
            layer.values = self._prompts.rows(("values", index))
            layer.is_initialized = True
        return layers
