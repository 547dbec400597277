"""Each distinct (prompt, token prefix) runs through the language model once.

Its state depends on those two and not on the tile, so sharing it is exact. Prefixes form a tree
whose nodes hold one position's keys, values and state. A beam is a *path*: its prompt's slot,
then the slot of each of its nodes. Paths live on the CPU; the stores live with the model.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import pad

from rsic_batch.models.backends.cpu import padded
from rsic_batch.models.backends.shared_attention import KeysAndValues, PromptGroups
from rsic_batch.models.decoder.language_model import LanguageModel, Prompt

_serials = count()


class TensorLRU:
    """A least-recently-used store that gives each key a row (a slot) of preallocated tensors.

    It outgrows `capacity` only when one batch needs more than that.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.serials: list[int] = []
        """For each slot, a number that is never given to another key."""
        self._slots: OrderedDict[Hashable, int] = OrderedDict()
        self._in_use: set[int] = set()
        self._tensors: dict[Hashable, Tensor] = {}

    def begin_batch(self) -> None:
        """Allow the slots used so far to be given away."""
        self._in_use.clear()

    def find(self, keys: Iterable[Hashable]) -> tuple[list[int], list[int]]:
        """Each key's slot, and the positions of the keys whose slots the caller must now fill."""
        slots, new = [], []
        for position, key in enumerate(keys):
            if key in self._slots:
                self._slots.move_to_end(key)
            else:
                self._slots[key] = self._free_slot()
                new.append(position)
            slots.append(self._slots[key])
            self._in_use.add(slots[-1])
        return slots, new

    def rows(self, name: Hashable, like: Tensor | None = None) -> Tensor:
        """The tensor `name`, with a row for every slot; `like` gives a row's shape at first."""
        if name not in self._tensors:
            assert like is not None
            self._tensors[name] = like.new_empty(self.capacity, *like.shape)
        rows = self._tensors[name]
        if len(rows) < len(self.serials):
            spare = rows.new_empty(len(self.serials) * 5 // 4 - len(rows), *rows.shape[1:])
            rows = self._tensors[name] = torch.cat([rows, spare])
        return rows

    def _free_slot(self) -> int:
        full = len(self.serials) >= self.capacity
        if full and next(iter(self._slots.values())) not in self._in_use:
            _, slot = self._slots.popitem(last=False)
            self.serials[slot] = next(_serials)
            return slot
        self.serials.append(next(_serials))
        return len(self.serials) - 1


class PrefixCache:
    """The language model, stepped through a tree of the prefixes that it has already read."""

    def __init__(
        self, model: LanguageModel, max_prompt_tokens: int, budget: int, rows: int
    ) -> None:
        """Keep about `budget` bytes between batches, and run at most `rows` nodes at a time."""
        self._model = model
        self._max_prompt_tokens = max_prompt_tokens
        self._rows = rows
        self._device = model.device
        token_bytes = 2 * model.layers * model.size * model.dtype.itemsize
        self.prompt_capacity = max(1, budget // 3 // (token_bytes * max_prompt_tokens))
        self._prompts = TensorLRU(self.prompt_capacity)
        self._nodes = TensorLRU(max(1, 2 * budget // 3 // token_bytes))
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
                rows = padded(chunk, self._model.dtype)
                self._store_nodes(paths[rows], tokens[rows.to(tokens.device)])
        self.computed += len(new)
        self.requested += len(slots)
        return self._nodes.rows("states")[paths[:, -1].to(self._device)], paths

    def _store_prompts(self, prompts: list[Prompt], slots: list[int]) -> None:
        layers = self._model.keys_of(prompts)
        lengths = torch.tensor([len(prompt) for prompt in prompts])
        self._prompts.rows("lengths", like=lengths[0])[slots] = lengths
        for layer, projected in enumerate(layers):
            for kind, rows in zip(("keys", "values"), projected, strict=True):
                rows = pad(rows, (0, 0, 0, self._max_prompt_tokens - rows.shape[2]))
                self._prompts.rows((kind, layer), like=rows[0])[slots] = rows

    def _store_nodes(self, paths: Tensor, tokens: Tensor) -> None:
        nodes = paths[:, 1:].to(self._device)

        def along_paths(name: Hashable, newest: Tensor) -> Tensor:
            store = self._nodes.rows(name, like=newest[0, :, 0])
            store[nodes[:, -1]] = newest[:, :, 0]
            return store.index_select(0, nodes.flatten()).unflatten(0, nodes.shape).transpose(1, 2)

        def extend(layer: int, keys: Tensor, values: Tensor) -> KeysAndValues:
            return along_paths(("keys", layer), keys), along_paths(("values", layer), values)

        prompts: list[KeysAndValues] = []
        groups = None
        if self._model.prompted:
            stored, layers = self._prompts.rows, range(self._model.layers)
            prompts = [(stored(("keys", i)), stored(("values", i))) for i in layers]
            groups = PromptGroups.of(paths[:, 0], stored("lengths"), self._device)
        states = self._model.step(tokens, nodes.shape[1] - 1, extend, prompts, groups)
        self._nodes.rows("states", like=states[0])[nodes[:, -1]] = states
