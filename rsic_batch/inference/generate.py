"""Stage 4: the decoder's hypotheses, and its opinion of the best retrieved captions."""

from collections.abc import Sequence
from typing import NamedTuple

from rsic_batch.choices import Decoder
from rsic_batch.inference.info import Selection
from rsic_batch.inference.retrieve import RetrievalResult
from rsic_batch.inference.stage import Stage, timed
from rsic_batch.models.backends.fast_encoder import EncoderOutput
from rsic_batch.models.decoder.captioner import Captioner


class Generation(NamedTuple):
    """For one tile: sentences and their log-probabilities."""

    written: dict[str, float]  # by the beam search, best first
    scored: dict[str, float]  # the rest of the shortlist


class Generator(Stage):
    """With no `captioner`, it serves the `retrieval` decoder alone."""

    def __init__(self, captioner: Captioner | None, selection: Selection) -> None:
        self.captioner, self.selection = captioner, selection

    @timed
    def __call__(
        self, encoded: EncoderOutput, retrieved: Sequence[RetrievalResult], decoder: Decoder
    ) -> list[Generation]:
        if decoder == "retrieval":
            return [Generation({}, {})] * len(retrieved)
        assert self.captioner
        rule, prompts = self.selection, self.captioner.prompts([r.prompt for r in retrieved])
        batch = self.captioner.prefill(encoded.regions, prompts)
        if decoder == "beam":
            return [Generation(written, {}) for written in batch.generate(rule.beam_width)]
        written = batch.generate(rule.beam_width, rule.margin, rule.lag)
        pairs = zip(retrieved, written, strict=True)
        unscored = [[text for text in r.shortlist if text not in own] for r, own in pairs]
        return list(map(Generation, written, batch.score(unscored)))
