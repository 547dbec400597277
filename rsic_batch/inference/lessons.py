"""After the five stages: what users have taught a model. An untaught model skips it.

A corrected tile is known by its pixels, and gets its correction. Lessons spread to other tiles by
their embeddings alone, so their effect on a layer can be told without captioning it again.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit

from rsic_batch.inference.captions import Captions, tag_cells, tags_in
from rsic_batch.inference.info import Lesson, ModelInfo
from rsic_batch.inference.stage import Floats, Stage, timed
from rsic_batch.models.lexicon import JOINING, Lexicon, plain_tag
from rsic_batch.retrieval.gallery import Gallery

Row = dict[str, Any]  # a tile's values in the layer's columns `REVISED`
REVISED = [
    "caption",
    "confidence",
    "scene_class",
    "tags",
    "tag_probabilities",
    "neighbour_id",
    "neighbour_caption",
    "similarity",
]

_SKETCH_SIDE = 12
_MAY_BE_THE_SAME = 0.9  # One tile's embeddings in int8 and in float32 have a cosine of 0.98.
# How far resampling may move a cell of a sketch: in levels, and as a share of the tile's contrast.
_LEVELS, _OF_CONTRAST = 1.0, 0.08


def sketch_of(tile: NDArray[np.uint8]) -> bytes:
    """A tile's mean colours on a coarse grid. Unlike a hash, it survives resampling."""
    return Image.fromarray(tile).resize((_SKETCH_SIDE,) * 2, Image.Resampling.BOX).tobytes()


class Hit(NamedTuple):
    """A lesson that applies to a tile."""

    lesson: Lesson
    chance: float
    example: int  # the lesson's nearest, among `examples`
    similarity: float


