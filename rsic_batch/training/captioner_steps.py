"""A run's work on decoders: the writer of the gallery's text, and the captioner itself."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import torch

from rsic_batch.datasets.example import Example
from rsic_batch.inference import networks
from rsic_batch.inference.folder import DECODER
from rsic_batch.inference.plans import Plan
from rsic_batch.inference.retrieve import Query
from rsic_batch.models.decoder.lstm import LstmDecoder
from rsic_batch.models.encoder import Encoder
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training.caption_data import CaptionData, retrieve_prompts, with_plainer_captions
from rsic_batch.training.captioner_task import CaptionerTask
from rsic_batch.training.context import RunContext
from rsic_batch.training.encoder_steps import embeddings_of
from rsic_batch.training.features import cache_views
from rsic_batch.training.images import Images
from rsic_batch.training.linear import fit_probe
from rsic_batch.training.recipe import CaptionerRecipe, Schedule
from rsic_batch.training.workspace import Cache

_WRITTEN_MARGIN = 3.0


@dataclass(frozen=True)
class EncodedImages:
    """The training images with their features and gallery."""

    encoder: Encoder
    features: Cache
    gallery: Gallery


def write_gallery_text(
    run: RunContext, encoded: EncodedImages, schedule: Schedule
) -> tuple[LstmDecoder, list[Example]]:
    """A decoder with no language model, and the training examples with its captions."""
    captioner = run.recipe.captioner
    changes = {"model": replace(captioner.model, fusion="none"), "schedule": schedule, "focus": 0}
    task = fit_captioner(run, "writer", captioner.model_copy(update=changes), encoded)

    def write() -> bytes:
        with torch.no_grad(), run.hardware.autocast():
            written = task.generate(task.data, range(len(run.job.train)), _WRITTEN_MARGIN)
        return json.dumps([list(captions) for captions in written]).encode()

    written = json.loads(run.workspace.once("written.json", write).read_bytes())
    pairs = zip(run.job.train, written, strict=True)
    return task.decoder, [replace(example, captions=tuple(texts)) for example, texts in pairs]


def fit_captioner(
    run: RunContext,
    name: str,
    recipe: CaptionerRecipe,
    encoded: EncodedImages,
    start: LstmDecoder | None = None,
) -> CaptionerTask:
    spec, job, encoder = recipe.model, run.job, encoded.encoder
    source = run.source if run.source and run.source.info.captioner == spec else None
    # A tagger that was trained on these images plans their captions, as it will for any tile.
    checked = (
        encoder.tagger and run.recipe.encoder.schedule.epochs and not recipe.encoder_learning_rate
    )
    lexicon = Lexicon(encoder.tagger.spec.tags) if encoder.tagger and checked else None
    examples = with_plainer_captions(job.train, lexicon) if lexicon else job.train
    vocabulary = networks.load_vocabulary(spec, source.info.pieces if source else [])
    vocabulary = vocabulary.extended(text for example in examples for text in example.captions)
    torch.manual_seed(run.recipe.seed)
    captioner = networks.new_captioner(spec, encoder, vocabulary, run.hardware)
    if source:
        captioner.decoder.grow_from(networks.read_weights((source.path / DECODER).read_bytes()))
    elif start:
        captioner.decoder.grow_from(start.state_dict())

    classes, probe = fit_probe(encoded.gallery) if captioner.prompted else ([], None)

    def data(images: Images, features: Cache, digests: Sequence[str]) -> CaptionData:
        if not probe:
            return CaptionData(images, features, [[]] * len(features))
        embeddings, width = embeddings_of(encoder, features), run.recipe.coarse_width_m
        queries = [
            Query(
                name,
                Plan.of_caption(e.captions[0], lexicon) if lexicon else None,
                e.is_coarse(width),
                digest,
            )
            for name, e, digest in zip(
                probe.classify(embeddings, classes).names, cycle(images.examples), cycle(digests)
            )
        ]
        prompts = retrieve_prompts(
            encoded.gallery, embeddings, queries, spec.prompt, run.recipe.selection
        )
        return CaptionData(images, features, prompts)

    train = data(run.images(examples, recipe.augment), encoded.features, job.digests)
    held_out = run.images(job.validation, "none")
    features = cache_views(run.trainer, "validation", encoder, held_out, 1, recipe.cached_maps)
    validation = data(held_out, features, [""])
    backbone = encoder.backbone.requires_grad_() if recipe.encoder_learning_rate else None
    width = run.recipe.selection.beam_width
    task = CaptionerTask(captioner, backbone, recipe, train, validation, width)
    if captioner.language and recipe.schedule.epochs:
        task.cache_language_states(run.workspace, "language")
    run.trainer.fit(name, task, recipe.schedule)
    return task
