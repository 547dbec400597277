"""A training run, step by step. Every worker runs this; a step that is already done is skipped."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rsic_batch.choices import Augmentation
from rsic_batch.datasets.augment import not_ground
from rsic_batch.datasets.example import Example
from rsic_batch.inference import networks
from rsic_batch.inference.folder import CARD, DECODER, ENCODER, open_model, seal
from rsic_batch.inference.info import ModelInfo
from rsic_batch.models.decoder import Decoder
from rsic_batch.models.encoder import Encoder
from rsic_batch.models.hardware import Hardware
from rsic_batch.models.spec import CaptionerSpec
from rsic_batch.retrieval.gallery import Author, Gallery
from rsic_batch.training import team
from rsic_batch.training.assemble import finish_model, gallery_of, words_in
from rsic_batch.training.calibrate import calibrate
from rsic_batch.training.captioner_task import CaptionerTask, maps_needed
from rsic_batch.training.card import model_card
from rsic_batch.training.encoder_task import EncoderTask
from rsic_batch.training.features import cache_features, cache_views
from rsic_batch.training.frozen import Material, nearest_others
from rsic_batch.training.images import Images
from rsic_batch.training.job import Job
from rsic_batch.training.linear import fit_heads
from rsic_batch.training.loop import Trainer
from rsic_batch.training.recipe import Schedule
from rsic_batch.training.workspace import Cache, Workspace

_MOST_ROWS_FOR_HEADS = 30_000
_WRITTEN_MARGIN = 3.0


def run_job(job: Job, gpu: bool = True) -> None:
    run = _Run(job, Hardware.detect(gpu=gpu))
    run.fine_tune_encoder()
    run.build_gallery("features", run.recipe.captioner.views, run.maps)
    if run.recipe.writer:
        run.write_gallery_text(run.recipe.writer)
    run.train_captioner()
    if run.trains_encoder_twice:
        run.build_gallery("final-features", views=1, maps=())
    team.wait()
    if team.leads():
        run.publish()


class _Run:
    def __init__(self, job: Job, hardware: Hardware) -> None:
        self.job, self.recipe = job, job.recipe
        self.workspace = Workspace(job.scratch / job.fingerprint)
        logs = Path(job.scratch.path) if job.scratch.is_local else self.workspace.local.parent
        self.logs = logs / "logs" / job.fingerprint
        self.trainer = Trainer(self.workspace, hardware, job.recipe.seed, str(self.logs))
        self.source = None if job.source is None else open_model(job.source)
        self.trains_encoder_twice = job.recipe.captioner.encoder_learning_rate > 0
        self.maps = () if self.trains_encoder_twice else maps_needed(job.recipe.captioner.model)
        self.encoder_changed = self.source is None
        self.train_examples = job.train
        self.writer: Decoder | None = None
        torch.manual_seed(job.recipe.seed)
        if self.source:
            self.encoder = networks.load_encoder(self.source)
        else:
            self.encoder = Encoder(job.recipe.encoder.model, job.recipe.encoder.pretrained).eval()

    def fine_tune_encoder(self) -> None:
        recipe = self.recipe.encoder
        if recipe.schedule.epochs:
            images = self._images(self.job.train, recipe.augment)
            validation = self._images(self.job.validation, "turns")
            hardware = self.trainer.hardware
            task = EncoderTask(self.encoder.backbone, recipe, images, validation, hardware)
            self.trainer.fit("encoder", task, recipe.schedule)
            self.encoder_changed = True

    def build_gallery(self, name: str, views: int, maps: tuple[str, ...]) -> None:
        # The gallery must be made by the encoder as it is stored, with its rounded weights.
        networks.set_weights(self.encoder.cpu(), networks.weights_of(self.encoder))
        images = self._images(self.job.train, self.recipe.captioner.augment)
        self.features = cache_views(self.trainer, name, self.encoder, images, views, maps)
        if self.encoder_changed:
            heads = self.workspace.once(
                f"{name}-heads", lambda: self._fit_heads(name, images, views)
            )
            networks.set_weights(self.encoder, heads.read_bytes())
        self.embeddings = self._embed(self.features)

    def write_gallery_text(self, schedule: Schedule) -> None:
        spec = replace(self.recipe.captioner.model, fusion="none")
        task = self._fit_captioner("writer", spec, schedule)
        self.writer = task.decoder

        def write() -> bytes:
            with torch.no_grad(), self.trainer.hardware.autocast():
                written = task.write(self._material(), range(len(self.job.train)), _WRITTEN_MARGIN)
            return json.dumps([list(captions) for captions in written]).encode()

        written = json.loads(self.workspace.once("written.json", write).read_bytes())
        pairs = zip(self.job.train, written, strict=True)
        self.train_examples = [replace(example, captions=tuple(texts)) for example, texts in pairs]

    def train_captioner(self) -> None:
        recipe = self.recipe.captioner
        self.task = self._fit_captioner("captioner", recipe.model, recipe.schedule)

    def publish(self) -> None:
        recipe, language = self.recipe, self.task.captioner.language
        known_words = self.source.info.words if self.source else []
        info = ModelInfo(
            **recipe.model_dump(include={"name", "gsd_m", "max_gsd_m", "class_names", "selection"}),
            encoder=recipe.encoder.model,
            captioner=recipe.captioner.model,
            classes=[],
            words=known_words + words_in(example.captions for example in self.job.train),
            pieces=self.task.captioner.vocabulary.pieces,
            language_signature=language.signature if language else "",
            trained_from=self.job.fingerprint,
        )
        team.say("calibrating on the held-out images")
        with TemporaryDirectory() as folder:
            path = Path(folder)
            (path / ENCODER).write_bytes(networks.weights_of(self.encoder))
            (path / DECODER).write_bytes(networks.weights_of(self.task.decoder))
            model = finish_model(path, info, self._gallery().without_strays())
            held_out = self._images(self.job.validation, "scenes")
            info, scores = calibrate(model, held_out, recipe.unfamiliar_share)
            (path / CARD).write_text(model_card(self.job, info, scores), encoding="utf-8")
            seal(path, info).publish(self.job.output)
        for decoder, (bleu, cider) in scores.items():
            team.say(f"validation, {decoder}: BLEU-4 {bleu:.3f}, CIDEr {cider:.2f}")
        self._clean_up()

    def _fit_captioner(self, name: str, spec: CaptionerSpec, schedule: Schedule) -> CaptionerTask:
        recipe, hardware = self.recipe.captioner, self.trainer.hardware
        source = self.source if self.source and self.source.info.captioner == spec else None
        vocabulary = networks.load_vocabulary(spec, source.info.pieces if source else [])
        vocabulary = vocabulary.extended(text for e in self.job.train for text in e.captions)
        torch.manual_seed(self.recipe.seed)
        captioner = networks.new_captioner(spec, self.encoder, vocabulary, hardware)
        if source:
            captioner.decoder.grow_from(networks.read_weights((source.path / DECODER).read_bytes()))
        elif self.writer:
            captioner.decoder.grow_from(self.writer.state_dict())
        images = self._images(self.job.validation, "none")
        features = cache_views(self.trainer, "validation", self.encoder, images, 1, self.maps)
        retrieved = self._retrieve(self._embed(features), [""])
        backbone = self.encoder.backbone.requires_grad_() if self.trains_encoder_twice else None
        validation = Material(images, features, retrieved)
        task = CaptionerTask(captioner, backbone, recipe, self._material(), validation)
        if captioner.language and schedule.epochs:
            task.cache_language_states(self.workspace, "language")
        self.trainer.fit(name, task, schedule)
        self.encoder_changed |= self.trains_encoder_twice
        self.encoder.cpu()
        return task

    def _material(self) -> Material:
        images = self._images(self.job.train, self.recipe.captioner.augment)
        return Material(images, self.features, self._retrieve(self.embeddings, self.job.digests))

    def _retrieve(self, embeddings: NDArray[np.float32], digests: list[str]) -> list[list[str]]:
        gallery = self._gallery()
        repeated = digests * (len(embeddings) // len(digests))
        return gallery.captions_of(nearest_others(gallery, embeddings, repeated))

    def _gallery(self) -> Gallery:
        """A starting model's examples stay for as long as its encoder does."""
        written = self.train_examples is not self.job.train
        plain = self.embeddings[: len(self.job.train)]
        author: Author = "model" if written else "dataset"
        gallery = gallery_of(self.train_examples, self.job.digests, plain, author)
        kept = self.source and not self.encoder_changed
        return self.source.gallery().joined(gallery) if self.source and kept else gallery

    def _fit_heads(self, name: str, images: Images, views: int) -> bytes:
        count = len(images.examples)

        def outlier(row: int) -> Tensor:
            return not_ground(images.plain(row * 7919 % count), images.generator(row))

        drawn = min(2000, max(32, count * views // 16))
        outliers = cache_features(self.trainer, f"{name}-outliers", self.encoder, outlier, drawn)
        stride = -(-count * views // _MOST_ROWS_FOR_HEADS)
        ground = self.features.column("pooled", lambda rows: rows[::stride].clone())
        fit_heads(self.encoder, ground, outliers.column("pooled"))
        return networks.weights_of(self.encoder)

    @torch.no_grad()
    def _embed(self, features: Cache) -> NDArray[np.float32]:
        return features.column("pooled", self.encoder.embed).numpy()

    def _images(self, examples: list[Example], augmentation: Augmentation) -> Images:
        size = self.recipe.encoder.model.tile_size
        return Images(examples, size, augmentation, self.recipe.seed, self.job.train)

    def _clean_up(self) -> None:
        if not self.job.scratch.is_local:
            for file in self.logs.glob("*"):
                (self.job.scratch / "logs" / self.job.fingerprint / file.name).publish(file)
            shutil.rmtree(self.workspace.local)
        self.workspace.shared.delete()
