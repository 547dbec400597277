"""Stage 2: what the encoder's output says of a tile before any word is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from scipy.special import expit, softmax

from rsic_batch.inference.captions import tag_cells
from rsic_batch.inference.info import ModelInfo
from rsic_batch.inference.plans import Plan, Planner
from rsic_batch.inference.stage import Floats, Stage, timed
from rsic_batch.models.backends.fast_encoder import EncoderOutput
from rsic_batch.models.tagger import IMPOSSIBLE, TagOutputs

_SURELY_CLOUD = 0.9
_CLOUD_ALLOWANCE = 6.0  # in log odds. Drawn cloud reaches 5, and speckle that looks like it 9.


class Classes(NamedTuple):
    names: list[str | None]
    probabilities: Floats

    def columns(self) -> dict[str, Any]:
        return {"scene_class": self.names}


class Tags(NamedTuple):
    """A model with no tagger finds none, and has no plans."""

    found: list[dict[str, float]]  # with their probabilities, likeliest first
    plans: Sequence[Plan | None]
    chances: TagOutputs[Floats] | None = None

    def columns(self) -> dict[str, Any]:
        tags, chances = zip(*map(tag_cells, self.found), strict=True)
        return {"tags": list(tags), "tag_probabilities": list(chances)}


class Outliers(NamedTuple):
    odds: Floats  # log odds that the tile is no picture of ground
    lacks_colour: NDArray[np.bool_]

    def columns(self) -> dict[str, Any]:
        return {"unfamiliar": (self.odds > 0) | self.lacks_colour}


class Predictions(NamedTuple):
    """One entry for each head. A head's `columns` are what it adds to a layer's rows."""

    classes: Classes
    tags: Tags
    outliers: Outliers

    def columns(self) -> dict[str, Any]:
        return {name: values for head in self for name, values in head.columns().items()}


@dataclass(frozen=True)
class Probe:
    """A linear classifier of embeddings."""

    weight: NDArray[np.float32]  # [classes, E]
    bias: NDArray[np.float32]

    def logits(self, embeddings: Floats) -> Floats:
        return np.asarray(np.einsum("ne,ce->nc", embeddings, self.weight) + self.bias)

    def classify(self, embeddings: Floats, classes: Sequence[str]) -> Classes:
        """`classes` names the rows, of which there may be none."""
        if not classes:
            return Classes([None] * len(embeddings), np.ones(len(embeddings), np.float32))
        return _likeliest(self.logits(embeddings), classes)

    @classmethod
    def empty(cls) -> "Probe":
        return cls(np.zeros((0, 0), np.float32), np.zeros(0, np.float32))

    def write(self, file: Path) -> None:
        save_file({"weight": self.weight, "bias": self.bias}, file)

    @classmethod
    def read(cls, file: Path) -> "Probe":
        return cls(**load_file(file))


class Heads(Stage):
    """`probe` tells the model's classes apart, where it has no tagger."""

    def __init__(self, info: ModelInfo, probe: Probe) -> None:
        self._info, self._probe = info, probe
        self._plan = info.tagger and Planner(info.tagger, info.selection)

    @timed
    def __call__(self, encoded: EncoderOutput) -> Predictions:
        outliers = Outliers(encoded.outlier_odds, encoded.grey & self._info.needs_colour)
        if encoded.tag_logits:
            classes, tags = self._tagged(encoded.tag_logits)
            # Thick cloud is as smooth as drawn terrain, but it is a true picture.
            cloud = np.array([each.get("cloud", 0) > _SURELY_CLOUD for each in tags.found])
            odds = outliers.odds - _CLOUD_ALLOWANCE * (cloud & ~outliers.lacks_colour)
            return Predictions(classes, tags, outliers._replace(odds=odds))
        classes, count = (
            self._probe.classify(encoded.embeddings, self._info.classes),
            len(encoded.grey),
        )
        return Predictions(classes, Tags([{}] * count, [None] * count), outliers)

    def _tagged(self, logits: TagOutputs[Floats]) -> tuple[Classes, Tags]:
        info = self._info
        assert info.tagger and self._plan
        fitted = (info.calibration.tagger.get(name, (1, 0)) for name in logits._fields)
        logits = TagOutputs(*(a * each + b for each, (a, b) in zip(logits, fitted, strict=True)))
        biases = np.array(info.calibration.truth_biases or 0, np.float32)
        logits = logits._replace(true=logits.true + biases)
        chances = TagOutputs(*map(expit, logits))
        plans, names = self._plan(chances), info.tagger.classes
        # A class that is also a tag must be one that the caption sets out to name.
        unplanned = np.tile(np.isin(names, self._plan.lexicon.tags), (len(plans), 1))
        for row, plan in zip(unplanned, plans, strict=True):
            row[[names.index(tag) for tag in plan.tags if tag in names]] = False
        classes = _likeliest(logits.classes + IMPOSSIBLE * unplanned, names)
        present, tags = chances.present, self._plan.lexicon.tags
        listed = present >= info.selection.tag_threshold
        listed[np.arange(len(present)), present.argmax(1)] = True
        order = np.argsort(-present, 1, kind="stable")
        found = [
            {tags[tag]: float(present[tile, tag]) for tag in ranks[listed[tile, ranks]]}
            for tile, ranks in enumerate(order)
        ]
        return classes, Tags(found, plans, chances)


def _likeliest(logits: Floats, classes: Sequence[str]) -> Classes:
    return Classes([classes[index] for index in logits.argmax(1)], softmax(logits, 1).max(1))
