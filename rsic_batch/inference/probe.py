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
        self, embeddings: NDArray[np.floating], priors: NDArray[np.floating] | float = 0.0
    ) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Each embedding's likeliest class, given `priors` [N, classes] as log odds.

        Its probability leaves them out, so a class that won by its prior is not taken as sure.
        """
        logits = np.einsum("ne,ce->nc", embeddings.astype(np.float32), self.weight) + self.bias
        likeliest = (logits + priors).argmax(1)
        return likeliest, 1 / np.exp(
            logits - np.take_along_axis(logits, likeliest[:, None], 1)
        ).sum(1)

    def write(self, file: Path) -> None:
        save_file({"weight": self.weight, "bias": self.bias}, file)

    @classmethod
    def read(cls, file: Path) -> "Probe":
        return cls(**load_file(file))
