from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rsic_batch.models.decoder.beam_search import beam_search
from rsic_batch.models.decoder.vocabulary import END, MARKS, START

WORDS, LIMIT, TILES = MARKS + 3, 4, 2


class Toy:
    """Each tile's next word depends on the step and the last word."""

    def __init__(self, seed):
        generator = torch.Generator().manual_seed(seed)
        self.table = (2 * torch.randn(TILES, LIMIT, WORDS, WORDS, generator=generator)).log_softmax(
            3
        )
        self.tiles, self.steps = torch.arange(TILES), 0

    def step(self, tokens):
        self.steps += 1
        return self.table[self.tiles, self.steps - 1, tokens].clone()

    def keep(self, rows):
        self.tiles = self.tiles[rows]

    def every_score(self, tile):
        sentences = [
            (START, *words, END)
            for length in range(1, LIMIT)
            for words in product(range(MARKS, WORDS), repeat=length)
        ]
        table = self.table[tile].tolist()
        scores = (sum(table[i][s[i]][s[i + 1]] for i in range(len(s) - 1)) for s in sentences)
        return sorted(scores, reverse=True)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.floats(0, 6))
def test_a_wide_beam_equals_brute_force(seed, margin):
    found = beam_search(Toy(seed), 64, LIMIT, margin)
    for tile in range(TILES):
        scores = Toy(seed).every_score(tile)
        expected = [score for score in scores if score >= scores[0] - margin]
        kept = found.scores[tile][found.scores[tile].isfinite()]
        assert kept.tolist() == pytest.approx(expected, abs=1e-4)


@settings(max_examples=50)
@given(st.integers(0, 10_000), st.integers(1, 5))
def test_stopping_early_never_changes_the_best_sentence(seed, width):
    early, patient = (beam_search(Toy(seed), width, LIMIT, margin) for margin in (0, 1000))
    assert early.tokens[:, 0].equal(patient.tokens[:, 0])
