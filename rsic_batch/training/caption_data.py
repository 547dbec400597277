"""What the captioner learns from that training never changes: maps, prompts and LM states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.inference.heads import Classes, Heads
from rsic_batch.inference.info import Selection
from rsic_batch.inference.retrieve import Retriever
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.language_model import Prompt
from rsic_batch.models.spec import PromptKind
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import ShardedIndex
from rsic_batch.training.images import Batch, Images
from rsic_batch.training.linear import fit_probe
from rsic_batch.training.workspace import Cache, Workspace

_RETRIEVED_AT_ONCE = 1024


@dataclass(frozen=True)
class CaptionData:
    """Some images as the captioner meets them. Row `view * images + image` is one view."""

    images: Images
    features: Cache
    retrieved: list[list[str]]  # for each row, the captions that prompt it

    @property
    def views(self) -> int:
        return len(self.retrieved) // len(self.images.examples)

    def tiles(self, rows: Sequence[int]) -> Tensor:
        views = (divmod(row, len(self.images.examples)) for row in rows)
        return torch.stack([self.images.view(image, view) for view, image in views])


def retrieve_prompts(
    gallery: Gallery,
    embeddings: NDArray[np.float32],
    digests: Sequence[str],
    kind: PromptKind,
    selection: Selection,
) -> list[list[str]]:
    """What the engine would prompt with, had the gallery never seen these images."""
    classes = Heads(*fit_probe(gallery)).classify(embeddings)
    retrieve = Retriever(gallery, ShardedIndex.of(gallery.embeddings), kind, selection)
    prompts = []
    for first in range(0, len(embeddings), _RETRIEVED_AT_ONCE):
        rows = slice(first, first + _RETRIEVED_AT_ONCE)
        own = Classes(classes.names[rows], classes.probabilities[rows])
        prompts += [each.prompt for each in retrieve(embeddings[rows], own, digests[rows])]
    return prompts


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
