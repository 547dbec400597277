"""Seeded views of the examples' images, and the loader that prepares them ahead of the model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from rsic_batch.choices import Augmentation
from rsic_batch.datasets.augment import augment
from rsic_batch.datasets.example import Example, load_image
from rsic_batch.models.backends.hardware import Hardware

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Images:
    examples: Sequence[Example]
    size: int
    augmentation: Augmentation
    seed: int
    palette: Sequence[Example]
    """Whose colours may be borrowed: training images only."""

    def balanced(self) -> list[int]:
        """One epoch's images. A small dataset's repeat, so that a large one does not drown it."""
        datasets = [example.dataset for example in self.examples]
        sizes = Counter(datasets)
        repeats = {name: round(sqrt(max(sizes.values()) / size)) for name, size in sizes.items()}
        return [index for index, name in enumerate(datasets) for _ in range(repeats[name])]

    def plain(self, index: int) -> Tensor:
        return self._load(self.examples[index])

    def changed(self, index: int, *draw: int) -> Tensor:
        """The same for the same `draw`, on any worker."""
        rng = self.generator(index, *draw)

        def other() -> Tensor:
            return self._load(self.palette[int(rng.integers(len(self.palette)))])

        return augment(self.plain(index), self.augmentation, rng, other)

    def view(self, index: int, view: int) -> Tensor:
        """View 0 is the image itself."""
        return self.changed(index, view) if view else self.plain(index)

    def generator(self, index: int, *draw: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, index, len(draw), *draw])

    def _load(self, example: Example) -> Tensor:
        return torch.from_numpy(load_image(example, self.size))


def prefetch[Key](
    make: Callable[[Key], Batch], keys: Sequence[Key], hardware: Hardware
) -> Iterator[Batch]:
    """`make(key)` for each key, on the device. Beside a GPU, spare cores work ahead."""
    on_gpu = hardware.device.type == "cuda"
    workers = min(torch.get_num_threads() - 1, len(keys) // 2) if on_gpu else 0
    loader: DataLoader[Any] = DataLoader(
        keys,  # type: ignore[arg-type]
        batch_size=None,
        # A caller's autocast is meant for the model, and refuses to stack float16 features.
        collate_fn=torch.autocast("cpu", enabled=False)(make),
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # `make` cannot be pickled.
        pin_memory=on_gpu,
    )
    for batch in loader:
        yield {name: part.to(hardware.device, non_blocking=True) for name, part in batch.items()}
