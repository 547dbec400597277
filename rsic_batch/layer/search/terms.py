"""The words of a query or a caption that carry its meaning."""

import re

_FILLER = """
    a about all along also an and any are area areas around as at be been beside between by can
    close do does each find for from has have here i image images in inside into is it its
    lots many me near nearby next of on one or other photo picture piece please scene see several
    show side sides some that the their them there these they this those tile tiles to very was
    we were what where which while with
"""
FILLER = frozenset(_FILLER.split())

# Land-use words that the sentence encoder knows only in another sense (the Jets are a football
# team to it, and Marina a person), and spellings of one thing.
_SAME_THING = {
    "plane": "airplane aeroplane aircraft airliner jet",
    "harbor": "harbour marina port",
    "overpass": "flyover",
    "runway": "tarmac",
    "baseball": "ballpark",
    "square": "plaza",
    "intersection": "junction",
    "railway": "railroad",
    "freeway": "motorway",
    "roof": "roofed rooftop",
    "center": "centre",
    "gray": "grey",
}
_USUAL_NAME = {other: name for name, others in _SAME_THING.items() for other in others.split()}
# Captions seldom say "houses" where there are most of them.
_IMPLIED = {"residential": "houses", "villa": "houses"}


def content_words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", text.casefold())
    return list(dict.fromkeys(word for word in words if word not in FILLER))


def in_context(words: str) -> str:
    """Alone, "tanks" or "fields" may be anything. In a sentence they are things in a place."""
    return f"there are {words} here"


def with_implied(words: list[str]) -> list[str]:
    return [*words, *(_IMPLIED[stem] for stem in map(_singular, words) if stem in _IMPLIED)]


def usual_word(word: str) -> str:
    stem = _singular(word)
    if stem not in _USUAL_NAME:
        return word
    return _USUAL_NAME[stem] + ("" if stem == word else "s")


def keyword(word: str) -> str:
    """Equal for words that name one thing: "plane", "planes" and "aircraft"."""
    stem = _singular(word)
    return _USUAL_NAME.get(stem, stem)


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return re.sub(r"(?<=ch|sh|ss)es$|(?<=\w\w[^s])s$", "", word)
