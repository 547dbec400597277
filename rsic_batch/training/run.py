"""A training run, step by step. Every worker runs this; a step that is already done is skipped."""

from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.retrieval.gallery import Author
from rsic_batch.training import distributed
from rsic_batch.training.assemble import gallery_of
from rsic_batch.training.captioner_steps import EncodedImages, fit_captioner, write_gallery_text
from rsic_batch.training.context import RunContext
from rsic_batch.training.encoder_steps import (
    embeddings_of,
    encode_training_images,
    fine_tuned_encoder,
)
from rsic_batch.training.job import TrainingJob
from rsic_batch.training.publish import publish
from rsic_batch.training.text_step import fit_text_map
from rsic_batch.training.workspace import Cache


def run_job(job: TrainingJob, gpu: bool = True) -> None:
    run, recipe = RunContext(job, Hardware.detect(gpu=gpu)), job.recipe.captioner
    examples, writer = job.train, None
    encoder = fine_tuned_encoder(run)
    # A starting model's heads and examples stay for as long as its encoder does.
    kept = None if job.recipe.encoder.schedule.epochs else run.source
    author: Author = "tuning" if kept and kept.info.tagger else "dataset"

    def encoded(features: Cache) -> EncodedImages:
        plain = embeddings_of(encoder, features)[: len(examples)]
        gallery = gallery_of(
            examples, job.digests, plain, author, job.recipe.coarse_width_m
        ).without_strays()
        return EncodedImages(encoder, features, kept.gallery().joined(gallery) if kept else gallery)

    views, maps = recipe.views, recipe.cached_maps
    features = encode_training_images(run, "features", encoder, views, maps, new_heads=not kept)
    if job.recipe.writer:
        writer, examples = write_gallery_text(run, encoded(features), job.recipe.writer)
        author = "model" if author == "dataset" else author
    captioner = fit_captioner(run, "captioner", recipe, encoded(features), writer).captioner
    if recipe.encoder_learning_rate:
        kept = encoder.tagger = None  # Both were fitted to the backbone as it was.
        author = "dataset" if author == "tuning" else author
        features = encode_training_images(run, "final-features", encoder, 1, (), new_heads=True)
    text_map = kept.text_map() if kept else None
    if job.recipe.text:
        text_map = fit_text_map(run, job.recipe.text, embeddings_of(encoder, features)).to_bytes()
    distributed.barrier()
    if distributed.is_main():
        gallery = encoded(features).gallery
        publish(run, encoder, captioner, gallery, text_map, kept.info if kept else None)
        run.clean_up()
