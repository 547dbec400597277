"""Tiles in, captions out, in five stages: encode, heads, retrieve, generate, rerank."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rsic_batch.choices import Decoder, Precision
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.encode import Encode, load_fastest_encoder
from rsic_batch.inference.folder import GALLERY, PROBE, ModelFolder
from rsic_batch.inference.generate import Generator, even_share
from rsic_batch.inference.heads import Heads, Probe
from rsic_batch.inference.lessons import Lessons
from rsic_batch.inference.networks import load_captioner
from rsic_batch.inference.rerank import Evidence, Reranker
from rsic_batch.inference.retrieve import Query, Retriever
from rsic_batch.models.backends.cpu import keep_few_kernels, pack_linear_layers
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.retrieval.shards import ShardedIndex, VectorIndex

Pixels = NDArray[np.uint8]  # [N, size, size, 3], N > 0
Mask = NDArray[np.bool_]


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
        if info.tagger and info.captioner.prompt != "tags":
            # Few tiles share such a prompt, so little is worth keeping.
            self.hardware = replace(self.hardware, cache_bytes=self.hardware.cache_bytes // 4)
        self._coarse_width_m = info.coarse_width_m or np.inf
        gallery = model.gallery(vectors=index is None)
        index = index or ShardedIndex.of(gallery.embeddings)
        self.encode, self.generate = self._load_networks(model)
        self.heads = Heads(info, Probe.read(model.path / PROBE))
        self.retrieve = Retriever(gallery, index, info.captioner.prompt, info.selection)
        self.rerank = Reranker(gallery, info.selection, info.calibration)
        taught = info.lessons or info.corrections
        self.lessons = Lessons(info, Gallery.read_later(model.path / GALLERY)) if taught else None

    @torch.inference_mode()
    def _run(self, tiles: Pixels, coarse: Mask, decoders: Sequence[Decoder]) -> Iterator[Result]:
        encoded = self.encode(tiles, coarse)
        predicted = self.heads(encoded)
        queries = list(map(Query, predicted.classes.names, predicted.tags.plans, coarse))
        retrieved = self.retrieve(encoded.embeddings, queries)
        for decoder in decoders:
            generated = self.generate(encoded, retrieved, decoder)
            evidence = Evidence(encoded.embeddings, predicted, retrieved, generated)
            captions = self.rerank(evidence, decoder)
            if self.lessons:
                captions = self.lessons(tiles, encoded.embeddings, captions)
            yield Result(captions, evidence)

    def __call__(self, tiles: Pixels, width_m: ArrayLike = 0) -> Captions:
        """`width_m` is the ground across each tile, in metres. Where it is 0, the tile is fine."""
        return self.caption_each_way(tiles, [self.decoder], width_m)[self.decoder]

    def caption_each_way(
        self, tiles: Pixels, decoders: Sequence[Decoder], width_m: ArrayLike = 0
    ) -> dict[Decoder, Captions]:
        """Several decoders' captions from one pass of the encoder."""
        batches = list(self.batches(tiles, decoders, width_m))
        return {way: Captions.concatenate([b[way].captions for b in batches]) for way in decoders}

    def batches(
        self, tiles: Pixels, decoders: Sequence[Decoder], width_m: ArrayLike = 0
    ) -> Iterator[dict[Decoder, Result]]:
        """Results in batches that fit in memory."""
        coarse = np.broadcast_to(width_m, len(tiles)) >= self._coarse_width_m
        while len(tiles):
            captioner = self.generate.captioner
            size = even_share(len(tiles), self.hardware.decoder_batch)
            try:
                results = self._run(tiles[:size], coarse[:size], decoders)
                yield dict(zip(decoders, results, strict=True))
                tiles, coarse = tiles[size:], coarse[size:]
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                self.hardware = self.encode.fast.hardware = self.hardware.halved()
                if captioner:
                    captioner.hardware = self.hardware
                    captioner.reset_cache()

    def _load_networks(self, model: ModelFolder) -> tuple[Encode, Generator]:
        fast, captioner = load_fastest_encoder(model, self.hardware), None
        if self.decoder != "retrieval":
            captioner = load_captioner(model, fast.encoder, self.hardware, lean=True)
            if captioner.language:
                pack_linear_layers(captioner.language.network)
        neck = captioner.decoder.neck if captioner else None
        return Encode(fast, neck), Generator(captioner, model.info)
