"""Calibrate a run's networks and gallery, and store them as a model."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rsic_batch.inference import networks
from rsic_batch.inference.folder import CARD, DECODER, ENCODER, TEXT_MAP, seal
from rsic_batch.inference.info import ModelInfo
from rsic_batch.models.backends.fast_encoder import is_grey
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.encoder import Encoder
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training import distributed
from rsic_batch.training.assemble import finish_model, words_in
from rsic_batch.training.calibrate import calibrate
from rsic_batch.training.card import model_card
from rsic_batch.training.context import RunContext

_SAMPLED, _MOST_GREY = 200, 0.02


def publish(
    run: RunContext,
    encoder: Encoder,
    captioner: Captioner,
    gallery: Gallery,
    text_map: bytes | None,
    kept: ModelInfo | None,
) -> None:
    """`kept` describes the starting model, if its encoder and examples are still there."""
    job, recipe = run.job, run.recipe
    known_words = run.source.info.words if run.source and (kept or not encoder.tagger) else []
    info = ModelInfo(
        **recipe.model_dump(include={"name", "gsd_m", "max_gsd_m", "class_names", "selection"}),
        encoder=recipe.encoder.model,
        captioner=recipe.captioner.model,
        tagger=encoder.tagger.spec if encoder.tagger else None,
        coarse_width_m=recipe.coarse_width_m if any(gallery.coarse) else None,
        needs_colour=_in_colour(run) and (kept is None or kept.needs_colour),
        classes=[],
        lessons=kept.lessons if kept else [],
        words=known_words + words_in(example.captions for example in job.train),
        pieces=captioner.vocabulary.pieces,
        language_signature=captioner.language.signature if captioner.language else "",
        trained_from=job.fingerprint,
    )
    distributed.log("calibrating on the held-out images")
    with TemporaryDirectory() as folder:
        path = Path(folder)
        (path / ENCODER).write_bytes(networks.weights_of(encoder))
        (path / DECODER).write_bytes(networks.weights_of(captioner.decoder))
        if text_map:
            (path / TEXT_MAP).write_bytes(text_map)
        model = finish_model(path, info, gallery)
        held_out = run.images(job.validation, "ground" if info.tagger else "scenes")
        info, scores = calibrate(
            model, held_out, recipe.unfamiliar_share, kept.calibration if kept else None
        )
        (path / CARD).write_text(model_card(job, info, scores), encoding="utf-8")
        seal(path, info).publish(job.output)
    for decoder, figures in scores.items():
        listed = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
        distributed.log(f"validation, {decoder}: {listed}")


def _in_colour(run: RunContext) -> bool:
    """Whether hardly any training image is grey, by a sample."""
    images = run.images(run.job.train, "none")
    rows = range(0, len(images.examples), -(-len(images.examples) // _SAMPLED))
    return bool(is_grey(np.stack([images.plain(row) for row in rows])).mean() < _MOST_GREY)
