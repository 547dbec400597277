"""A least-recently-used store whose values are rows of preallocated tensors."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from itertools import count

import torch
from torch import Tensor

_serials = count()


class Slots:
    """Gives each key a row. It outgrows `capacity` only when one batch needs more than that."""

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
