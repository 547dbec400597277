"""From corrected examples to lessons: which changes they teach, and how far each may spread."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from rsic_batch.inference.info import Lesson, ModelInfo
from rsic_batch.inference.lessons import verdicts
from rsic_batch.inference.stage import Floats
from rsic_batch.retrieval.gallery import Gallery
from rsic_batch.training.likeness import Background

Change = tuple[str, str]  # a lesson's action and name


def is_new(info: ModelInfo, action: str, name: str) -> bool:
    """Whether this gives a tag or a class that training did not give the model."""
    if action == "class":
        return name not in info.classes
    trained = [tag.name for tag in info.tagger.tags] if info.tagger else []
    return action == "add" and name not in trained


def novelties(info: ModelInfo, gallery: Gallery) -> dict[str, set[Change]]:
    """By digest: the later examples' new tags and classes. Only a model with tags learns more."""
    later, changes = gallery.later(), {}
    for digest, tags, name in zip(later.digests, later.tags, later.classes, strict=True):
        held = [("add", tag) for tag in tags if info.tagger] + ([("class", name)] if name else [])
        changes[digest] = {change for change in held if is_new(info, *change)}
    return changes


def updated_lessons(
    info: ModelInfo,
    changes: Mapping[str, Iterable[Change]],
    gallery: Gallery,
    surroundings: Floats | None = None,
) -> list[Lesson]:
    """The model's lessons and those of `changes`, which are by the digest of a later example.

    `surroundings` [N, E] are other tiles of the examples' layer. Against those, a lesson learns
    what sets its examples apart there, and not the look of their sensor or town.
    A lesson whose examples are as they were is left as it is.
    """
    lessons: dict[Change, Lesson] = {(each.action, each.name): each for each in info.lessons}
    digests = defaultdict(set, {change: set(each.examples) for change, each in lessons.items()})
    for digest, own in changes.items():
        for change in own:
            digests[change].add(digest)
    later, background, updated = gallery.later(), Background(gallery, surroundings), []
    for (action, name), wanted in sorted(digests.items()):
        lesson = lessons.get((action, name)) or Lesson(action=action, name=name)  # type: ignore[arg-type]
        # A tile that was corrected again may no longer teach this.
        rows = np.flatnonzero(np.isin(later.digests, list(wanted)) & (verdicts(lesson, later) > 0))
        examples = sorted({later.digests[row] for row in rows})
        if examples and examples != lesson.examples:
            test = background.test_for(later.embeddings[rows], not is_new(info, action, name))
            lesson = lesson.model_copy(update={"examples": examples, **test._asdict()})
        updated += [lesson] if examples else []
    return updated
