"""Training settings, and how they are read from YAML."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError

from rsic_batch.choices import Augmentation, OutlierKind
from rsic_batch.errors import InputError
from rsic_batch.inference.info import COARSE_WIDTH_M, Selection, StrictModel
from rsic_batch.models.spec import CaptionerSpec, EncoderSpec
from rsic_batch.storage import locate

NAMED = Path(__file__).parent.parent / "recipes"


class Schedule(StrictModel):
    epochs: int = Field(ge=0)
    batch_size: int = Field(ge=1)
    """Over all workers together."""
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    decay: Literal["cosine", "plateau"] = "cosine"
    """`cosine` warms up and keeps the last epoch; `plateau` keeps the best on validation."""
    decay_after: int | None = Field(default=None, ge=1)
    """With `plateau`: epochs without gain before the rate is multiplied by 0.8."""
    stop_after: int | None = Field(default=None, ge=1)
    """With `plateau`: epochs without gain before training stops."""


class Losses(StrictModel):
    """Weights of the encoder's losses."""

    supcon: float = Field(default=0.5, ge=0)
    classes: float = Field(default=1.0, ge=0)
    words: float = Field(default=2.0, ge=0)
    """Predicting the words and word pairs of the image's captions."""
    tags: float = Field(default=1.0, gt=0)
    """The tagger's, where the datasets have tags."""
    teacher: float = Field(default=4.0, gt=0)
    """The cosine distance from the teacher's embedding, where there is a teacher."""
    tutor: float = Field(default=2.0, gt=0)
    """Those two again, against the tutor's outputs, where there is a tutor."""


class EncoderRecipe(StrictModel):
    model: EncoderSpec = EncoderSpec()
    pretrained: bool = True
    schedule: Schedule = Schedule(epochs=8, batch_size=32, learning_rate=1e-3)
    """With 0 epochs the encoder stays as it is."""
    losses: Losses = Losses()
    augment: Augmentation = "turns"
    views: int = Field(default=1, ge=1)
    """Augmented copies of each image in a batch."""
    early_size: int | None = Field(default=None, ge=32)
    """Smaller, faster images until the last 15% of the epochs."""
    frozen_share: float = Field(default=0.3, ge=0, lt=1)
    """The share of the backbone's layers, from its input, that is not trained."""
    outliers: float = Field(default=0.02, ge=0, lt=1)
    """The share of images replaced by drawn `outlier_kinds`, to learn what is not ground."""
    outlier_kinds: tuple[OutlierKind, ...] = Field(default=("cloud", "noise"), min_length=1)
    """Where the datasets have a tag `cloud`, drawn cloud is an example of it and no outlier."""
    seasons: float = Field(default=0, ge=0, lt=1)
    """The share of images whose vegetation is recoloured, as in another season."""
    drop_path: float = Field(default=0, ge=0, lt=1)
    """The rate of stochastic depth."""
    teacher: str | None = None
    """A SigLIP model, by hub name or folder, whose image embedding is distilled."""
    tutor: Schedule | None = None
    """First fine-tune the teacher on the tags. It then labels every view that the encoder sees."""


class CaptionerRecipe(StrictModel):
    model: CaptionerSpec = CaptionerSpec()
    schedule: Schedule = Schedule(epochs=12, batch_size=16, learning_rate=2e-3)
    captions_together: int = Field(default=5, ge=1)
    """Captions of one image that form one item of a batch."""
    focus: float = Field(default=20, ge=0)
    """How much more an image's most typical captions count than its odd ones. At 0, all alike."""
    augment: Augmentation = "turns"
    views: int = Field(default=2, ge=1)
    """Cached copies of each image: itself, and then augmented ones."""
    encoder_learning_rate: float = Field(default=0, ge=0)
    """Above 0, the encoder trains along with the captioner, and the gallery is built again."""

    @property
    def cached_maps(self) -> tuple[str, ...]:
        return () if self.encoder_learning_rate else self.model.maps


