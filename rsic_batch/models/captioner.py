"""The networks of one model, set up to write and score sentences quickly."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import torch
from torch import Tensor

from rsic_batch.models.attention import Memory
from rsic_batch.models.beam_search import beam_search, score_sentences
from rsic_batch.models.decoder import Decoder
from rsic_batch.models.decoding import Decoding
from rsic_batch.models.hardware import Hardware
from rsic_batch.models.language.model import LanguageModel, Prompt
from rsic_batch.models.language.shared import SharedStates
from rsic_batch.models.vocabulary import Vocabulary

_FEWEST_TILES = 256


class Captioner:
    def __init__(
        self,
        decoder: Decoder,
        vocabulary: Vocabulary,
        language: LanguageModel | None,
        hardware: Hardware,
    ) -> None:
        self.decoder, self.vocabulary, self.language = decoder, vocabulary, language
        self.spec = decoder.spec
        self.prompted = bool(language and language.prompted)
        self.hardware = hardware
        self.forget()

    def forget(self) -> None:
        """Start with an empty language-model cache."""
        budget, rows = self.hardware.cache_bytes, self.hardware.language_rows
        language, limit = self.language, self.spec.max_prompt_tokens
        self.shared = SharedStates(language, limit, budget, rows) if language else None

    @property
    def tiles_at_once(self) -> int:
        """Fewer for a large language model, since all of a batch's prompts must stay in memory."""
        room = max(_FEWEST_TILES, 2 * self.shared.prompt_capacity) if self.shared else inf
        return int(min(self.hardware.decoder_batch, room))

    def prompts(self, captions: Sequence[Sequence[str]]) -> list[Prompt]:
        """One prompt for each tile's retrieved captions."""
        if not self.prompted:
            return [()] * len(captions)
        # Sorted, so that examples with the same captions in another order share a prompt.
        texts = [". ".join(sorted(set(each))) + "." for each in captions]
        limit = self.spec.max_prompt_tokens
        pieces = self.vocabulary.tokenizer(texts, truncation=True, max_length=limit).input_ids
        return [tuple(each) for each in pieces]

    def score(
        self, captions: Sequence[Sequence[str]], scorer: Callable[[Tensor, Tensor], Tensor]
    ) -> list[dict[str, float]]:
        """Text in and out of `scorer`, which takes each sentence's image [N] and tokens [N, T]."""
        images = [image for image, each in enumerate(captions) for _ in each]
        if not images:
            return [{} for _ in captions]
        device = self.hardware.device
        tokens = self.vocabulary.encode(
            [c for each in captions for c in each], self.spec.max_tokens
        )
        scores = iter(scorer(torch.tensor(images, device=device), tokens.to(device)).tolist())
        return [{caption: next(scores) for caption in each} for each in captions]

    def look(self, regions: Tensor, prompts: Sequence[Prompt]) -> "Batch":
        paths = self.shared.start(prompts) if self.shared else torch.empty(len(regions), 0)
        return Batch(self, self.decoder.attention.prepare(regions), paths)


class Batch:
    """Images and their prompts, ready for decoding until the captioner looks at others."""

    def __init__(self, captioner: Captioner, memory: Memory, paths: Tensor) -> None:
        self._captioner, self._memory, self._paths = captioner, memory, paths
        self._vocabulary, self._max_tokens = captioner.vocabulary, captioner.spec.max_tokens

    def decoding(self) -> Decoding:
        return Decoding(self._captioner.decoder, self._memory, self._captioner.shared, self._paths)

    def write(self, width: int, margin: float = 0.0, lag: float = inf) -> list[dict[str, float]]:
        """For each image, its best sentences and their log-probabilities, best first."""
        found = beam_search(self.decoding(), width, self._max_tokens, margin, lag)
        return self._vocabulary.sentences(found.tokens, found.scores)

    def score(self, captions: Sequence[Sequence[str]]) -> list[dict[str, float]]:
        """For each image, the log-probabilities of the given captions."""
        return self._captioner.score(captions, partial(score_sentences, self.decoding()))
