"""What the captioner learns from that training never changes: maps, prompts and LM states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.models.captioner import Captioner
from rsic_batch.models.language.model import Prompt
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import ShardedIndex
from rsic_batch.training.images import Batch, Images
from rsic_batch.training.workspace import Cache, Workspace


@dataclass(frozen=True)
class Material:
    """Some images as the captioner meets them. Row `view * images + image` is one view."""

    images: Images
    features: Cache
    retrieved: list[list[str]]  # for each row, its nearest other example's captions

    @property
    def views(self) -> int:
        return len(self.retrieved) // len(self.images.examples)


def nearest_others(
    gallery: Gallery, embeddings: NDArray[np.floating], digests: Sequence[str]
) -> list[int]:
    """The nearest gallery row of each embedding that is not its own image or a copy of it."""
    copies = max(np.unique_counts(gallery.digests).counts)
    found = ShardedIndex.of(gallery.embeddings).search(embeddings, int(copies) + 1).ids.tolist()
    return [
        next((row for row in rows if gallery.digests[row] != digest), rows[0])
        for rows, digest in zip(found, digests, strict=True)
    ]


class LanguageStates:
    """The language model's states for each distinct (prompt, caption), kept on disk."""

    def __init__(
        self, workspace: Workspace, name: str, captioner: Captioner, pairs: set[tuple[Prompt, str]]
    ) -> None:
        # Sorted, so that a prompt's captions fall in one chunk and it is encoded once.
        ordered = sorted(pairs, key=lambda pair: (len(pair[0]), pair))
        self._rows = {pair: row for row, pair in enumerate(ordered)}

        @torch.no_grad()
        def compute(chunks: Sequence[range]) -> Iterator[Batch]:
            for chunk in chunks:
                yield {"states": language_states(captioner, [ordered[row] for row in chunk]).half()}

        self._cache = Cache(workspace, name, len(ordered), compute)

    def of(self, prompt: Prompt, caption: str) -> Tensor:
        """[at least the caption's tokens, D]"""
        return self._cache.row("states", self._rows[prompt, caption])


def language_states(captioner: Captioner, pairs: Sequence[tuple[Prompt, str]]) -> Tensor:
    assert captioner.language
    prompts, captions = zip(*pairs, strict=True)
    tokens = captioner.vocabulary.encode(captions, captioner.spec.max_tokens)
    return captioner.language.states(prompts, tokens[:, :-1].to(captioner.hardware.device))
