"""The one beam search: all tiles of a batch together, stepping only beams that can still win."""

from math import inf
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from rsic_batch.models.decoder.vocabulary import END, START, UNKNOWN


class Stepper(Protocol):
    """A model part-way through some sentences, one a row. It starts with one row for each tile."""

    @property
    def tiles(self) -> Tensor:
        """The tile of each row."""

    def step(self, tokens: Tensor) -> Tensor:
        """Read one token a row [N]; give log-probabilities of the next [N, V]."""

    def keep(self, rows: Tensor) -> None:
        """Continue with these rows, in this order; a row may be named many times."""


class Hypotheses(NamedTuple):
    """Best first. Places that no sentence filled score minus infinity."""

    tokens: Tensor  # [B, K, T + 1]
    scores: Tensor  # [B, K] summed log-probabilities


def beam_search(
    model: Stepper, width: int, max_tokens: int, margin: float = 0.0, lag: float = inf
) -> Hypotheses:
    """Up to `width` sentences a tile, none more than `margin` below its best in log-probability.

    Scores only fall as a beam grows, so dropping those already below that floor loses nothing.
    A finite `lag` also drops beams that far behind their tile's leader, which may lose a little.
    """
    tile = model.tiles
    count, device = len(tile), tile.device
    place = torch.zeros_like(tile)
    scores = torch.zeros(count, device=device)
    tokens = torch.full((count, max_tokens + 1), START, device=device)
    done = Hypotheses(tokens[:, None].repeat(1, width, 1), scores.new_full((count, width), -inf))
    for step in range(max_tokens):
        allowed = forbid_tokens(model.step(tokens[:, step]), step, max_tokens)
        gains, words = allowed.topk(min(width, allowed.shape[1]))
        branches = gains.shape[1]
        table = scores.new_full((count, width, branches), -inf)
        table[tile, place] = scores[:, None] + gains
        row_at = tile.new_zeros(count, width)
        row_at[tile, place] = torch.arange(len(tile), device=device)

        best, choice = table.flatten(1).topk(width)
        parent = row_at.gather(1, choice // branches)
        longer = tokens[parent]
        longer[:, :, step + 1] = words[parent, choice % branches]
        ended = longer[:, :, step + 1] == END
        done = _best_of(done, Hypotheses(longer, best.masked_fill(~ended, -inf)))

        floor = torch.maximum(done.scores[:, :1] - margin, done.scores[:, -1:])
        floor = torch.maximum(floor, best[:, :1] - lag)
        tile, place = (~ended & (best > floor)).nonzero(as_tuple=True)
        if not len(tile):
            break
        scores, tokens = best[tile, place], longer[tile, place]
        model.keep(parent[tile, place])
    too_low = done.scores < done.scores[:, :1] - margin
    return Hypotheses(done.tokens, done.scores.masked_fill(too_low, -inf))


def score_sentences(model: Stepper, tiles: Tensor, tokens: Tensor) -> Tensor:
    """Summed log-probability [N] of given sentences [N, T + 1], each about one of `tiles`."""
    scores = torch.zeros(len(tokens), device=tokens.device)
    rows = torch.arange(len(tokens), device=tokens.device)
    model.keep(tiles)
    for step in range(tokens.shape[1] - 1):
        following = tokens[rows, step + 1]
        scores[rows] += model.step(tokens[rows, step]).gather(1, following[:, None])[:, 0]
        (unfinished,) = (following != END).nonzero(as_tuple=True)
        if not len(unfinished):
            break
        rows = rows[unfinished]
        model.keep(unfinished)
    return scores


def forbid_tokens(log_probabilities: Tensor, step: int, max_tokens: int) -> Tensor:
    """In place: a sentence is not empty, holds no marks, and ends by the last step."""
    log_probabilities[..., START] = log_probabilities[..., UNKNOWN] = -inf
    if step == max_tokens - 1:
        log_probabilities[..., UNKNOWN:] = -inf
    elif step == 0:
        log_probabilities[..., END] = -inf
    return log_probabilities


def _best_of(first: Hypotheses, second: Hypotheses) -> Hypotheses:
    scores, order = torch.cat([first.scores, second.scores], 1).topk(first.scores.shape[1])
    tokens = torch.cat([first.tokens, second.tokens], 1)
    return Hypotheses(tokens.take_along_dim(order[:, :, None], 1), scores)
