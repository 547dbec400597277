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


def novelties(info: ModelInfo, gallery: Gallery) -> dict[str, set[Change]]:
    """By digest: the later examples' tags and classes that training did not give the model."""
    later, tags = gallery.later(), {tag.name for tag in info.tagger.tags} if info.tagger else set()
    changes = {}
    for digest, own, name in zip(later.digests, later.tags, later.classes, strict=True):
        changes[digest] = {("add", tag) for tag in own if info.tagger and tag not in tags}
        if name and name not in info.classes:
            changes[digest].add(("class", name))
    return changes


def updated_lessons(
    earlier: Iterable[Lesson],
    changes: Mapping[str, Iterable[Change]],
    gallery: Gallery,
    surroundings: Floats | None = None,
) -> list[Lesson]:
    """The `earlier` lessons and those of `changes`, which are by the digest of a later example.

    `surroundings` [N, E] are other tiles of the examples' layer. Against those, a lesson learns
    what sets its examples apart there, and not the look of their sensor or town.
    A lesson whose examples are as they were is left as it is.
    """
    lessons: dict[Change, Lesson] = {(each.action, each.name): each for each in earlier}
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
            weight, bias = background.test_for(later.embeddings[rows])
            fitted = {"examples": examples, "weight": weight.round(4).tolist(), "bias": bias}
            lesson = lesson.model_copy(update=fitted)
        updated += [lesson] if examples else []
    return updated
