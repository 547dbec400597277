"""The names of splits, and a seeded split for datasets that have none."""

import hashlib
import re
from collections.abc import Iterable

from rsic_batch.datasets.example import Split

SPLITS: tuple[Split, ...] = ("train", "val", "test")

_SPELLINGS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "restval"), "train"),  # Karpathy trains on restval.
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILE_OF_A_SPLIT = re.compile(r"(?:captions_)?([a-z]+)(?:\d{4}|-\d+-of-\d+)?\.\w+")


def parse_split(name: str) -> Split | None:
    return _SPELLINGS.get(name.strip().lower())


def split_of_file(name: str) -> Split | None:
    """The split of `train.csv`, `captions_val2017.json` or `test-00000-of-00002.parquet`."""
    found = _FILE_OF_A_SPLIT.fullmatch(name.lower())
    return parse_split(found[1]) if found else None


def seeded_split(keys: Iterable[str]) -> dict[str, Split]:
    """A tenth each for val and test, chosen by the keys' hashes, so their order changes nothing."""
    ranked = sorted(set(keys), key=lambda key: hashlib.sha256(key.encode()).digest())
    held = (len(ranked) + 5) // 10
    return {
        key: "test" if rank < held else "val" if rank >= len(ranked) - held else "train"
        for rank, key in enumerate(ranked)
    }
