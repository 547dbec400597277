"""Where a run keeps checkpoints and caches, so that any worker can resume from them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from rsic_batch.storage import Location, locate
from rsic_batch.training import distributed


class Workspace:
    """A shared folder or bucket prefix. A bucket's files are mirrored on each node's disk."""

    def __init__(self, shared: Location) -> None:
        self.shared = shared
        mirror = user_cache_path("rsic-batch") / "training" / shared.name
        self.local = Path(shared.path) if shared.is_local else mirror
        self.local.mkdir(parents=True, exist_ok=True)

    def names(self) -> set[str]:
        return distributed.on_main(lambda: {entry.base_name for entry in self.shared.entries()})

    def put(self, name: str, content: bytes | Path) -> None:
        (self.shared / name).publish(content)

    def get(self, name: str) -> Path:
        """A local path to a file that never changes once it is put."""
        if not (self.local / name).exists():
            locate(self.local / name).publish((self.shared / name).read())
        return self.local / name

    def once(self, name: str, make: Callable[[], bytes]) -> Path:
        """All workers call `make`, unless an earlier run did; the main worker's result is kept."""
        if name not in self.names():
            content = make()
            distributed.on_main(lambda: self.put(name, content))
        return self.get(name)


class Cache:
    """Tensors with one row for each item: computed once, in chunks, and read from disk."""

    CHUNK = 128

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        items: int,
        compute: Callable[[Sequence[range]], Iterable[dict[str, Tensor]]],
    ) -> None:
        """`compute` yields the tensors of each range it is given. Workers share the chunks out."""
        self._items = items
        starts = range(0, items, self.CHUNK)
        chunks = {f"{name}-{i}.safetensors": range(i, min(i + self.CHUNK, items)) for i in starts}
        present = workspace.names()
        missing = [file for file in chunks if file not in present]
        if missing:
            distributed.log(f"{name}: caching {sum(len(chunks[file]) for file in missing):,} rows")
        mine = missing[distributed.rank() :: distributed.world_size()]
        for file, tensors in zip(mine, compute([chunks[file] for file in mine]), strict=True):
            workspace.put(file, save({key: t.contiguous().cpu() for key, t in tensors.items()}))
        distributed.barrier()
        self._files: list[Any] = [safe_open(workspace.get(file), "pt") for file in chunks]

    def __len__(self) -> int:
        return self._items

    def row(self, key: str, item: int) -> Tensor:
        return self._files[item // self.CHUNK].get_slice(key)[item % self.CHUNK]

    def column(self, key: str, shrink: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
        """All rows, in memory. `shrink` is applied a chunk at a time."""
        return torch.cat([shrink(file.get_tensor(key)) for file in self._files])
