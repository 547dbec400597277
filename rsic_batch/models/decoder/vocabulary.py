"""The decoder's words: the language model's pieces that occur in the training captions."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

# START also pads, since no caption contains it.
START, END, UNKNOWN = range(3)
MARKS = 3


class Vocabulary:
    """Tokens are the three marks, then `pieces`, which are the tokeniser's own ids.

    `tokenizer` is one of the `tokenizers` library.
    """

    def __init__(self, tokenizer: Any, pieces: Sequence[int]) -> None:
        self.tokenizer = tokenizer
        self.pieces = list(pieces)
        self._tokens = {piece: token for token, piece in enumerate(pieces, MARKS)}

    def __len__(self) -> int:
        return MARKS + len(self.pieces)

    def extended(self, captions: Iterable[str]) -> "Vocabulary":
        """With these captions' new pieces at the end, so that known ones keep their tokens."""
        seen = {piece for pieces in self._split(sorted(set(captions))) for piece in pieces}
        added = self.tokenizer.get_added_tokens_decoder()
        new = seen - set(self.pieces) - {piece for piece, token in added.items() if token.special}
        return Vocabulary(self.tokenizer, self.pieces + sorted(new))

    def encode(self, captions: Sequence[str], max_tokens: int) -> Tensor:
        """Rows [N, at most max_tokens + 1] of START, the caption and END, padded with START."""
        rows = [
            [START, *(self._tokens.get(piece, UNKNOWN) for piece in pieces[: max_tokens - 1]), END]
            for pieces in self._split(captions)
        ]
        return pad_sequence([torch.tensor(row) for row in rows], True, START)

    def prompt(self, text: str, limit: int) -> tuple[int, ...]:
        """At most `limit` pieces, with the marks that the language model expects around them."""
        pieces = self.tokenizer.encode(text, add_special_tokens=False)
        pieces.truncate(limit - self.tokenizer.num_special_tokens_to_add(False))
        return tuple(self.tokenizer.post_process(pieces).ids)

    def spellings(self, phrase: str) -> set[tuple[int, ...]]:
        """A phrase's tokens at the start of a sentence, and after another word."""
        gap = " " * phrase[0].isalnum()
        before, within, alone = self._split(["of", f"of{gap}{phrase}", phrase])
        ways = [within[len(before) :], alone] if gap else [within[len(before) :]]
        return {tuple(self._tokens.get(piece, UNKNOWN) for piece in way) for way in ways}

    def decode(self, tokens: Iterable[int]) -> str:
        pieces = [self.pieces[token - MARKS] for token in tokens if token >= MARKS]
        return str(self.tokenizer.decode(pieces)).strip()

    def sentences(self, tokens: Tensor, scores: Tensor) -> list[dict[str, float]]:
        """Each image's hypotheses ([B, K, T] and [B, K], best first) as text and score."""
        sentences: list[dict[str, float]] = [{} for _ in range(len(tokens))]
        for found, rows, row_scores in zip(
            sentences, tokens.tolist(), scores.tolist(), strict=True
        ):
            for row, score in zip(rows, row_scores, strict=True):
                if score > -inf and (text := self.decode(row)):
                    found.setdefault(text, score)
        return sentences

    def _split(self, captions: Sequence[str]) -> list[list[int]]:
        return [
            each.ids for each in self.tokenizer.encode_batch(captions, add_special_tokens=False)
        ]
