"""The linear probe that names a tile's land-use class from its embedding."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file


@dataclass(frozen=True)
class Probe:
    weight: NDArray[np.float32]  # [classes, E]
    bias: NDArray[np.float32]

    def classify(
        self, embeddings: NDArray[np.floating]
    ) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The likeliest class of each embedding, and its probability. There must be classes."""
        logits = np.einsum("ne,ce->nc", embeddings.astype(np.float32), self.weight) + self.bias
        return logits.argmax(1), 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)

    def write(self, file: Path) -> None:
        save_file({"weight": self.weight, "bias": self.bias}, file)

    @classmethod
    def read(cls, file: Path) -> "Probe":
        return cls(**load_file(file))
