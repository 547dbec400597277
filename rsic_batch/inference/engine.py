"""Tiles in, captions out, in five stages: encode, heads, retrieve, generate, rerank."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rsic_batch.choices import Decoder, Precision
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.encode import Encode, fastest_encoder
from rsic_batch.inference.folder import ENCODER, PROBE, ModelFolder
from rsic_batch.inference.generate import Generator
from rsic_batch.inference.heads import Heads, Probe
from rsic_batch.inference.networks import load_captioner, load_encoder
from rsic_batch.inference.rerank import Evidence, Reranker
from rsic_batch.inference.retrieve import Retriever
from rsic_batch.models.backends.cpu import keep_few_kernels, pack_linear_layers
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.retrieval.shards import ShardedIndex, VectorIndex

Pixels = NDArray[np.uint8]  # [N, size, size, 3], N > 0


class Result(NamedTuple):
    captions: Captions
    evidence: Evidence


class CaptionEngine:
    """Runs on the GPU if there is one. It is fastest when given 400 tiles or more at a time.

    `index` holds the gallery's embeddings, where they are not to be kept in this process.
    An engine made for the `retrieval` decoder loads no language model, and serves no other.
    """

    def __init__(
        self,
        model: ModelFolder,
        decoder: Decoder = "fusion",
        precision: Precision = "auto",
        index: VectorIndex | None = None,
    ) -> None:
        keep_few_kernels()
        self.decoder, self.hardware, info = decoder, Hardware.detect(precision), model.info
        gallery = model.gallery(vectors=index is None)
        index = index or ShardedIndex.of(gallery.embeddings)
        self.encode, self.generate = self._load_networks(model)
        self.heads = Heads(info.classes, Probe.read(model.path / PROBE))
        self.retrieve = Retriever(gallery, index, info.captioner.prompt, info.selection)
        self.rerank = Reranker(gallery, info.selection, info.calibration)

    @torch.inference_mode()
    def _run(self, tiles: Pixels, decoders: Sequence[Decoder]) -> Iterator[Result]:
        encoded = self.encode(tiles)
        predicted = self.heads(encoded)
        retrieved = self.retrieve(encoded.embeddings, predicted.classes)
        for decoder in decoders:
            generated = self.generate(encoded, retrieved, decoder)
            evidence = Evidence(encoded.embeddings, predicted, retrieved, generated)
            yield Result(self.rerank(evidence, decoder), evidence)

    def __call__(self, tiles: Pixels) -> Captions:
        return self.caption_each_way(tiles, [self.decoder])[self.decoder]

    def caption_each_way(
        self, tiles: Pixels, decoders: Sequence[Decoder]
    ) -> dict[Decoder, Captions]:
        """Several decoders' captions from one pass of the encoder."""
        batches = list(self.batches(tiles, decoders))
        return {way: Captions.concatenate([b[way].captions for b in batches]) for way in decoders}

    def batches(
        self, tiles: Pixels, decoders: Sequence[Decoder]
    ) -> Iterator[dict[Decoder, Result]]:
        """Results in batches that fit in memory."""
        while len(tiles):
            captioner = self.generate.captioner
            most = captioner.tiles_at_once if captioner else self.hardware.decoder_batch
            # Equal batches, since a small last one would cost as many steps as a full one.
            size = -(-len(tiles) // -(-len(tiles) // most))
            try:
                yield dict(zip(decoders, self._run(tiles[:size], decoders), strict=True))
                tiles = tiles[size:]
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                self.hardware = self.encode.encoder.hardware = self.hardware.halved()
                if captioner:
                    captioner.hardware = self.hardware
                    captioner.reset_cache()

    def _load_networks(self, model: ModelFolder) -> tuple[Encode, Generator]:
        encoder, captioner = load_encoder(model), None
        if self.decoder != "retrieval":
            captioner = load_captioner(model, encoder, self.hardware)
            if captioner.language:
                pack_linear_layers(captioner.language.network)
        fast = fastest_encoder(encoder, self.hardware, model.info.checksums[ENCODER])
        neck = captioner.decoder.neck if captioner else None
        return Encode(fast, neck), Generator(captioner, model.info.selection)
