"""Constrained beam search: only phrases that the tagger sees, and every thing that it is sure of.

The phrases' tokens form a trie. A beam is at one of its nodes, and may take a token only towards
a phrase that is still open to it and may follow its last one. All of it is tensors, so a GPU
never waits for the host.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum
from functools import partial
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rsic_batch.models.decoder.beam_search import Stepper
from rsic_batch.models.decoder.vocabulary import END, START, UNKNOWN, Vocabulary
from rsic_batch.models.lexicon import ARTICLES, JOINING, PLAIN, Lexicon
from rsic_batch.models.spec import TaggerSpec

_NOWHERE, _ROOT = 0, 1
BONUS = 1.5  # nats for saying what is seen, since the plainest sentence is always the likeliest
OMISSION = 12.0  # nats for each thing that a finished sentence has not named
_UNCOUNTED = {"grass", "water", "sand", "snow", "scrub", "ground", "earth", "land", "rubble"}
_WANTED = 1 << 15  # more than there are phrases, so one sum tells plain from wanted ones


class _After(IntEnum):
    """Where a sentence stands. Made to say more, a small decoder may lose its grammar."""

    START, THING, COMMA, JOINING, A, THE, DESCRIBING, DESCRIBING_ONE = range(8)


def _follows(state: _After, phrase: str, is_thing: bool) -> _After | None:
    """The state after `phrase`, or None where it cannot stand."""
    singular = state in (_After.A, _After.DESCRIBING_ONE)
    if is_thing:
        plural = phrase.endswith("s") and not phrase.endswith(("ss", "crossroads"))
        plural |= phrase.split()[-1] in _UNCOUNTED
        return None if state == _After.THING or (plural and singular) else _After.THING
    if phrase in ARTICLES or phrase == "a few":
        begins = state in (_After.START, _After.COMMA, _After.JOINING)
        return (_After.A if phrase in ("a", "an") else _After.THE) if begins else None
    if phrase == ",":
        return _After.COMMA if state == _After.THING else None
    if phrase in JOINING:
        dangles = state in (_After.START, _After.JOINING, _After.A, _After.THE)
        return None if dangles else _After.JOINING
    return _After.DESCRIBING_ONE if singular else _After.DESCRIBING


class Constraint(NamedTuple):
    """For one tile."""

    tags: Collection[str]  # to name, once each
    phrases: Collection[str]  # that may be said, once each, besides plain words


class PhraseTrie:
    """Its entries are sorted by their tokens, so those below a node are a range."""

    def __init__(self, spec: TaggerSpec, vocabulary: Vocabulary, device: torch.device) -> None:
        lexicon = Lexicon(spec.tags)
        spelt = {
            (tokens, phrase)
            for phrase in (*PLAIN, *spec.phrases)
            for tokens in vocabulary.spellings(phrase)
            if tokens and UNKNOWN not in tokens
        }
        entries = sorted(spelt)
        nodes: dict[tuple[int, ...], int] = {(): _ROOT}
        ranges, ends = [[0, 0], [0, 0]], {}
        for entry, (tokens, _) in enumerate(entries):
            for length in range(1, len(tokens) + 1):
                if (node := nodes.setdefault(tokens[:length], len(ranges))) == len(ranges):
                    ranges.append([entry, entry])
                ranges[node][1] = entry + 1
            ends[nodes[tokens]] = entry
        children = torch.full((len(ranges), len(vocabulary)), _NOWHERE)
        for tokens, node in nodes.items():
            children[nodes[tokens[:-1]], tokens[-1] if tokens else START] = node
        # A last entry stands for no phrase, and is never open.
        self.phrases, self.tags = [phrase for _, phrase in entries] + [""], lexicon.tags
        self.children = children.to(device)
        self.first, self.last = torch.tensor(ranges, device=device).T.contiguous()
        self.entry_at = torch.tensor(
            [ends.get(n, len(entries)) for n in range(len(ranges))], device=device
        )
        names = [[tag in lexicon.named(phrase) for tag in self.tags] for phrase in self.phrases]
        self.names = torch.tensor(names, dtype=torch.float32, device=device)
        things = self.names.any(1).tolist()
        after = [list(map(partial(_follows, state), self.phrases, things)) for state in _After]
        self.fits = torch.tensor(
            [[each is not None for each in row] for row in after], device=device
        )
        self.leads_to = torch.tensor([[each or 0 for each in row] for row in after], device=device)
        self.plain = torch.tensor([phrase in PLAIN for phrase in self.phrases], device=device)


class _Said(NamedTuple):
    """Each beam's sentence, up to the end of a phrase."""

    unsaid: Tensor  # [N, entries] the phrases that it may still use
    unnamed: Tensor  # [N, tags] the things that it has yet to name
    state: Tensor  # [N, 1] an `_After`

    def of(self, rows: Tensor) -> "_Said":
        return _Said(*(part[rows] for part in self))


