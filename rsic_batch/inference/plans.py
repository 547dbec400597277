"""What a tile's caption should name and may say, given the tagger's probabilities."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from rsic_batch.inference.info import Selection
from rsic_batch.inference.stage import Floats
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.spec import PromptKind, TaggerSpec
from rsic_batch.models.tagger import TagOutputs

_MOST_TAGS = 5
_LEAST_PRESENCE = 0.2
_LEAST_IF_IMPLIED = 0.7  # or "buildings" would be said of all houses, since that is never false
_SPECIFIC = 0.6  # nats that the main thing's own name is worth, over one that is merely true of it
_LEAST_SHARE = 0.4  # of the probability of a tag's likeliest wording
# In nats, and small, so that they only decide between like contents.
_NAMING, _MAIN_FIRST, _DESCRIBING = 0.05, 0.03, 0.005
_TINY = 1e-6


@dataclass(frozen=True)
class Plan:
    """For one tile. Each mapping is by tag, and has the tags that may be named."""

    tags: tuple[str, ...]  # to name, the main thing first
    phrases: Collection[str]  # that may be said, besides plain words
    worths: Mapping[str, float]  # log P(naming it is true), plus `detail` times P(it is there)
    truths: Mapping[str, float]  # log P(naming it is true)
    leads: Mapping[str, float]  # log P(it is what the tile mainly shows)
    fallback: str  # the main thing's likeliest name
    lexicon: Lexicon

    @classmethod
    def of_caption(cls, caption: str, lexicon: Lexicon) -> "Plan | None":
        """The plan that would lead to this caption, for training. None if it names nothing."""
        things = [phrase for phrase in lexicon.split(caption) if lexicon.named(phrase)]
        tags = tuple(dict.fromkeys(tag for each in things for tag in sorted(lexicon.named(each))))
        if not tags:
            return None
        worths, sure = dict.fromkeys(tags, 1.0), dict.fromkeys(tags, 0.0)
        return cls(tags, set(things), worths, sure, sure, things[0], lexicon)

    def checked(self, caption: str) -> str:
        """The caption less all that the tagger does not see. It may be empty."""
        return self.lexicon.shortened(caption, self.phrases)

    def merit(self, caption: str) -> float:
        """Log P(it names the main thing) plus the worth of the planned tags that it names.

        It is -inf for a caption that names nothing, or something that is not seen.
        """
        said = self.lexicon.named(caption)
        if not said or not said <= self.worths.keys():
            return -inf
        first, describing = self.lexicon.outline(caption)
        merit = max(self.leads[tag] for tag in said)
        merit += sum(max(self.worths[tag], _NAMING) for tag in self.tags if tag in said)
        return merit + _MAIN_FIRST * (self.tags[0] in first) + _DESCRIBING * describing

    def most_merit(self, caption: str) -> float:
        """No less than the merit of the caption once it is checked, and far quicker to find."""
        said = self.lexicon.named(caption)
        merit = max((self.leads[tag] for tag in said if tag in self.leads), default=-inf)
        merit += sum(max(self.worths[tag], _NAMING) for tag in self.tags if tag in said)
        describing = sum(map(self.phrases.__contains__, self.lexicon.describing(caption)))
        return merit + _MAIN_FIRST + _DESCRIBING * describing

    def best_of(self, captions: Sequence[str]) -> tuple[int, str] | None:
        """The place and checked text of the first with most merit, unless the fallback wins."""
        # The fallback is a bare name, so any caption that says as much is better.
        best, found = (self.merit(self.fallback), -len(captions)), None
        hopes = sorted(
            ((self.most_merit(text), -i) for i, text in enumerate(captions)), reverse=True
        )
        for hope, order in hopes:
            if (hope, order) < best:
                break
            checked = self.checked(captions[-order])
            if (own := (self.merit(checked), order)) > best:
                best, found = own, (-order, checked)
        return found

    def is_met_by(self, caption: str) -> bool:
        first, _ = self.lexicon.outline(caption)
        return self.tags[0] in first and self.lexicon.named(caption).issuperset(self.tags)

    def chances(self, caption: str) -> tuple[float, float]:
        """Log P(it names the main thing), and log P(all that it names is true)."""
        said = sorted(self.lexicon.named(caption))
        return max(self.leads[tag] for tag in said), sum(self.truths[tag] for tag in said)

    def prompt(self, example: str, kind: PromptKind) -> str:
        """For the language model. With no describing word, so that many tiles share it."""
        if kind == "tags":
            return ", ".join([self.tags[0], *sorted(self.tags[1:])])
        return f"{', '.join(self.tags)}: {self.lexicon.plain(example)}"


class Planner:
    def __init__(self, spec: TaggerSpec, selection: Selection) -> None:
        self.lexicon, self._selection = Lexicon(spec.tags), selection
        self._phrases, tags = np.array(spec.phrases, object), self.lexicon.tags
        # [phrases, tags]: it names the tag. [tags, tags]: the first makes naming the second true.
        self._names = np.array([[t in self.lexicon.named(p) for t in tags] for p in spec.phrases])
        self._implies = np.array([[a in self.lexicon.true_of[b] for b in tags] for a in tags])
        # A tag's own wordings name it, and nothing that it does not imply.
        self._wordings = (self._names & ~(self._names @ ~self._implies.T)).T

    def __call__(self, chances: TagOutputs[Floats]) -> list[Plan]:
        present, tags, every = chances.present, self.lexicon.tags, np.arange(len(chances.present))
        truths, leads = (np.log(each + _TINY) for each in (chances.true, chances.leads))
        wordings = np.stack([(chances.phrases * own).max(1) for own in self._wordings], 1)
        worths = np.where(self._wordings.any(1), truths + self._selection.detail * present, -inf)
        main = (leads + np.minimum(worths, 0) + _SPECIFIC * present).argmax(1)

        ranks = np.where((worths > 0) & (present >= _LEAST_PRESENCE), present, 0)
        ranks[every, main] = inf
        implied = (ranks > 0) @ (self._implies & ~np.eye(len(tags), dtype=bool))
        ranks[implied & (present < _LEAST_IF_IMPLIED)] = 0
        main = ranks.argmax(1)
        ranks[every, main] = inf
        order = np.argsort(-ranks, 1, kind="stable")[:, :_MOST_TAGS]
        planned = np.zeros_like(present, bool)
        np.put_along_axis(planned, order, np.take_along_axis(ranks, order, 1) > 0, 1)
        sayable = planned @ self._implies

        # A church is said only where it is a likely word for the building that is seen.
        likely = chances.phrases >= self._selection.word_threshold
        allowed = likely & ~self._names.any(1)
        for tag, names in enumerate(self._names.T):
            rivals = chances.phrases[:, names] >= _LEAST_SHARE * wordings[:, tag, None]
            allowed[:, names] |= planned[:, tag, None] & (rivals | likely[:, names])
        allowed &= ~(~sayable @ self._names.T)
        fallbacks = self._phrases[np.where(self._wordings[main], chances.phrases, -1).argmax(1)]

        def plan(tile: int) -> Plan:
            kept = np.flatnonzero(sayable[tile]).tolist()
            worth, truth, lead = (
                {tags[tag]: float(values[tile, tag]) for tag in kept}
                for values in (worths, truths, leads)
            )
            named = tuple(tags[tag] for tag in order[tile] if planned[tile, tag])
            phrases = set(self._phrases[allowed[tile]])
            return Plan(named, phrases, worth, truth, lead, fallbacks[tile], self.lexicon)

        return list(map(plan, range(len(present))))
