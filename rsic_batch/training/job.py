"""One training run, checked and described before any worker starts. Needs no torch."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsic_batch.datasets.example import Example, digest, in_threads
from rsic_batch.datasets.read import read_dataset
from rsic_batch.datasets.words import read_tags
from rsic_batch.errors import InputError
from rsic_batch.inference.folder import FILES, INFO, TEXT_MAP, ModelFolder, open_model
from rsic_batch.models.spec import Tag
from rsic_batch.retrieval.consensus import tidy
from rsic_batch.storage import TEMPORARY_PREFIX, Location, locate
from rsic_batch.training.recipe import Recipe, load_recipe

_FALLBACK_HELD_OUT = 0.1


@dataclass(frozen=True)
class TrainingJob:
    recipe: Recipe
    train: list[Example]
    digests: list[str]  # of `train`
    validation: list[Example]
    pictures: list[Example]  # only to distil on
    tags: tuple[Tag, ...]  # of the datasets, with the words that name them
    output: Location
    source: str | None  # the model to start from
    fingerprint: str

    @property
    def scratch(self) -> Location:
        return locate(f"{self.output}.training")


def plan_job(
    datasets: Sequence[str | Path],
    output: Location,
    recipe: str | Path | Mapping[str, Any] | None,
    from_model: str | Path | None,
) -> TrainingJob:
    source = None if from_model is None else open_model(from_model)
    settings = load_recipe(recipe or ("finetune" if source else "default"), _inherited(source))
    if source and settings.encoder.model != source.info.encoder:
        raise InputError(
            f"The recipe's encoder.model is not that of {from_model}. Leave it out of the recipe."
        )
    examples = read_examples(datasets, settings.class_names)
    pictures = []
    if settings.untagged == "pictures":
        pictures = [e for e in examples if e.split == "train" and not e.labels.tags]
        examples = [e for e in examples if e.labels.tags]
    train, validation = _split(examples, settings)
    if len(train) < 2:
        raise InputError(f"{datasets[0]} has {len(train)} training images. It needs two or more.")
    # Hashing decodes every image, so an unreadable one is found now and not an hour in.
    digests = in_threads(digest, train + validation + pictures)
    tagger = source and source.info.tagger
    tags = read_tags(datasets, train, tagger.tags if tagger else ())
    if settings.encoder.teacher and not settings.encoder.model.embedding_size:
        raise InputError("A recipe with an encoder.teacher needs an encoder.model.embedding_size.")
    if settings.encoder.tutor and not (settings.encoder.teacher and tags):
        raise InputError("An encoder.tutor needs an encoder.teacher, and a dataset with tags.")
    described = [(e.id, e.captions, e.scene_class, e.labels) for e in train + validation], tags
    facts = (
        settings.model_dump_json(exclude={"card"}),
        described,
        digests,
        source and source.fingerprint,
    )
    fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    start = (
        None
        if from_model is None
        else str(from_model if from_model == "starter" else locate(from_model))
    )
    return TrainingJob(
        settings,
        train,
        digests[: len(train)],
        validation,
        pictures,
        tags,
        output,
        start,
        fingerprint,
    )


def read_examples(datasets: Sequence[str | Path], class_names: Mapping[str, str]) -> list[Example]:
    return in_models_form((e for each in datasets for e in read_dataset(each)), class_names)


def in_models_form(examples: Iterable[Example], class_names: Mapping[str, str]) -> list[Example]:
    """With captions in the models' form, classes renamed, and ids distinct."""
    seen: Counter[str] = Counter()

    def cleaned(example: Example) -> Example:
        seen[example.id] += 1
        return replace(
            example,
            id=example.id + (f"#{seen[example.id]}" if seen[example.id] > 1 else ""),
            captions=tuple(map(tidy, example.captions)),
            scene_class=class_names.get(example.scene_class or "", example.scene_class),
        )

    return list(map(cleaned, examples))


def refuse_occupied(output: Location, overwrite: bool) -> None:
    """A folder that holds anything but a model, or part of one, is never written into."""
    names = set() if output.is_file() else {entry.base_name for entry in output.entries()}
    names = {name for name in names if not name.startswith(TEMPORARY_PREFIX)}
    # Publishing goes in the order of FILES, so an interrupted one leaves the first few.
    begun = names - {TEXT_MAP}
    if output.is_file() or not (INFO in names or begun == set(FILES[: len(begun)])):
        raise InputError(f"{output} exists and is not a model. Choose a new folder.")
    if INFO in names and not overwrite:
        raise InputError(f"{output} holds another model. Choose a new folder, or --overwrite.")


def _inherited(source: ModelFolder | None) -> dict[str, Any]:
    if source is None:
        return {}
    info = source.info.model_dump()
    kept = {key: info[key] for key in ("gsd_m", "max_gsd_m", "class_names", "selection")}
    kept |= {"coarse_width_m": info["coarse_width_m"]} if info["coarse_width_m"] else {}
    return kept | {part: {"model": info[part]} for part in ("encoder", "captioner")}


def _split(examples: list[Example], recipe: Recipe) -> tuple[list[Example], list[Example]]:
    train = [example for example in examples if example.split == "train"]
    validation = [example for example in examples if example.split == "val"]
    if validation and recipe.held_out is None:
        return train, validation
    # By a hash of the id, so that an image is held out whichever datasets it is trained with.
    share = recipe.held_out or _FALLBACK_HELD_OUT
    draws = {e.id: hashlib.sha256(f"{recipe.seed} {e.id}".encode()).digest() for e in train}
    held = {id for id, draw in draws.items() if int.from_bytes(draw[:4]) < share * 2**32}
    held = held or set(sorted(draws, key=draws.__getitem__)[:1])
    return [e for e in train if e.id not in held], [e for e in train if e.id in held]
