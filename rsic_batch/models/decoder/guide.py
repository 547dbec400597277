"""Constrained beam search: only phrases that the tagger sees, and every thing that it is sure of.

The phrases' tokens form a trie. A beam is at one of its nodes, and may take a token only towards
a phrase that is still open to it. All of it is tensors, so a GPU never waits for the host.
"""

from collections.abc import Collection, Sequence
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rsic_batch.models.decoder.beam_search import Stepper
from rsic_batch.models.decoder.vocabulary import END, START, UNKNOWN, Vocabulary
from rsic_batch.models.lexicon import PLAIN, Lexicon
from rsic_batch.models.spec import TaggerSpec

_NOWHERE, _ROOT = 0, 1
BONUS = 1.5  # nats for saying what is seen, since the plainest sentence is always the likeliest
OMISSION = 8.0  # nats for each thing that a finished sentence has not named
_WANTED = 1 << 15  # more than there are phrases, so one sum tells plain from wanted ones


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
        self.plain = torch.tensor([phrase in PLAIN for phrase in self.phrases], device=device)


class Guided:
    """A `Stepper` whose log-probabilities are biased. A tile with no constraint is left free."""

    def __init__(
        self, model: Stepper, trie: PhraseTrie, constraints: Sequence[Constraint | None]
    ) -> None:
        self._model, self._trie, device = model, trie, trie.names.device
        given = [each or Constraint((), ()) for each in constraints]
        self._free = torch.tensor([each is None for each in constraints], device=device)
        self._node = torch.full((len(given),), _ROOT, device=device)
        self._open = _marks([each.phrases for each in given], trie.phrases).to(device) | trie.plain
        self._unnamed = _marks([each.tags for each in given], trie.tags).to(device)
        self._after = self._open, self._unnamed

    @property
    def tiles(self) -> Tensor:
        return self._model.tiles

    def step(self, tokens: Tensor) -> Tensor:
        trie, deeper = self._trie, self._trie.children[self._node, tokens]
        stays = deeper != _NOWHERE
        self._node = deeper.where(stays, trie.children[_ROOT, tokens])
        self._open = self._open.where(stays[:, None], self._after[0])
        self._unnamed = self._unnamed.where(stays[:, None], self._after[1])
        return self._model.step(tokens) + self._bias().masked_fill_(self._free[:, None], 0)

    def keep(self, rows: Tensor) -> None:
        state = self._free, self._node, self._open, self._unnamed
        self._free, self._node, self._open, self._unnamed = (part[rows] for part in state)
        self._after = self._after[0][rows], self._after[1][rows]
        self._model.keep(rows)

    def _bias(self) -> Tensor:
        """[N, V]. A bonus is paid on the way into a phrase, and taken back if it is left undone."""
        trie, node = self._trie, self._node
        entry = trie.entry_at[node, None]
        # What would be left, were the phrase to end here.
        unnamed = self._unnamed & (trie.names[entry[:, 0]] == 0)
        pointless = trie.names.any(1) & (unnamed.float() @ trie.names.T == 0)
        self._after = (self._open.scatter(1, entry, False) & ~pointless) | trie.plain, unnamed

        weights = torch.where(trie.plain, 1, _WANTED).int()
        now, then = (
            pad((each * weights).cumsum(1), (1, 0)) for each in (self._open, self._after[0])
        )
        earned = _value((self._open * weights).gather(1, entry))
        deeper = trie.children[node]
        onward = earned + self._best_below(then, trie.children[_ROOT].expand_as(deeper))
        onward[:, END] = earned[:, 0] - OMISSION * unnamed.sum(1)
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
