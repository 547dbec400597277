"""From rows as they were written to one example an image, with every fault noted."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from rsic_batch.datasets.example import Cut, Example
from rsic_batch.datasets.files import ImageFinder
from rsic_batch.datasets.rows import Problem, Row
from rsic_batch.datasets.splits import SPLITS, parse_split, seeded_split
from rsic_batch.errors import InputError
from rsic_batch.storage import Location

_GAPS = re.compile(r"[\s\x00-\x1f]+")  # Spaces, line breaks and other control characters


@dataclass
class Dataset:
    examples: list[Example] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    seeded_split: bool = False


def assemble(rows: list[Row], root: Location, hold_out: bool) -> Dataset:
    """Where only some images name a split, the others are for training."""
    dataset = Dataset(seeded_split=hold_out and not any(row.split for row in rows))
    groups = _by_image(rows, ImageFinder(root), dataset.problems)
    names = _short_names({image for image, _ in groups})
    for (image, _), group in groups.items():
        name = f"{root.name}/{group[0].tile_id or names[image]}"
        if example := _example(name, image, group, dataset.problems):
            dataset.examples.append(example)
    if dataset.seeded_split:
        # By the images' names alone, so that the split survives a move to another folder.
        splits = seeded_split(names[each.image] for each in dataset.examples)
        dataset.examples = [replace(e, split=splits[names[e.image]]) for e in dataset.examples]
    return dataset


def _by_image(
    rows: list[Row], finder: ImageFinder, problems: list[Problem]
) -> dict[tuple[str, Cut | None], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        try:
            if not row.image:
                raise InputError("the caption has no image. Name one, or remove the row.")
            groups[row.image if row.cut else finder.find(row.image).url, row.cut].append(row)
        except InputError as error:
            problems.append(Problem("missing image", row.origin, str(error)))
    return groups


def _short_names(images: set[str]) -> dict[str, str]:
    """File names where those differ, and otherwise paths from the folder that holds them all."""
    names = {image: posixpath.basename(image) for image in images}
    if len(set(names.values())) == len(images):
        return names
    shared = len(posixpath.commonprefix([image.split("/") for image in images]))
    return {image: "/".join(image.split("/")[shared:]) for image in images}


def _example(name: str, image: str, rows: list[Row], problems: list[Problem]) -> Example | None:
    captions = []
    for row in rows:
        worded = [text for text in row.captions if any(map(str.isalnum, text))]
        captions += [_GAPS.sub(" ", text).strip() for text in worded]
        if not worded or len(worded) < len(row.captions):
            message = f"{row.tile_id or row.image} has an empty caption, which is left out."
            problems.append(Problem("empty caption", row.origin, message, is_error=False))
        if row.split and not parse_split(row.split):
            message = f"{row.split!r} is no split. Use one of {', '.join(SPLITS)}."
            problems.append(Problem("unknown split", row.origin, message))

    splits = {split: row for row in rows if (split := parse_split(row.split))}
    classes = {row.scene_class: row for row in rows if row.scene_class}
    tags = {";".join(row.labels.tags): row for row in rows if row.labels.tags}
    for kind, named in (("split", splits), ("class", classes), ("tags", tags)):
        if len(named) > 1:
            (one, first), (other, second), *_ = named.items()
            message = (
                f"{second.image} has the {kind} {other!r} here, but {one!r} at {first.origin}. "
                "Give it one."
            )
            problems.append(Problem(f"conflicting {kind}", second.origin, message))
    if not captions:
        return None
    scene_class, split = next(iter(classes), None), next(iter(splits), SPLITS[0])
    first, labels = rows[0], next(iter(tags.values()), rows[0]).labels
    return Example(
        name, tuple(captions), scene_class, split, image, first.origin, first.cut, labels
    )
