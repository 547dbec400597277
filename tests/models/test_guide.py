"""Whatever the decoder would say, the guide keeps it to the constraint."""

from itertools import pairwise

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from rsic_batch.models.decoder.beam_search import beam_search
from rsic_batch.models.decoder.guide import BONUS, OMISSION, Constraint, Guided, PhraseTrie
from rsic_batch.models.decoder.vocabulary import Vocabulary
from rsic_batch.models.lexicon import PLAIN
from rsic_batch.models.spec import Tag, TaggerSpec

THINGS = {"car park": "parking", "park": "park", "parks": "park", "greenhouses": "greenhouses"}
DESCRIBING = ["green", "leafless", "leafy"]
TAGS = Tag("parking", "car park"), Tag("park", "(?<!car )parks?"), Tag("greenhouses", "greenhouses")
SPEC = TaggerSpec(TAGS, (), (*THINGS, *DESCRIBING))
# Words that share their first pieces, and pieces that could be glued into no word at all.
PIECES = ["<unk>", "_of", "_and", "_car", "_park", "s", "_green", "house", "_leaf", "less", "y"]


@pytest.fixture(scope="module")
def vocabulary():
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=0))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace("_"), decoders.Metaspace("_")
    return Vocabulary(backend, range(1, len(PIECES)))


class Babbler:
    def __init__(self, words, seed, tiles):
        generator = torch.Generator().manual_seed(seed)
        self.table = (torch.randn(words, words, generator=generator) / 4).log_softmax(1)
        self.tiles = torch.arange(tiles)

    def step(self, tokens):
        return self.table[tokens].clone()

    def keep(self, rows):
        self.tiles = self.tiles[rows]


def search(vocabulary, seed, constraints):
    model = Babbler(len(vocabulary), seed, len(constraints))
    trie = PhraseTrie(SPEC, vocabulary, torch.device("cpu"))
    return vocabulary.sentences(*beam_search(Guided(model, trie, constraints), 16, 30, 4))


@settings(max_examples=40)
@given(
    st.integers(0, 1000),
    st.sets(st.sampled_from(sorted(THINGS)), min_size=1, max_size=2),
    st.sets(st.sampled_from(DESCRIBING)),
)
def test_only_what_is_seen_is_said_and_each_omission_costs(vocabulary, seed, things, describing):
    tags = sorted({THINGS[thing] for thing in things})
    (found,) = search(vocabulary, seed, [Constraint(tags, things | describing)])
    assume(found)  # A babbler may run out of tokens first.
    table = Babbler(len(vocabulary), seed, 1).table
    for sentence, score in found.items():
        words = sentence.replace("car park", "car_park").split()
        said = [word.replace("_", " ") for word in words if word not in PLAIN]
        assert set(said) <= things | describing
        assert words[0] not in PLAIN and words[-1].replace("_", " ") in things
        assert not any({first, second} <= PLAIN for first, second in pairwise(words))
        assert len({THINGS.get(phrase, phrase) for phrase in said}) == len(said)
        (tokens,) = vocabulary.encode([sentence], 30)
        omitted = set(tags) - {THINGS.get(phrase) for phrase in said}
        bias = BONUS * len(said) - OMISSION * len(omitted)
        assert score == pytest.approx(float(table[tokens[:-1], tokens[1:]].sum()) + bias, abs=1e-3)


def test_a_tile_with_no_constraint_is_free(vocabulary):
    _, free = search(vocabulary, 0, [Constraint(["park"], ["park"]), None])
    (plain,) = vocabulary.sentences(*beam_search(Babbler(len(vocabulary), 0, 1), 16, 30, 4))
    assert free == plain
