"""From the sentence encoder's space into the tiles', so that text can be compared with pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save


@dataclass(frozen=True)
class TextMap:
    """A linear map plus one hidden layer, which imitates the teacher's large text encoder."""

    direct: NDArray[np.float16]  # [E, WIDTH]
    inward: NDArray[np.float16]  # [hidden, WIDTH]
    inward_bias: NDArray[np.float16]
    outward: NDArray[np.float16]  # [E, hidden]
    bias: NDArray[np.float16]

    def __call__(self, sentences: NDArray[np.float32]) -> NDArray[np.float32]:
        """Unit vectors [N, E], from the sentence encoder's [N, WIDTH] of plain phrases."""
        hidden = np.maximum(sentences @ self.inward.T + self.inward_bias, 0)
        mapped = sentences @ self.direct.T + hidden @ self.outward.T + self.bias
        return np.asarray(mapped / np.linalg.norm(mapped, axis=1, keepdims=True), np.float32)

    def to_bytes(self) -> bytes:
        return save(vars(self))

    @classmethod
    def from_bytes(cls, stored: bytes) -> "TextMap":
        return cls(**load(stored))
