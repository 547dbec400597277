"""Stage 2: what the encoder's output says of a tile before any word is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from rsic_batch.inference.stage import Floats, Stage, timed
from rsic_batch.models.backends.fast_encoder import EncoderOutput


class Classes(NamedTuple):
    names: list[str | None]
    probabilities: Floats

    def columns(self) -> dict[str, Any]:
        return {"scene_class": self.names}


class Outliers(NamedTuple):
    odds: Floats  # log odds that the tile is no picture of ground

    def columns(self) -> dict[str, Any]:
        return {"unfamiliar": self.odds > 0}


class Predictions(NamedTuple):
    """One entry for each head. A head's `columns` are what it adds to a layer's rows."""

    classes: Classes
    outliers: Outliers

    def columns(self) -> dict[str, Any]:
        return {name: values for head in self for name, values in head.columns().items()}


@dataclass(frozen=True)
class Probe:
    """A linear classifier of embeddings."""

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


class Heads(Stage):
    """`probe` tells `classes` apart, of which there may be none."""

    def __init__(self, classes: Sequence[str], probe: Probe) -> None:
        self._classes, self._probe = classes, probe

    @timed
    def __call__(self, encoded: EncoderOutput) -> Predictions:
        return Predictions(self.classify(encoded.embeddings), Outliers(encoded.outlier_odds))

    def classify(self, embeddings: Floats) -> Classes:
        if not self._classes:
            return Classes([None] * len(embeddings), np.ones(len(embeddings), np.float32))
        likeliest, chances = self._probe.classify(embeddings)
        return Classes([self._classes[index] for index in likeliest], chances)