class TextRecipe(StrictModel):
    """The map from text into the tiles' space, by which `rsic search` looks at the pixels."""

    teacher: str = "google/siglip-base-patch16-224"
    """A SigLIP model, by hub name or folder."""
    images: int = Field(default=1536, ge=2)
    """At most so many training images are shown to it, to relate its space to the encoder's."""
    texts: int = Field(default=4096, ge=2, le=16384)
    """Words and phrases that it is shown. Each adds 1.3 kB to the model, and to each layer."""


class Recipe(StrictModel):
    name: str = "default"
    seed: int = Field(default=0, ge=0)
    gsd_m: float = Field(default=0.5, gt=0)
    max_gsd_m: float = Field(default=15, gt=0)
    coarse_width_m: float = Field(default=COARSE_WIDTH_M, gt=0)
    """An image this wide on the ground is coarse, and only compared with other coarse ones."""
    held_out: float | None = Field(default=None, gt=0, lt=1)
    """Validate on this seeded share of the train split, and leave the datasets' `val` unused."""
    class_names: dict[str, str] = Field(default_factory=dict)
    """New names for the datasets' classes; classes given the same name merge."""
    untagged: Literal["examples", "pictures"] = "examples"
    """As `pictures`, images with no tags are only distilled on, and stay out of the gallery."""
    writer: Schedule | None = None
    """Train a first decoder to write the gallery's text, so that the model holds no dataset's."""
    unfamiliar_share: float = Field(default=0.01, ge=0, lt=1)
    """The share of held-out images, plain and augmented, that may come out unfamiliar."""
    card: str = ""
    """Markdown for the model card."""
    encoder: EncoderRecipe = EncoderRecipe()
    captioner: CaptionerRecipe = CaptionerRecipe()
    text: TextRecipe | None = None
    selection: Selection = Selection()
    """Without tags, `sharpness`, `caution`, `decoder_share` and `fluency` are then tuned."""


def load_recipe(recipe: str | Path | Mapping[str, Any], base: Mapping[str, Any] = {}) -> Recipe:
    """A named recipe, a YAML file or a mapping. What it leaves out comes from `base`."""
    label = "The recipe" if isinstance(recipe, Mapping) else str(recipe)
    values = _merged(_merged(Recipe().model_dump(), base), _values(recipe, seen=()))
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{label}: {_explain(error.errors()[0])}") from error


def _values(recipe: str | Path | Mapping[str, Any], seen: tuple[str, ...]) -> dict[str, Any]:
    values = dict(recipe) if isinstance(recipe, Mapping) else _read(str(recipe))
    if (parent := values.pop("extends", None)) is None:
        return values
    if parent in seen:
        raise InputError(f"The recipe {parent} extends itself. Remove its `extends`.")
    return _merged(_values(str(parent), (*seen, parent)), values)


def _read(recipe: str) -> dict[str, Any]:
    names = {file.stem: file for file in sorted(NAMED.glob("*.yaml"))}
    file = locate(names.get(recipe.lower(), recipe))
    if not file.is_file():
        raise InputError(f"{recipe} is no recipe. Give a YAML file, or one of: {', '.join(names)}.")
    try:
        values = yaml.safe_load(file.read())
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold `key: value` lines, such as `extends: default`.")
    # The file that a recipe extends is looked for beside it first.
    if (parent := str(values.get("extends"))) not in names and (file.parent / parent).is_file():
        values["extends"] = str(file.parent / parent)
    return {"name": Path(file.name).stem, **values}


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if both_nested else value
    return merged


def _explain(problem: Any) -> str:
    *parents, key = (str(step) for step in problem["loc"])
    path = ".".join([*parents, key])
    if problem["type"] not in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{path}: {problem['msg']}."
    (nearest,) = get_close_matches(path.lower(), _paths(Recipe().model_dump()), n=1, cutoff=0)
    return f"there is no setting `{path}`. The nearest is `{nearest}`."


def _paths(values: Mapping[str, Any]) -> list[str]:
    nested = {key: value for key, value in values.items() if isinstance(value, Mapping)}
    return [*values, *(f"{key}.{path}" for key, value in nested.items() for path in _paths(value))]
