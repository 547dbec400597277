"""What a model is made of. These are stored with it, and name no training setting."""

from dataclasses import dataclass
from typing import ClassVar, Literal

GridNeck = Literal["grid", "pyramid", "butd", "wmsc", "amsc"]
PromptKind = Literal["consensus", "nearest", "tags"]


class _Checked:
    # Read by pydantic wherever a recipe or a model file is parsed.
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "dropout":
                if not 0 <= value < 1:
                    raise ValueError("dropout must be at least 0 and under 1")
            elif isinstance(value, int) and value < 1:
                raise ValueError(f"{name} must be 1 or more")
            elif value == ():
                raise ValueError(f"{name} must not be empty")


@dataclass(frozen=True)
class EncoderSpec(_Checked):
    backbone: str = "efficientnet_b0.ra_in1k"
    """Any timm CNN or plain ViT."""
    tile_size: int = 224
    embedding_size: int | None = 256
    """Principal components kept for retrieval; null keeps the pooled features as they are."""


@dataclass(frozen=True)
class Tag:
    name: str
    words: str
    """A regular expression for the words that name it."""
    also_true_of: tuple[str, ...] = ()
    """Other tags whose presence makes those words true."""


@dataclass(frozen=True)
class TaggerSpec:
    """What the tagger predicts, in the order of its outputs."""

    tags: tuple[Tag, ...]
    classes: tuple[str, ...]
    phrases: tuple[str, ...]
    """The ways to name a tag, and the describing words, that are common enough to check."""


@dataclass(frozen=True)
class CaptionerSpec(_Checked):
    neck: GridNeck | Literal["recurrent_pooling"] = "pyramid"
    members: tuple[GridNeck, ...] = ("grid", "butd", "wmsc", "amsc")
    """The necks that `recurrent_pooling` pools."""
    region_size: int | None = 256
    """Width of a region; null keeps the backbone's for `grid` and `pyramid`, else means 512."""
    attention: Literal["soft", "dual"] = "dual"
    attention_size: int = 64
    hidden_size: int = 320
    word_size: int = 192
    language_model: str = "google-t5/t5-small"
    """A Hugging Face name or folder. With fusion `none`, only its tokeniser is used."""
    fusion: Literal["none", "simple", "cold"] = "cold"
    dropout: float = 0.4
    max_tokens: int = 30
    """Longest caption, in sub-word pieces, the end mark included."""
    prompt: PromptKind = "consensus"
    """The one retrieved caption that the others agree with most, or all of the nearest image's.

    With a tagger, `tags` is a tile's planned tags alone, which many more tiles share.
    """
    max_prompt_tokens: int = 32

    @property
    def maps(self) -> tuple[str, ...]:
        """Which of the encoder's maps the neck reads."""
        necks = self.members if self.neck == "recurrent_pooling" else (self.neck,)
        return ("coarse",) if set(necks) <= {"grid", "pyramid"} else ("fine", "coarse")
