"""Calibrate a run's networks and gallery, and store them as a model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rsic_batch.inference import networks
from rsic_batch.inference.folder import CARD, DECODER, ENCODER, seal
from rsic_batch.inference.info import Calibration, ModelInfo
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.encoder import Encoder
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training import distributed
from rsic_batch.training.assemble import finish_model, words_in
from rsic_batch.training.calibrate import calibrate
from rsic_batch.training.card import model_card
from rsic_batch.training.context import RunContext


def publish(
    run: RunContext,
    encoder: Encoder,
    captioner: Captioner,
    gallery: Gallery,
    inherited: Calibration | None,
) -> None:
    job, recipe = run.job, run.recipe
    known_words = run.source.info.words if run.source else []
    info = ModelInfo(
        **recipe.model_dump(include={"name", "gsd_m", "max_gsd_m", "class_names", "selection"}),
        encoder=recipe.encoder.model,
        captioner=recipe.captioner.model,
        classes=[],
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
        model = finish_model(path, info, gallery)
        held_out = run.images(job.validation, "scenes")
        info, scores = calibrate(model, held_out, recipe.unfamiliar_share, inherited)
        (path / CARD).write_text(model_card(job, info, scores), encoding="utf-8")
        seal(path, info).publish(job.output)
    for decoder, (bleu, cider) in scores.items():
        distributed.log(f"validation, {decoder}: BLEU-4 {bleu:.3f}, CIDEr {cider:.2f}")
