"""Stage 4: the decoder's hypotheses, and its opinion of the best retrieved captions."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

from torch import Tensor

from rsic_batch.choices import Decoder
from rsic_batch.inference.info import ModelInfo
from rsic_batch.inference.retrieve import RetrievalResult
from rsic_batch.inference.stage import Stage, timed
from rsic_batch.models.backends.fast_encoder import EncoderOutput
from rsic_batch.models.decoder.beam_search import Stepper
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.guide import Constraint, Guided, PhraseTrie


class Generation(NamedTuple):
    """For one tile: sentences and their log-probabilities."""

    written: dict[str, float]  # by the beam search, best first
    scored: dict[str, float]  # the rest of the shortlist


def even_share(tiles: int, most: int) -> int:
    """The size of equal batches: a small last one would cost as many steps as a full one."""
    return -(-tiles // -(-tiles // most))


class Generator(Stage):
    """With no `captioner`, it serves the `retrieval` decoder alone."""

    skips_decided = True

    def __init__(self, captioner: Captioner | None, info: ModelInfo) -> None:
        self.captioner, self.selection = captioner, info.selection
        self._trie = None
        if captioner and info.tagger:
            self._trie = PhraseTrie(info.tagger, captioner.vocabulary, captioner.hardware.device)

    @timed
    def __call__(
        self, encoded: EncoderOutput, retrieved: Sequence[RetrievalResult], decoder: Decoder
    ) -> list[Generation]:
        skips = decoder == "fusion" and self.skips_decided
        tiles = [tile for tile, each in enumerate(retrieved) if not (skips and each.decided)]
        generated: dict[int, Generation] = {}
        if tiles and decoder != "retrieval":
            assert self.captioner
            for some in batched(tiles, even_share(len(tiles), self.captioner.tiles_at_once)):
                results = self._decode(
                    encoded.regions[list(some)], [retrieved[t] for t in some], decoder
                )
                generated.update(zip(some, results, strict=True))
        return [generated.get(tile, Generation({}, {})) for tile in range(len(retrieved))]

    def _decode(
        self, regions: Tensor, retrieved: Sequence[RetrievalResult], decoder: Decoder
    ) -> Iterable[Generation]:
        assert self.captioner

        def guide(model: Stepper) -> Stepper:
            wanted = [
                Constraint(r.plan.tags, r.plan.phrases) if r.plan else None for r in retrieved
            ]
            return Guided(model, self._trie, wanted) if self._trie else model

        rule, prompts = self.selection, self.captioner.prompts([r.prompt for r in retrieved])
        batch = self.captioner.prefill(regions, prompts)
        if decoder == "beam":
            return [Generation(each, {}) for each in batch.generate(rule.beam_width, guide=guide)]
        written = batch.generate(rule.beam_width, rule.margin, rule.lag, guide)
        # A plan ranks captions by itself, so only a consensus needs the decoder's opinion.
        unscored = [
            [text for text in each.shortlist if not (each.plan or text in own)]
            for each, own in zip(retrieved, written, strict=True)
        ]
        return map(Generation, written, batch.score(unscored))
