"""What the tagger learns from an example, and its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rsic_batch.datasets.example import Example
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.spec import Tag, TaggerSpec
from rsic_batch.models.tagger import Tagger, TagOutputs

UNKNOWN = -1.0  # a target that is left out of the loss
_WEIGHTS = TagOutputs(present=0.3, true=0.2, leads=0.15, classes=0.4, phrases=0.08)
_FEWEST_TO_RULE_OUT = 200  # images at one scale, before what they lack is impossible there
_RAREST = 1 / 400


def class_of(example: Example) -> str:
    """Of an example with tags."""
    return example.scene_class or example.labels.tags[0]


def tagger_spec(tags: Sequence[Tag], examples: Sequence[Example]) -> TaggerSpec | None:
    """None if no example has tags."""
    if not (tagged := [example for example in examples if example.labels.tags]):
        return None
    phrases = Lexicon(tags).common_phrases([example.captions for example in tagged])
    return TaggerSpec(tuple(tags), tuple(sorted(set(map(class_of, tagged)))), phrases)


class TagTargets:
    def __init__(self, tagger: Tagger, coarse_width_m: float) -> None:
        self._tagger, self._coarse_width_m = tagger, coarse_width_m
        self._lexicon = Lexicon(tagger.spec.tags)

    def is_coarse(self, example: Example) -> bool:
        return example.is_coarse(self._coarse_width_m)

    def of(self, example: Example | None, wording: bool = True) -> Tensor:
        """A row like the tagger's logits. Without `wording`, the phrases are unknown."""
        spec, lexicon = self._tagger.spec, self._lexicon
        if example is None or not example.labels.tags:
            return torch.full((self._tagger.output.out_features,), UNKNOWN)
        tags, maybe, *_ = example.labels
        true, leads = lexicon.truths(tags + maybe), lexicon.leads(tags)
        used = {phrase for caption in example.captions for phrase in lexicon.split(caption)}
        parts = TagOutputs[list[float]](
            [1 if tag in tags else UNKNOWN if tag in maybe else 0 for tag in lexicon.tags],
            [tag in true for tag in lexicon.tags],
            [tag in leads for tag in lexicon.tags],
            [name == class_of(example) for name in spec.classes],
            [phrase in used if wording else UNKNOWN for phrase in spec.phrases],
        )
        return torch.tensor([value for part in parts for value in part], dtype=torch.float32)

    @torch.no_grad()
    def start_from(self, examples: Sequence[Example]) -> None:
        """Set the tagger's biases to these examples' rates, and rule out what they never show."""
        tagged = [example for example in examples if example.labels.tags]
        seen = torch.stack([self.of(example) for example in tagged]) > 0
        coarse = torch.tensor([self.is_coarse(example) for example in tagged])
        self._tagger.output.bias.copy_(seen.float().mean(0).logit(1e-4))
        for possible, rows in zip(
            self._tagger.possible, (seen[~coarse], seen[coarse]), strict=True
        ):
            possible.copy_((rows if len(rows) >= _FEWEST_TO_RULE_OUT else seen).any(0))
        if coarse.sum() >= _FEWEST_TO_RULE_OUT:
            self._tagger.possible[1] *= seen[coarse].float().mean(0) >= _RAREST

    def loss(self, logits: Tensor, targets: Tensor, coarse: Tensor) -> Tensor:
        """The mean over a batch of the tagger's logits, and of rows that `of` gave."""
        targets = targets.where(self._tagger.possible[coarse.long()] > 0, UNKNOWN)
        each = binary_cross_entropy_with_logits(logits, targets.clamp(min=0), reduction="none")
        losses = self._tagger.split(each * (targets >= 0))
        classes = -self._tagger.split(logits).classes.log_softmax(1)
        losses = losses._replace(classes=classes * self._tagger.split(targets).classes.clamp(min=0))
        return torch.stack(
            [w * part.sum(1).mean() for w, part in zip(_WEIGHTS, losses, strict=True)]
        ).sum()