class Lessons(Stage):
    """`examples` are the gallery's later ones, with their embeddings."""

    def __init__(self, info: ModelInfo, examples: Gallery) -> None:
        self._lessons = [lesson for lesson in info.lessons if lesson.weight]
        self._examples = examples
        self._checkable = set(info.tags)
        # Shortening a caption keeps only what has a name, so new classes need one too.
        classes = {each.name for each in info.lessons if each.action == "class"} - self._checkable
        self._lexicon = Lexicon([*info.lexicon, *map(plain_tag, sorted(classes))])
        self._vectors = examples.embeddings.astype(np.float32)
        self._weights = [np.array(lesson.weight, np.float32) for lesson in self._lessons]
        self._corrected = np.flatnonzero(list(map(bool, examples.sketches)))
        # For each lesson: the examples that it was learnt from, and those that speak against it.
        self._for = [np.isin(examples.digests, lesson.examples) for lesson in self._lessons]
        self._against = [verdicts(lesson, examples) < 0 for lesson in self._lessons]

    @timed
    def __call__(self, tiles: NDArray[np.uint8], embeddings: Floats, found: Captions) -> Captions:
        columns = {name: getattr(found, name).copy() for name in REVISED}
        hits, same = self.hits(embeddings), self._recognised(tiles, embeddings)
        for tile in hits.keys() | same.keys():
            row = {name: values[tile] for name, values in columns.items()}
            row = self.revised(row, hits.get(tile, []))
            row = self._as_corrected(row, *same[tile]) if tile in same else row
            for name, values in columns.items():
                values[tile] = row[name]
        kept = np.equal(columns["caption"], found.caption)
        return replace(found, **columns, from_decoder=found.from_decoder & kept)

    def hits(self, embeddings: Floats) -> dict[int, list[Hit]]:
        """For the tiles [N, E] that any lesson applies to: those lessons, the surest last."""
        hits = defaultdict(list)
        for lesson, weight, own, against in zip(
            self._lessons, self._weights, self._for, self._against, strict=True
        ):
            odds = embeddings @ weight + lesson.bias
            for tile in np.flatnonzero(odds > 0).tolist():
                similarities = self._vectors @ embeddings[tile]
                nearest = int(np.where(own | against, similarities, -np.inf).argmax())
                if own[nearest]:
                    chance, similarity = float(expit(odds[tile])), float(similarities[nearest])
                    hits[tile].append(Hit(lesson, chance, nearest, similarity))
        return {tile: sorted(each, key=lambda hit: hit.chance) for tile, each in hits.items()}

    def revised(self, row: Row, hits: Sequence[Hit]) -> Row:
        """The row once these lessons are applied. Its confidence never rises."""
        row, tags, removed = dict(row), tags_in(row["tags"], row["tag_probabilities"]), set()
        before = dict(tags)
        for lesson, chance, _, _ in hits:
            if lesson.action == "add":
                tags.setdefault(lesson.name, chance)
            elif lesson.action == "remove" and lesson.name in tags:
                del tags[lesson.name]
                removed.add(lesson.name)
        if tags != before:
            tags = dict(sorted(tags.items(), key=lambda tag: -tag[1]))
            row["tags"], row["tag_probabilities"] = tag_cells(tags)

        caption, classes = row["caption"], [hit for hit in hits if hit.lesson.action == "class"]
        if classes and (hit := classes[-1]).lesson.name != row["scene_class"]:
            row["scene_class"] = name = hit.lesson.name
            row["confidence"] = min(row["confidence"], hit.chance)
            if self._examples.vouched[hit.example]:
                row |= self._guided_by(hit.example, hit.similarity)
                caption = self._borrowed(row["neighbour_caption"], [*tags, name])
        elif row["scene_class"] in removed:
            row["scene_class"] = next(iter(tags), None)
        if removed & self._lexicon.named(caption):
            caption = self._without(caption, removed) or row["scene_class"] or "ground"
        return row | {"caption": caption}

    def _borrowed(self, caption: str, tags: list[str]) -> str:
        """An example's caption for a tile with these tags. Its subject names the class."""
        lexicon = self._lexicon
        words = dropwhile(JOINING.__contains__, lexicon.split(caption))
        subject = " ".join(takewhile(lambda word: word not in JOINING, words))
        unseen = self._checkable - lexicon.truths(tags) - lexicon.named(subject)
        shorter = self._without(caption, unseen)
        return shorter if subject in shorter else subject

    def _without(self, caption: str, tags: set[str]) -> str:
        """Less the things that name these tags. It may be empty."""
        named = self._lexicon.named
        if not named(caption) & tags:
            return caption
        allowed = {phrase for phrase in self._lexicon.split(caption) if not named(phrase) & tags}
        return self._lexicon.shortened(caption, allowed)

    def _recognised(
        self, tiles: NDArray[np.uint8], embeddings: Floats
    ) -> Mapping[int, tuple[int, float]]:
        """For each tile that was itself corrected: its example, and their similarity."""
        similarities, same = embeddings @ self._vectors[self._corrected].T, {}
        for tile in np.flatnonzero((similarities >= _MAY_BE_THE_SAME).any(1)).tolist():
            # The latest first, so that it wins a tie.
            near = np.flatnonzero(similarities[tile] >= _MAY_BE_THE_SAME)[::-1]
            sketches = [sketch_of(tiles[tile])]
            sketches += [self._examples.sketches[row] for row in self._corrected[near]]
            cells = np.frombuffer(b"".join(sketches), np.uint8).reshape(len(sketches), -1, 3)
            gaps = abs(cells[1:].astype(int) - cells[0]).max((1, 2))
            if gaps.min() <= _LEVELS + _OF_CONTRAST * np.ptp(cells[0], axis=0).max():
                best = near[gaps.argmin()]
                same[tile] = int(self._corrected[best]), float(similarities[tile, best])
        return same

    def _as_corrected(self, row: Row, example: int, similarity: float) -> Row:
        examples, found = self._examples, tags_in(row["tags"], row["tag_probabilities"])
        tags, chances = tag_cells({tag: found.get(tag, 1.0) for tag in examples.tags[example]})
        return self._guided_by(example, similarity) | {
            "caption": examples.captions[example][0],
            "confidence": 1.0 if examples.vouched[example] else row["confidence"],
            "scene_class": examples.classes[example] or row["scene_class"],
            "tags": tags,
            "tag_probabilities": chances,
        }

    def _guided_by(self, example: int, similarity: float) -> Row:
        return {
            "neighbour_id": self._examples.ids[example],
            "neighbour_caption": self._examples.captions[example][0],
            "similarity": min(similarity, 1.0),
        }


def verdicts(lesson: Lesson, examples: Gallery) -> NDArray[np.int8]:
    """For each example: 1 if its labels agree with the lesson, -1 if not, 0 if it has no class."""
    if lesson.action == "class":
        known = {lesson.name: 1, None: 0}
        return np.array([known.get(name, -1) for name in examples.classes], np.int8)
    holds = np.array([lesson.name in tags for tags in examples.tags], bool)
    return np.where(holds == (lesson.action == "add"), 1, -1).astype(np.int8)
