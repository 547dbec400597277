"""The networks of one model, set up to write and score sentences quickly."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import torch
from torch import Tensor

from rsic_batch.models.backends.cpu import padded
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.models.decoder.attention import Memory
from rsic_batch.models.decoder.beam_search import Stepper, beam_search, score_sentences
from rsic_batch.models.decoder.language_model import LanguageModel, Prompt
from rsic_batch.models.decoder.lstm import LstmDecoder
from rsic_batch.models.decoder.prefix_cache import PrefixCache
from rsic_batch.models.decoder.vocabulary import Vocabulary

_FEWEST_TILES = 256
# Attention's temporaries stay in a CPU's cache at this size; a GPU wants few, large kernels.
_ATTENTION_BYTES = {"cpu": 10 << 20, "cuda": 2 << 30}


class Captioner:
    """A decoder with its vocabulary and, unless its fusion is `none`, its language model."""

    def __init__(
        self,
        decoder: LstmDecoder,
        vocabulary: Vocabulary,
        language: LanguageModel | None,
        hardware: Hardware,
    ) -> None:
        self.decoder, self.vocabulary, self.language = decoder, vocabulary, language
        self.spec = decoder.spec
        self.prompted = bool(language and language.prompted)
        self.hardware = hardware
        self.reset_cache()

    def reset_cache(self) -> None:
        """Start with an empty language-model cache."""
        budget, rows = self.hardware.cache_bytes, self.hardware.language_rows
        language, limit = self.language, self.spec.max_prompt_tokens
        self.prefix_cache = PrefixCache(language, limit, budget, rows) if language else None

    @property
    def tiles_at_once(self) -> int:
        """Fewer for a large language model, since all of a batch's prompts must stay in memory."""
        room = (
            max(_FEWEST_TILES, 2 * self.prefix_cache.prompt_capacity) if self.prefix_cache else inf
        )
        return int(min(self.hardware.decoder_batch, room))

    def prompts(self, captions: Sequence[Sequence[str]]) -> list[Prompt]:
        """One prompt for each tile's retrieved captions."""
        if not self.prompted:
            return [()] * len(captions)
        # Sorted, so that examples with the same captions in another order share a prompt.
        texts = [". ".join(sorted(set(each))) + "." for each in captions]
        limit = self.spec.max_prompt_tokens
        pieces = {text: self.vocabulary.prompt(text, limit) for text in set(texts)}
        return [pieces[text] for text in texts]

    def prefill(self, regions: Tensor, prompts: Sequence[Prompt]) -> "Prefilled":
        """Prepare attention over `regions` [B, L, C], and encode each image's prompt."""
        paths = (
            self.prefix_cache.start(prompts) if self.prefix_cache else torch.empty(len(regions), 0)
        )
        return Prefilled(self, self.decoder.attention.prepare(regions), paths)


class Prefilled:
    """Images and their prompts, ready for decoding until the captioner prefills others."""

    def __init__(self, captioner: Captioner, memory: Memory, paths: Tensor) -> None:
        self._captioner, self._memory, self._paths = captioner, memory, paths
        self._vocabulary, self._max_tokens = captioner.vocabulary, captioner.spec.max_tokens

    def stepper(self, width: int = 1) -> Stepper:
        """The model at the start of each image's sentence, for a search of this width."""
        return Decoding(
            self._captioner.decoder, self._memory, self._captioner.prefix_cache, self._paths
        )

    def generate(
        self,
        width: int,
        margin: float = 0.0,
        lag: float = inf,
        guide: Callable[[Stepper], Stepper] = lambda model: model,
    ) -> list[dict[str, float]]:
        """For each image, its best sentences and their log-probabilities, best first.

        `width`, `margin` and `lag` are those of `beam_search`. `guide` may bias the model.
        """
        found = beam_search(guide(self.stepper(width)), width, self._max_tokens, margin, lag)
        return self._vocabulary.sentences(found.tokens, found.scores)

    def score(self, captions: Sequence[Sequence[str]]) -> list[dict[str, float]]:
        """For each image, the log-probabilities of the given captions."""
        images = [image for image, each in enumerate(captions) for _ in each]
        if not images:
            return [{} for _ in captions]
        device = self._captioner.hardware.device
        tokens = self._vocabulary.encode([c for each in captions for c in each], self._max_tokens)
        scores = self.score_tokens(torch.tensor(images, device=device), tokens.to(device))
        in_order = iter(scores.tolist())
        return [{caption: next(in_order) for caption in each} for each in captions]

    def score_tokens(self, images: Tensor, tokens: Tensor) -> Tensor:
        """The log-probability [N] of each sentence [N, T + 1], about one of `images` [N]."""
        return score_sentences(self.stepper(), images, tokens)


class Decoding:
    """The LSTM and the language model, stepped together over live beams: a `Stepper`."""

    def __init__(
        self, decoder: LstmDecoder, memory: Memory, language: PrefixCache | None, paths: Tensor
    ) -> None:
        self._decoder, self._memory, self._language, self._paths = decoder, memory, language, paths
        self._hidden, self._cell = decoder.start(memory)
        self.tiles = torch.arange(len(memory.mean), device=memory.mean.device)
        row_bytes = sum(part[0].nbytes for part in memory)
        # A power of two, and 8 or more, so that only the last chunk is padded.
        fitting = _ATTENTION_BYTES[self.tiles.device.type] // row_bytes
        self._rows_at_once = max(8, 1 << fitting.bit_length() >> 1)

    def step(self, tokens: Tensor) -> Tensor:
        count, pad = len(tokens), partial(padded, dtype=self._hidden.dtype)
        columns = self.tiles, self._hidden, self._cell, tokens[:, None]
        chunks = zip(*(map(pad, part.split(self._rows_at_once)) for part in columns), strict=True)
        states = [
            self._decoder.advance(self._memory.select(tiles), (hidden, cell), previous)[0]
            for tiles, hidden, cell, previous in chunks
        ]
        self._hidden, self._cell = (torch.cat(parts)[:count] for parts in zip(*states, strict=True))
        language = None
        if self._language:
            language, self._paths = self._language.step(self._paths, tokens)
            language = pad(language)
        return self._decoder.logits(pad(self._hidden[:, 0]), language)[:count].log_softmax(1)

    def keep(self, rows: Tensor) -> None:
        self.tiles, self._hidden, self._cell = (
            part[rows] for part in (self.tiles, self._hidden, self._cell)
        )
        self._paths = self._paths[rows.cpu()]
