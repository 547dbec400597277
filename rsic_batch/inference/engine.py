"""Tiles in, captions out: encode, search the gallery, decode, vote."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import get_args

import numpy as np
import torch
from numpy.typing import NDArray

from rsic_batch.choices import Decoder, Precision
from rsic_batch.inference.ballot import Ballot
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.cpu_runtime import fastest_encoder
from rsic_batch.inference.folder import ENCODER, ModelFolder
from rsic_batch.inference.judge import Evidence, Judge
from rsic_batch.inference.networks import load_captioner, load_encoder
from rsic_batch.models.captioner import Captioner
from rsic_batch.models.hardware import Hardware
from rsic_batch.models.packing import pack_linear_layers
from rsic_batch.models.padding import keep_few_kernels
from rsic_batch.models.vocabulary import UNKNOWN
from rsic_batch.retrieval.shards import VectorIndex

Tiles = NDArray[np.uint8]  # [N, size, size, 3], N > 0


class CaptionEngine:
    """Runs on the GPU if there is one. It is fastest when given 400 tiles or more at a time."""

    def __init__(
        self,
        model: ModelFolder,
        decoder: Decoder = "fusion",
        precision: Precision = "auto",
        index: VectorIndex | None = None,
    ) -> None:
        keep_few_kernels()
        self.decoder = decoder
        self.hardware = Hardware.detect(precision)
        self.judge = Judge(model, index)
        self._model = model
        self._networks = load_encoder(model)
        self.encoder = fastest_encoder(self._networks, self.hardware, model.info.checksums[ENCODER])
        if decoder != "retrieval":
            self.captioner  # noqa: B018  (a missing language model should fail before any work)

    @cached_property
    def captioner(self) -> Captioner:
        captioner = load_captioner(self._model, self._networks, self.hardware)
        if captioner.language:
            pack_linear_layers(captioner.language.network)
        return captioner

    def __call__(self, tiles: Tiles) -> Captions:
        return self.caption_each_way(tiles, [self.decoder])[self.decoder]

    def caption_each_way(
        self, tiles: Tiles, decoders: Sequence[Decoder] = get_args(Decoder)
    ) -> dict[Decoder, Captions]:
        """Several decoders' captions from one pass of the encoder."""
        batches = list(self.ballots(tiles, decoders))
        return {
            decoder: Captions.concatenate(
                [self.judge.decide(seen, ballots[decoder], decoder) for seen, ballots in batches]
            )
            for decoder in decoders
        }

    def ballots(
        self, tiles: Tiles, decoders: Sequence[Decoder]
    ) -> Iterator[tuple[Evidence, dict[Decoder, list[Ballot]]]]:
        while len(tiles):
            decodes = set(decoders) != {"retrieval"}
            most = self.captioner.tiles_at_once if decodes else self.hardware.decoder_batch
            # Equal batches, since a small last one would cost as many steps as a full one.
            size = -(-len(tiles) // -(-len(tiles) // most))
            try:
                yield self._ballots(torch.as_tensor(np.require(tiles[:size], None, "W")), decoders)
                tiles = tiles[size:]
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                self._halve_memory()

    @torch.inference_mode()
    def attention(self, tile: Tiles, caption: str) -> tuple[list[str], NDArray[np.float32]]:
        """The caption's words, and for each a picture [h, w] of where the decoder looked."""
        decoder, vocabulary = self.captioner.decoder, self.captioner.vocabulary
        maps = self.encoder.maps(torch.tensor(tile)[None])
        words, limit = caption.split(), decoder.spec.max_tokens
        tokens = vocabulary.encode([caption], limit).to(self.hardware.device)
        _, weights = decoder(decoder.neck(maps), tokens[None, :, :-1])
        pictures = decoder.neck.locate(maps, weights[0, 0].float())
        # A word is chosen at its first piece.
        starts = vocabulary.encode([" ".join(words[:i]) for i in range(len(words))], limit)
        return words, pictures[(starts >= UNKNOWN).sum(1)].cpu().numpy()

    @torch.inference_mode()
    def _ballots(
        self, tiles: torch.Tensor, decoders: Sequence[Decoder]
    ) -> tuple[Evidence, dict[Decoder, list[Ballot]]]:
        decodes = set(decoders) != {"retrieval"}
        sight = self.encoder.see(tiles, self.captioner.decoder.neck if decodes else None)
        evidence = self.judge.gather(
            sight.embeddings.cpu().numpy(), sight.outlier_odds.cpu().numpy()
        )
        judge, rule = self.judge, self.judge.info.selection
        retrieved = judge.ballots(evidence)
        ballots: dict[Decoder, list[Ballot]] = {"retrieval": retrieved}
        if decodes:
            prompts = self.captioner.prompts(judge.prompts(retrieved))
            batch = self.captioner.look(sight.regions, prompts)
        if "beam" in decoders:
            ballots["beam"] = judge.with_hypotheses(retrieved, batch.write(rule.beam_width))
        if "fusion" in decoders:
            hypotheses = batch.write(rule.beam_width, rule.margin, rule.lag)
            ballots["fusion"] = judge.with_hypotheses(retrieved, hypotheses, batch.score)
        return evidence, ballots

    def _halve_memory(self) -> None:
        self.hardware = self.encoder.hardware = self.hardware.halved()
        if "captioner" in vars(self):
            self.captioner.hardware = self.hardware
            self.captioner.forget()
