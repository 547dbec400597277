"""`model.json`: everything about a model except its weights and gallery."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from rsic_batch.models.lexicon import plain_tag
from rsic_batch.models.spec import CaptionerSpec, EncoderSpec, Tag, TaggerSpec

FORMAT_VERSION = 2
COARSE_WIDTH_M = 350.0  # of ground across a tile, from which single houses are hard to see
COARSE_SPAN = 128  # source pixels across a coarse tile, as in the datasets that have them


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Selection(StrictModel):
    """How the `fusion` and `retrieval` decoders choose among candidate captions."""

    beam_width: int = Field(default=5, ge=1)
    margin: float = Field(default=2.0, ge=0)
    """A hypothesis further than this below the best, in log-probability, is no candidate."""
    lag: float = Field(default=1.5, gt=0)
    """In `fusion`, a beam this far behind its tile's leader is dropped."""
    neighbours: int = Field(default=24, ge=1)
    shortlist: int = Field(default=2, ge=1)
    """How many retrieved captions, best by consensus, stand beside the hypotheses."""
    sharpness: float = 12.0
    """Neighbours count with weights softmax(sharpness x similarity)."""
    caution: float = Field(default=0.0, ge=0)
    """Weight of the share of a candidate's phrases that a neighbour's captions hold."""
    decoder_share: float = Field(default=0.1, ge=0, le=1)
    """The decoder's share of the consensus in `fusion`."""
    fluency: float = 0.0
    """Weight of a candidate's own mean probability per word."""
    detail: float = Field(default=0.3, ge=0)
    """With tags: the worth, in nats of truth, of naming a thing that is there."""
    tag_threshold: float = Field(default=0.55, gt=0, lt=1)
    """With tags: the probability from which one stands in a row's `tags`."""
    word_threshold: float = Field(default=0.5, gt=0, le=1)
    """With tags: the probability of its use from which a describing word may be said."""


class Calibration(StrictModel):
    confidence: list[float] = [0.0, 1.0, 0.0, 0.0]
    """Logistic regression: a bias, then weights of support, similarity and class probability."""
    checked_confidence: list[float] = [1.0, 1.0, 1.0, 0.0]
    """The same for a checked caption: log P(main thing), log P(all it names), similarity."""
    tagger: dict[str, tuple[float, float]] = {}
    """A scale and a bias for the logits of each of the tagger's outputs."""
    truth_biases: list[float] = []
    """Added to each tag's logit of being true, since some are harder to tell in new places."""
    least_similarity: float = -1.0
    """A tile whose nearest example is less alike than this is unfamiliar."""


class Lesson(StrictModel):
    """A change that examples taught, and a linear test for the tiles that are clearly like them."""

    action: Literal["add", "remove", "class"]
    """Add the tag, remove the tag, or give the class."""
    name: str
    examples: list[str] = []
    """The digests of the gallery's examples that it was learnt from."""
    weight: list[float] = []
    """Empty if its examples are too few or too unlike for it to spread."""
    bias: float = 0.0
    """With `weight`, the log odds that it applies to a tile, from the tile's embedding."""


class ModelInfo(StrictModel):
    format_version: Literal[2] = 2
    name: str
    gsd_m: float = Field(gt=0)
    """The pixel size to read scenes at, by default."""
    max_gsd_m: float = Field(gt=0)
    encoder: EncoderSpec
    captioner: CaptionerSpec
    tagger: TaggerSpec | None = None
    lessons: list[Lesson] = []
    corrections: int = 0
    """How many of the gallery's examples are tiles that `rsic gallery add` corrected."""
    coarse_width_m: float | None = None
    """The ground across a tile from which it is coarse, if the model has coarse examples."""
    needs_colour: bool = False
    """Whether a grey tile is unfamiliar."""
    classes: list[str]
    """Those that training gave it. Without a tagger, the probe has a row for each."""
    class_names: dict[str, str]
    """The datasets' classes that were renamed or merged."""
    words: list[str]
    """Every word in the training captions and the gallery."""
    pieces: list[int]
    """The decoder's vocabulary, as the language model's token ids."""
    language_signature: str = ""
    """Tells the language model that the decoder was trained with from any other."""
    selection: Selection = Selection()
    calibration: Calibration = Calibration()
    trained_from: str = ""
    """A fingerprint of the recipe and data."""
    checksums: dict[str, str] = {}

    @property
    def tile_size(self) -> int:
        return self.encoder.tile_size

    @property
    def lexicon(self) -> list[Tag]:
        """Every tag that a row may have, with the words that name it."""
        known = {tag.name: tag for tag in self.tagger.tags} if self.tagger else {}
        added = [each.name for each in self.lessons if each.action == "add"]
        return [*known.values(), *(plain_tag(name) for name in added if name not in known)]

    @property
    def tags(self) -> list[str]:
        return [tag.name for tag in self.lexicon]

    @property
    def scene_classes(self) -> list[str]:
        """Every class that a row may have."""
        taught = [each.name for each in self.lessons if each.action == "class"]
        return list(dict.fromkeys(self.classes + taught))

    @property
    def coarse_from_m(self) -> float | None:
        """The pixel size from which a scene's tiles span `COARSE_SPAN` of its pixels."""
        return self.coarse_width_m and self.coarse_width_m / COARSE_SPAN
