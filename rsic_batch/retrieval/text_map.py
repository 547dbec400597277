"""From the sentence encoder's space into the tiles', so that text can be compared with pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

_SHARPNESS, _RIDGE = 3.0, 0.02


@dataclass(frozen=True)
class TextMap:
    """A kernel ridge regression. Vectors of texts are the sentence encoder's, of plain phrases."""

    examples: NDArray[np.floating]  # [texts, WIDTH]
    weights: NDArray[np.floating]  # [texts, E]

    @classmethod
    def fit(cls, sentences: NDArray[np.floating], targets: NDArray[np.floating]) -> "TextMap":
        """The map that takes `sentences` [texts, WIDTH] to about `targets` [texts, E]."""
        examples = sentences.astype(np.float16)
        likeness = _kernel(examples, examples) + _RIDGE * np.eye(len(examples))
        return cls(examples, np.linalg.solve(likeness, targets).astype(np.float16, "C"))

    def __call__(self, sentences: NDArray[np.float32]) -> NDArray[np.float32]:
        """Unit vectors [N, E] in the tiles' space, from `sentences` [N, WIDTH]."""
        mapped = self.estimate(sentences)
        return np.asarray(mapped / np.linalg.norm(mapped, axis=1, keepdims=True), np.float32)

    def estimate(self, sentences: NDArray[np.float32]) -> NDArray[np.float32]:
        """The same directions, of length about 1 near the examples and shorter far from them."""
        return np.asarray(_kernel(sentences, self.examples) @ self.weights, np.float32)

    def to_bytes(self) -> bytes:
        return save(vars(self))

    @classmethod
    def from_bytes(cls, stored: bytes) -> "TextMap":
        # Widened once, which would otherwise take most of each call.
        return cls(**{name: each.astype(np.float32) for name, each in load(stored).items()})


def _kernel(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.float32]:
    cosines = first.astype(np.float32) @ np.asarray(second, np.float32).T
    return np.asarray(np.exp(_SHARPNESS * (cosines - 1)), np.float32)
