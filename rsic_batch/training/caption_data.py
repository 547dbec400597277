"""What the captioner learns from that training never changes: maps, prompts and LM states."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.datasets.example import Example
from rsic_batch.inference.info import Selection
from rsic_batch.inference.retrieve import Query, Retriever
from rsic_batch.models.backends.hugging_face import HuggingFaceModel
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.language_model import Prompt
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.models.spec import PromptKind
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import ShardedIndex
from rsic_batch.training.images import Batch, Images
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


def with_plainer_captions(examples: Sequence[Example], lexicon: Lexicon) -> list[Example]:
    """Each caption also with no describing word, and with about half of them.

    The search forbids the words that the tagger does not see, so the decoder must do without.
    """

    def forms(caption: str) -> Iterable[str]:
        phrases = lexicon.split(caption)
        some = {p for p in phrases if lexicon.named(p) or crc32(f"{p}{caption}".encode()) % 2}
        return caption, lexicon.plain(caption), lexicon.shortened(caption, some)

    return [
        replace(e, captions=tuple(dict.fromkeys(f for c in e.captions for f in forms(c) if f)))
        for e in examples
    ]


def retrieve_prompts(
    gallery: Gallery,
    embeddings: NDArray[np.float32],
    queries: Sequence[Query],
    kind: PromptKind,
    selection: Selection,
) -> list[list[str]]:
    """What the engine would prompt with, had the gallery never seen these images."""
    retrieve = Retriever(gallery, ShardedIndex.of(gallery.embeddings), kind, selection)
    chunks = (slice(i, i + _RETRIEVED_AT_ONCE) for i in range(0, len(queries), _RETRIEVED_AT_ONCE))
    return [each.prompt for rows in chunks for each in retrieve(embeddings[rows], queries[rows])]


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
    assert isinstance(captioner.language, HuggingFaceModel)
    prompts, captions = zip(*pairs, strict=True)
    tokens = captioner.vocabulary.encode(captions, captioner.spec.max_tokens)
    return captioner.language.states(prompts, tokens[:, :-1].to(captioner.hardware.device))
