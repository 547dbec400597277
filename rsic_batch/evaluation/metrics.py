"""Every caption metric behind one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rsic_batch.errors import InputError
from rsic_batch.evaluation import java, learned, overlap
from rsic_batch.evaluation.estimate import Corpus, Estimate, Scores, Unavailable

BLEU = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4")
METRICS = (*BLEU, "METEOR", "ROUGE-L", "CIDEr", "SPICE", "BERTScore", "BLEURT")
BERTSCORE_MODEL = "distilbert/distilbert-base-uncased"


@dataclass(frozen=True)
class MetricModels:
    """What the learned metrics run: hub names or folders, and a folder of CoreNLP jars."""

    bertscore: str = BERTSCORE_MODEL
    bleurt: str | None = None
    spice: Path | None = None


@dataclass
class CaptionScores:
    tokeniser: str
    scores: dict[str, dict[str, Estimate]]  # by system, then by metric
    unavailable: dict[str, str] = field(default_factory=dict)  # the reason, by metric


def choose_metrics(names: Sequence[str] | None) -> list[str]:
    """The metrics so named, in any letter case: "bleu" is all four, and None is every metric."""
    if names is None:
        return list(METRICS)
    chosen = set()
    for name in names:
        wanted = name.strip().lower()
        matches = [each for each in METRICS if wanted in (each.lower(), each.lower().split("-")[0])]
        if not matches:
            raise InputError(f"{name!r} is no metric. Choose among {', '.join(METRICS)}.")
        chosen.update(matches)
    return [metric for metric in METRICS if metric in chosen]


def score_captions(
    captions: Mapping[str, Sequence[str]],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str],
    models: MetricModels,
) -> CaptionScores:
    """Score each system's captions, one an image, against the images' references."""
    corpus, tokeniser = _tokenise(captions, references)
    result = CaptionScores(tokeniser, {system: {} for system in captions})
    for metric in metrics:
        try:
            for system, estimate in _run(metric, corpus, models).items():
                result.scores[system][metric] = estimate
        except Unavailable as reason:
            result.unavailable[metric] = str(reason)
    return result


def _tokenise(
    captions: Mapping[str, Sequence[str]], references: Sequence[Sequence[str]]
) -> tuple[Corpus, str]:
    texts = sorted({text for group in (*captions.values(), *references) for text in group})
    try:
        tokenised, tokeniser = java.ptb_tokens(texts), "PTB"
    except Unavailable as reason:
        tokenised = [overlap.plain_tokens(text) for text in texts]
        tokeniser = f"plain words, in place of PTB ({reason})"
    tokens = dict(zip(texts, tokenised, strict=True))
    corpus = Corpus(
        {system: [tokens[text] for text in group] for system, group in captions.items()},
        [[tokens[text] for text in group] for group in references],
    )
    return corpus, tokeniser


def _run(metric: str, corpus: Corpus, models: MetricModels) -> Scores:
    match metric:
        case "METEOR":
            return java.meteor(corpus)
        case "ROUGE-L":
            return overlap.rouge(corpus)
        case "CIDEr":
            return overlap.cider(corpus)
        case "SPICE":
            return java.spice(corpus, models.spice)
        case "BERTScore":
            return learned.bertscore(corpus, models.bertscore)
        case "BLEURT":
            return learned.bleurt(corpus, models.bleurt)
    return overlap.bleu(corpus, order=BLEU.index(metric) + 1)
