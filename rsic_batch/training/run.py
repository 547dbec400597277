"""A training run, step by step. Every worker runs this; a step that is already done is skipped."""

from rsic_batch.models.hardware import Hardware
from rsic_batch.retrieval.gallery import Author
from rsic_batch.training import team
from rsic_batch.training.assemble import gallery_of
from rsic_batch.training.captioner_steps import Seen, fit_captioner, write_gallery_text
from rsic_batch.training.encoder_steps import embeddings_of, fine_tuned_encoder, see_training_images
from rsic_batch.training.job import Job
from rsic_batch.training.publish import publish
from rsic_batch.training.setting import Setting
from rsic_batch.training.workspace import Cache


def run_job(job: Job, gpu: bool = True) -> None:
    run, recipe = Setting(job, Hardware.detect(gpu=gpu)), job.recipe.captioner
    examples, writer = job.train, None
    author: Author = "dataset"
    encoder = fine_tuned_encoder(run)
    # A starting model's heads and examples stay for as long as its encoder does.
    kept = None if job.recipe.encoder.schedule.epochs else run.source

    def seen(features: Cache) -> Seen:
        plain = embeddings_of(encoder, features)[: len(examples)]
        gallery = gallery_of(examples, job.digests, plain, author).without_strays()
        return Seen(encoder, features, kept.gallery().joined(gallery) if kept else gallery)

    views, maps = recipe.views, recipe.cached_maps
    features = see_training_images(run, "features", encoder, views, maps, new_heads=not kept)
    if job.recipe.writer:
        writer, examples = write_gallery_text(run, seen(features), job.recipe.writer)
        author = "model"
    captioner = fit_captioner(run, "captioner", recipe, seen(features), writer).captioner
    if recipe.encoder_learning_rate:
        kept = None
        features = see_training_images(run, "final-features", encoder, 1, (), new_heads=True)
    team.wait()
    if team.leads():
        calibration = kept.info.calibration if kept else None
        publish(run, encoder, captioner, seen(features).gallery, calibration)
        run.clean_up()
