import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

from rsic_batch.errors import InputError
from rsic_batch.evaluation import java, learned, overlap
from rsic_batch.evaluation.estimate import Corpus, Unavailable, estimate_mean
from rsic_batch.evaluation.metrics import METRICS, MetricModels, choose_metrics, score_captions

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")

REFERENCES = [
    ["two boats lie at a pier", "a small harbor with boats"],
    ["a road runs through dense woods"],
    ["rows of crops in a field", "a green field"],
]
CAPTIONS = ["two boats lie at a pier", "a street runs through the woods", "a field of crops"]
CORPUS = Corpus({"ours": CAPTIONS}, REFERENCES)

sentences = st.lists(st.sampled_from("abc"), max_size=9).map(" ".join)


def keyed(captions, references):
    return dict(enumerate(references)), {i: [text] for i, text in enumerate(captions)}


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), min_size=1))
def test_bleu_is_pycocoevalcaps(images):
    captions, references = map(list, zip(*images, strict=True))
    expected, _ = Bleu(4).compute_score(*keyed(captions, references), verbose=0)
    corpus = Corpus({"ours": captions}, references)
    found = [overlap.bleu(corpus, order)["ours"].value for order in (1, 2, 3, 4)]
    # It adds 1e-15 to counts of zero, which shows after a fourth root.
    assert all(
        ours == pytest.approx(theirs, abs=1e-6 if ours else 0.04)
        for ours, theirs in zip(found, expected, strict=True)
    )


def test_an_interval_is_as_wide_as_theory_says():
    values = np.random.default_rng(1).normal(3, 2, size=400)
    found = estimate_mean(values)
    assert found.value == pytest.approx(values.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_quick_scores_ignore_case_and_stops():
    bleu, cider, each = overlap.quick_scores([f"{c.upper()} ." for c in CAPTIONS], REFERENCES)
    assert bleu == pytest.approx(overlap.bleu(CORPUS, 4)["ours"].value)
    assert cider == pytest.approx(overlap.cider(CORPUS)["ours"].value) == each.mean()


@needs_java
def test_the_tokeniser_is_pycocoevalcaps_but_no_line_break_shifts_it():
    texts = ["It's a (big), L-shaped pier.", "", "...", 'Two "caf\u00e9s"; 1,000 cars!']
    expected = PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
    assert java.ptb_tokens(["a\rb\u2028c\x0cd", *texts]) == ["a b c d", *expected]


@needs_java
def test_meteor_is_pycocoevalcaps(monkeypatch):
    scorer = Meteor()  # Shared, since it is slow to start.
    monkeypatch.setattr(java, "Meteor", lambda: scorer)
    found = java.meteor(CORPUS)["ours"]
    assert found.value == pytest.approx(scorer.compute_score(*keyed(CAPTIONS, REFERENCES))[0])
    assert found.low < found.value < found.high


@needs_java
def test_spice_with_broken_models_is_unavailable(tmp_path):
    for name in java.CORENLP_JARS:
        (tmp_path / name).touch()
    with pytest.raises(Unavailable, match=r"Java failed: .*edu.stanford.nlp"):
        java.spice(CORPUS, tmp_path)


def test_what_cannot_run_is_unavailable_with_its_reason(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = score_captions(CORPUS.captions, REFERENCES, METRICS, MetricModels(str(tmp_path)))
    assert list(result.scores["ours"]) == [*choose_metrics(["bleu"]), "ROUGE-L", "CIDEr"]
    assert "Java" in result.unavailable["METEOR"]
    assert "Java" in result.tokeniser
    assert "--spice" in result.unavailable["SPICE"]
    assert "--bleurt" in result.unavailable["BLEURT"]
    assert "could not be loaded" in result.unavailable["BERTScore"]
    one = score_captions({"ours": CAPTIONS[:1]}, REFERENCES[:1], ["CIDEr"], MetricModels())
    assert "two or more" in one.unavailable["CIDEr"]


def test_metrics_are_chosen_by_name():
    assert choose_metrics(["cider", " Bleu-4", "rouge"]) == ["BLEU-4", "ROUGE-L", "CIDEr"]
    with pytest.raises(InputError, match="'cidre' is no metric"):
        choose_metrics(["cidre"])


@pytest.fixture(scope="module")
def tiny_bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    words = {word for texts in (CAPTIONS, *REFERENCES) for text in texts for word in text.split()}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
    BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        initializer_range=0.5,
        num_labels=1,
    )
    BertForSequenceClassification(config).save_pretrained(folder)
    return str(folder)


def test_bertscore_is_one_for_any_reference_and_zero_for_silence(tiny_bert):
    systems = {"copy": [texts[-1] for texts in REFERENCES], "ours": CAPTIONS, "mute": [""] * 3}
    scores = learned.bertscore(Corpus(systems, REFERENCES), tiny_bert)
    assert scores["copy"].value == pytest.approx(1)
    assert scores["mute"].value == 0 < scores["ours"].value < 0.99


def test_bleurt_takes_the_best_reference(tiny_bert):
    def score(*references):
        return learned.bleurt(Corpus({"x": CAPTIONS[:1]}, [list(references)]), tiny_bert)["x"].value

    each = [score(text) for text in REFERENCES[2]]
    assert abs(each[0] - each[1]) > 1e-3
    assert score(*REFERENCES[2]) == pytest.approx(max(each), abs=1e-5)
