"""Write the parts of a model folder that follow from its gallery."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsic_batch.datasets.example import Example
from rsic_batch.inference.folder import ENCODER, GALLERY, PROBE, ModelFolder, checksum, seal
from rsic_batch.inference.heads import Probe
from rsic_batch.inference.info import ModelInfo
from rsic_batch.retrieval.consensus import words_of
from rsic_batch.retrieval.gallery import Author, Gallery
from rsic_batch.training.lessons import novelties, updated_lessons
from rsic_batch.training.linear import fit_probe


def gallery_of(
    examples: Sequence[Example],
    digests: list[str],
    embeddings: NDArray[np.floating],
    author: Author,
    coarse_width_m: float | None,
) -> Gallery:
    return Gallery(
        embeddings=embeddings.astype(np.float16),
        ids=[example.id for example in examples],
        digests=digests,
        classes=[example.scene_class for example in examples],
        captions=[list(example.captions) for example in examples],
        authors=[author] * len(examples),
        tags=[list(example.labels.tags) for example in examples],
        coarse=[example.is_coarse(coarse_width_m) for example in examples],
        vouched=[author == "tuning"] * len(examples),
    )


def words_in(captions: Iterable[Sequence[str]]) -> list[str]:
    texts = {text for each in captions for text in each}
    return sorted({word for text in texts for word in words_of(text)})


def finish_model(path: Path, info: ModelInfo, gallery: Gallery) -> ModelFolder:
    """`path` holds the encoder's and the decoder's weights. `info` may have earlier lessons."""
    classes, probe = (
        (sorted(info.tagger.classes), Probe.empty()) if info.tagger else fit_probe(gallery)
    )
    probe.write(path / PROBE)
    info = info.model_copy(update={"classes": classes})
    lessons = updated_lessons(info, novelties(info, gallery), gallery)
    return with_gallery(path, info.model_copy(update={"lessons": lessons}), gallery)


def with_gallery(path: Path, info: ModelInfo, gallery: Gallery) -> ModelFolder:
    """`path` holds the networks' weights and the probe."""
    gallery.write(path / GALLERY, checksum(path / ENCODER))
    words = sorted({*info.words, *words_in(gallery.captions)})
    corrections = gallery.authors.count("correction")
    return seal(path, info.model_copy(update={"words": words, "corrections": corrections}))