class Guided:
    """A `Stepper` whose log-probabilities are biased. A tile with no constraint is left free."""

    def __init__(
        self, model: Stepper, trie: PhraseTrie, constraints: Sequence[Constraint | None]
    ) -> None:
        self._model, self._trie, device = model, trie, trie.names.device
        given = [each or Constraint((), ()) for each in constraints]
        self._free = torch.tensor([each is None for each in constraints], device=device)
        self._node = torch.full((len(given),), _ROOT, device=device)
        # Without the phrase that the beam is in, and with it.
        self._before = self._after = _Said(
            _marks([each.phrases for each in given], trie.phrases).to(device) | trie.plain,
            _marks([each.tags for each in given], trie.tags).to(device),
            torch.full((len(given), 1), _After.START, device=device),
        )

    @property
    def tiles(self) -> Tensor:
        return self._model.tiles

    def step(self, tokens: Tensor) -> Tensor:
        trie, deeper = self._trie, self._trie.children[self._node, tokens]
        stays = deeper != _NOWHERE
        self._node = deeper.where(stays, trie.children[_ROOT, tokens])
        pairs = zip(self._before, self._after, strict=True)
        self._before = _Said(*(before.where(stays[:, None], after) for before, after in pairs))
        self._after = self._with_phrase(self._before, trie.entry_at[self._node, None])
        return self._model.step(tokens) + self._bias().masked_fill_(self._free[:, None], 0)

    def keep(self, rows: Tensor) -> None:
        self._free, self._node = self._free[rows], self._node[rows]
        self._before, self._after = self._before.of(rows), self._after.of(rows)
        self._model.keep(rows)

    def _with_phrase(self, said: _Said, entry: Tensor) -> _Said:
        trie = self._trie
        unnamed = said.unnamed & (trie.names[entry[:, 0]] == 0)
        pointless = trie.names.any(1) & (unnamed.float() @ trie.names.T == 0)
        unsaid = (said.unsaid.scatter(1, entry, False) & ~pointless) | trie.plain
        return _Said(unsaid, unnamed, trie.leads_to[said.state, entry])

    def _bias(self) -> Tensor:
        """[N, V]. A bonus is paid on the way into a phrase, and taken back if it is left undone."""
        trie, node, after = self._trie, self._node, self._after
        weights = torch.where(trie.plain, 1, _WANTED).int()
        now, then = ((s.unsaid & trie.fits[s.state[:, 0]]) * weights for s in (self._before, after))
        earned = _value(now.gather(1, trie.entry_at[node, None]))
        now, then = pad(now.cumsum(1), (1, 0)), pad(then.cumsum(1), (1, 0))
        deeper = trie.children[node]
        onward = earned + self._best_below(then, trie.children[_ROOT].expand_as(deeper))
        ending = earned - OMISSION * after.unnamed.sum(1, keepdim=True)
        onward[:, END] = ending.where(after.state == _After.THING, -inf)[:, 0]
        paid = self._best_below(now, node[:, None]).clamp(min=0)
        return self._best_below(now, deeper).where(deeper != _NOWHERE, onward) - paid

    def _best_below(self, sums: Tensor, nodes: Tensor) -> Tensor:
        return _value(
            sums.gather(1, self._trie.last[nodes]) - sums.gather(1, self._trie.first[nodes])
        )


def _value(weights: Tensor) -> Tensor:
    return torch.where(weights > 0, BONUS * (weights >= _WANTED), -inf)


def _marks(chosen: Sequence[Collection[str]], names: Sequence[str]) -> Tensor:
    """[len(chosen), len(names)]. A name may stand more than once."""
    distinct = {name: place for place, name in enumerate(dict.fromkeys(names))}
    pairs = [(row, distinct[n]) for row, each in enumerate(chosen) for n in each if n in distinct]
    marks = torch.zeros(len(chosen), len(distinct), dtype=torch.bool)
    marks[*torch.tensor(pairs, dtype=torch.long).view(-1, 2).T] = True
    return marks[:, [distinct[name] for name in names]]
