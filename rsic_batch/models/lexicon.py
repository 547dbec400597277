"""Which tags a caption names, whether that is true, and how to say less. Needs no torch.

A caption is a series of *phrases*: the name of a thing ("swimming pool"), a describing word
("leafless"), or a plain word ("and"), which claims nothing.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from rsic_batch.models.spec import Tag

ARTICLES = {"a", "an", "the"}
_NEUTRAL = {",", "and", "with", "by", "beside", "along", "among", "near"}
PLAIN = ARTICLES | _NEUTRAL | {"of", "in", "on", "at"}
JOINING = PLAIN | {"to", "its", "from", "into", "onto", "over", "under", "through", "across"}
JOINING |= {"between", "around", "amid", "next", "behind", "below", "above", "past", "inside"}
_BACKGROUND = {"trees", "road", "track"}  # Second in a tile's tags, these are not what it shows.
_WORD = re.compile(r"\ba few\b|\w+(?:['-]\w+)*|\S")
_REMEMBERED = 1 << 15
_FEWEST_USES = {True: 4, False: 12}  # of a thing's name, and of a describing word
_SMALL_DATASET = 1000


def plain_tag(name: str) -> Tag:
    """A tag that is named by its own name alone, singular or plural."""
    return Tag(name, re.escape(name.removesuffix("s")) + "(e?s)?")


class Lexicon:
    def __init__(self, tags: Sequence[Tag]) -> None:
        self.tags = [tag.name for tag in tags]
        self.true_of = {tag.name: {tag.name, *tag.also_true_of} for tag in tags}
        self._patterns = {tag.name: re.compile(rf"\b(?:{tag.words})\b") for tag in tags}
        self.named = lru_cache(_REMEMBERED)(self._named)
        self.outline = lru_cache(_REMEMBERED)(self._outline)
        self._shortened = lru_cache(_REMEMBERED)(self._shorten)
        self.describing = lru_cache(_REMEMBERED)(self._describing)
        self.split = lru_cache(_REMEMBERED)(self._split)

    def truths(self, present: Iterable[str]) -> set[str]:
        """The tags that can truly be named where these are present."""
        present = set(present)
        return {tag for tag in self.tags if self.true_of[tag] & present}

    def leads(self, tags: Sequence[str]) -> set[str]:
        """The tags that name what a tile shows, given its own, most prominent first."""
        return self.truths({*tags[:1], *(set(tags[1:2]) - _BACKGROUND)})

    def score(self, caption: str, tags: Sequence[str], maybe: Sequence[str]) -> tuple[bool, float]:
        """`true`, if it names the main thing and nothing absent; `covers`, the share it names."""
        said = self.named(caption)
        true = bool(said & self.leads(tags)) and said <= self.truths([*tags, *maybe])
        return true, sum(tag in said for tag in tags) / len(tags)

    def common_phrases(self, captions: Sequence[Sequence[str]]) -> tuple[str, ...]:
        """Those that enough images' captions use for a tagger to learn, and each tag's usual."""
        uses = Counter(p for each in captions for p in {p for c in each for p in self.split(c)})
        scale = min(1, len(captions) / _SMALL_DATASET)
        common = {p for p, n in uses.items() if n >= scale * _FEWEST_USES[bool(self.named(p))]}
        usual = {self.named(p): p for p in sorted(uses, key=lambda p: (uses[p], p))}
        common |= {phrase for tags, phrase in usual.items() if len(tags) == 1}
        return tuple(sorted(common - PLAIN))

    def shortened(self, caption: str, allowed: Collection[str]) -> str:
        """Less the phrases that are not `allowed`, and what hangs on them. It may be empty."""
        return self._shortened(
            caption, frozenset(filter(allowed.__contains__, self.split(caption)))
        )

    def plain(self, caption: str) -> str:
        """With no describing word."""
        return self.shortened(caption, set(filter(self.named, self.split(caption))))

    def _outline(self, caption: str) -> tuple[frozenset[str], int]:
        """The tags of the first thing that it names, and the number of its describing words."""
        named = [self.named(phrase) for phrase in self.split(caption) if phrase not in JOINING]
        return next(filter(None, named), frozenset()), named.count(frozenset())

    def _describing(self, caption: str) -> list[str]:
        """The words that may be describing words, without the cost of `split`."""
        return [w for w in _WORD.findall(caption) if w not in JOINING and not self.named(w)]

    def _shorten(self, caption: str, phrases: frozenset[str]) -> str:
        allowed = phrases.__contains__
        clauses = list(self._clauses(self.split(caption)))
        kept: list[list[str]] = []
        owed: list[str] | None = None  # the joining words of a clause that was dropped
        for place, (joining, words) in enumerate(clauses):
            things = [word for word in words if self.named(word)]
            following = clauses[place + 1][1] if place + 1 < len(clauses) else []
            # With no thing of its own, a clause leans on the next: "rows of", "green and".
            needed = things or words + following
            links = [word for word in joining if word not in ARTICLES]
            if owed is not None and links in (["and"], ["of"], [","]):
                joining = owed + joining[1:]
            elif not links:  # A verb joined them, and went with the clause before.
                joining = ["near", *joining]
            joining = joining if kept else [word for word in joining if word in ARTICLES]
            if not all(word in PLAIN or allowed(word) for word in joining):
                joining = ["near", *(word for word in joining if word in ARTICLES)]
            if all(map(allowed, needed)):
                last = max(i for i, word in enumerate(words) if word in (things or words))
                kept.append(joining + list(filter(allowed, words[: last + 1])))
                owed = None
            else:
                owed = links if links and set(links) <= _NEUTRAL else ["near"]
        while kept and not any(map(self.named, kept[-1])) and len(kept) < len(clauses):
            kept.pop()
        text = " ".join(word for clause in kept for word in clause).replace(" ,", ",")
        if len(kept) < len(clauses) and kept and kept[-1][0] == "," and kept[-1][1] not in _NEUTRAL:
            text = " and".join(text.rsplit(",", 1))
        text = re.sub(r"\ban (?=[^aeiouh])", "a ", text)
        return re.sub(r"\ba (?=[aeio]|u(?!ni|s))", "an ", text)

    def _named(self, text: str) -> frozenset[str]:
        text = text.lower()
        return frozenset(tag for tag, words in self._patterns.items() if words.search(text))

    def _split(self, caption: str) -> tuple[str, ...]:
        """The caption's phrases. A thing's name runs to the end of its noun: "solar panels"."""
        spans = [
            m.span() for tag in self.named(caption) for m in self._patterns[tag].finditer(caption)
        ]
        phrases: list[str] = []
        in_name = False
        for match in _WORD.finditer(caption):
            word, (start, end) = match[0], match.span()
            names = any(first < end and start < last for first, last in spans)
            inside = any(first < start < last for first, last in spans)
            # "bare branches" and "dark pools" hold words that would name a thing on their own.
            disarmed = not names and bool(self.named(word))
            leans_back = disarmed and bool(phrases) and not self.named(f"{phrases[-1]} {word}")
            verb = word.endswith(("ed", "ing", "cut")) and not self._qualifies(caption[end:])
            ends = word in JOINING or not word[0].isalnum() or (verb and not names)
            if inside or leans_back or (in_name and not ends):
                phrases[-1] += f" {word}"
                in_name = True
            else:
                phrases.append(word)
                in_name = names or disarmed
        return tuple(phrases)

    def _qualifies(self, rest: str) -> bool:
        """Whether a participle before these words is an adjective: "bare ploughed fields"."""
        following = rest.split()[:1]
        return bool(following and self.named(following[0]))

    @staticmethod
    def _clauses(phrases: Collection[str]) -> Iterable[tuple[list[str], list[str]]]:
        """Each run of other phrases, with the joining words before it."""
        joining: list[str] = []
        for joins, run in groupby(phrases, JOINING.__contains__):
            if joins:
                joining = list(run)
            else:
                yield joining, list(run)
