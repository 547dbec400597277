"""Teach a model by example, with no training."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rsic_batch.datasets.corrections import ChangedRows, Said
from rsic_batch.datasets.example import Example, digest, in_threads
from rsic_batch.datasets.planned import as_captioned
from rsic_batch.datasets.read import read_dataset
from rsic_batch.errors import InputError
from rsic_batch.inference.captions import Captions
from rsic_batch.inference.engine import CaptionEngine
from rsic_batch.inference.folder import CARD, GALLERY, ModelFolder, open_model
from rsic_batch.inference.info import ModelInfo
from rsic_batch.inference.lessons import sketch_of
from rsic_batch.models.lexicon import Lexicon
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.storage import Location, locate, storage_errors
from rsic_batch.training.assemble import gallery_of, with_gallery
from rsic_batch.training.job import in_models_form, refuse_occupied
from rsic_batch.training.lesson_report import Report, TaughtLayer
from rsic_batch.training.lessons import Change, novelties, updated_lessons

logger = logging.getLogger(__name__)

_IMAGES_AT_ONCE = 256


def add_to_gallery(
    dataset: str | Path,
    output: str | Path,
    model: str | Path | None = None,
    overwrite: bool = False,
    layer: str | Path | None = None,
) -> str:
    """Make a copy of `model` that has learnt from the dataset's training images.

    Of an export, only the rows that differ from its layer are taken. `layer` names that if it
    has moved, or for pictures a layer of their surroundings. Returns the new model's location.
    """
    return teach(dataset, output, model, overwrite, layer).model


def teach(
    dataset: str | Path,
    output: str | Path,
    model: str | Path | None = None,
    overwrite: bool = False,
    layer: str | Path | None = None,
) -> Report:
    """As `add_to_gallery`, with all that the command prints."""
    source, target = open_model(model), locate(output)
    refuse_occupied(target, overwrite)
    rows = ChangedRows(source.fingerprint, layer)
    listed = in_models_form(read_dataset(dataset, False, rows), source.info.class_names)
    examples = [_respelt(each, source.info) for each in listed if each.split == "train"]
    if not examples:
        raise InputError(f"{dataset} has only val and test images. Mark some as train.")
    if rows.layer and (maker := rows.layer.manifest.model).fingerprint != source.fingerprint:
        message = "The layer is by the model %s, but %s is taught. --model chooses another."
        logger.warning(message, maker.name, source.info.name)

    added, changes = _corrections(source, examples, rows)
    gallery = source.gallery().joined(added)
    for own, new in novelties(source.info, gallery).items():
        changes[own] = changes.get(own, set()) | new
    taught = TaughtLayer.of(rows.layer, source, list(map(_tile_id, examples)), added.embeddings)
    lessons = updated_lessons(source.info, changes, gallery, taught.sample() if taught else None)
    update = {"name": target.name, "trained_from": "", "lessons": lessons}
    info = source.info.model_copy(update=update)

    learnt = [lesson for lesson in lessons if lesson not in source.info.lessons]
    effect = taught.effect(source, info, gallery) if taught else None
    report = Report(str(target), len(added), rows.rows, learnt, effect)
    with storage_errors("write to", target):
        _publish(source, info, gallery, report, target)
        report.publish_picture()
    return report


def _respelt(example: Example, info: ModelInfo) -> Example:
    """A class that the model has, in whatever letter case, is that class."""
    spellings = {name.casefold(): name for name in info.scene_classes}
    name = spellings.get((example.scene_class or "").casefold(), example.scene_class)
    return replace(example, scene_class=name)


def _tile_id(example: Example) -> str:
    return example.id.partition("/")[2]


def _corrections(
    source: ModelFolder, examples: Sequence[Example], rows: ChangedRows
) -> tuple[Gallery, dict[str, set[Change]]]:
    """The examples as a gallery, and by digest how each differs from what was said of it."""
    engine, size = CaptionEngine(source, "retrieval"), source.info.tile_size
    batches, sketches = [], list[bytes]()
    for first in range(0, len(examples), _IMAGES_AT_ONCE):
        batch = examples[first : first + _IMAGES_AT_ONCE]
        tiles = as_captioned(batch, size)
        batches.append(engine(np.stack(tiles), [each.labels.width_m or 0 for each in batch]))
        sketches += map(sketch_of, tiles)
    found, digests = Captions.concatenate(batches), in_threads(digest, examples)

    lexicon, changes, tags, vouched = Lexicon(source.info.lexicon), {}, [], []
    outputs = map(Said.of, found.caption, found.scene_class, found.tags)
    for example, own, output in zip(examples, digests, outputs, strict=True):
        stored, caption = rows.said.get(_tile_id(example)), example.captions[0]
        has_tags = bool(example.labels.tags or (stored and stored.tags))
        tags.append(list(example.labels.tags) if has_tags else sorted(lexicon.named(caption)))
        wanted = Said(caption, example.scene_class, frozenset(tags[-1]))
        # A map's row began with the model's tags. A table may list only the one that it teaches.
        found_changes = _changes(stored or output, wanted, has_tags and bool(example.cut))
        changes[own] = {each for each in found_changes if source.info.tagger or each[0] == "class"}
        is_rewritten = stored is not None and stored.caption != caption
        vouched.append(is_rewritten or not example.cut or _tile_id(example) in rows.checked)
    added = gallery_of(examples, digests, found.embedding, "correction", source.info.coarse_width_m)
    return replace(added, tags=tags, sketches=sketches, vouched=vouched), changes


def _changes(said: Said, wanted: Said, lists_all_tags: bool) -> set[Change]:
    changes = {("add", tag) for tag in wanted.tags - said.tags}
    if lists_all_tags:
        changes |= {("remove", tag) for tag in said.tags - wanted.tags}
    if wanted.scene_class and wanted.scene_class != said.scene_class:
        changes.add(("class", wanted.scene_class))
    return changes


def _publish(
    source: ModelFolder, info: ModelInfo, gallery: Gallery, report: Report, target: Location
) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder)
        for name in source.info.checksums.keys() - {GALLERY}:
            shutil.copyfile(source.path / name, path / name)
        lines = "\n".join(f"- {line}" for line in report.lines())
        card = f"# {target.name}\n\n{source.info.name}, taught by example.\n\n{lines}\n"
        (path / CARD).write_text(
            card + f"\n{source.card()}".replace("\n#", "\n##"), encoding="utf-8"
        )
        with_gallery(path, info, gallery).publish(target)
