"""Metrics that ask a pretrained text model: BERTScore and BLEURT."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, logging

from rsic_batch.evaluation.estimate import Corpus, Scores, Unavailable, estimate_mean

# The layers that BERTScore's authors chose. Any other model is read at its last.
_BEST_LAYER = {
    "distilbert-base-uncased": 5,
    "bert-base-uncased": 9,
    "roberta-base": 10,
    "roberta-large": 17,
}
_IMAGES_AT_ONCE = 16
_MAX_TOKENS = 512


@torch.inference_mode()
def bertscore(corpus: Corpus, model_name: str) -> Scores:
    """F1 against the best reference, with no IDF weights and no rescaling."""
    tokenizer, model = _load(AutoModel, model_name)
    layer = _BEST_LAYER.get(Path(model_name).name, -1)
    values: dict[str, list[float]] = {system: [] for system in corpus.captions}
    for start in range(0, len(corpus.references), _IMAGES_AT_ONCE):
        part = slice(start, start + _IMAGES_AT_ONCE)
        groups = [*corpus.references[part], *(each[part] for each in corpus.captions.values())]
        texts = sorted({text for group in groups for text in group})
        tokens = _tokens(tokenizer, model, texts)
        states = model(**tokens, output_hidden_states=True).hidden_states[layer]
        states = torch.nn.functional.normalize(states.float(), dim=-1).cpu()
        kept = tokens["attention_mask"].bool().cpu()
        vectors = {text: states[i, kept[i]] for i, text in enumerate(texts)}
        for system, captions in corpus.captions.items():
            values[system] += [
                max(_greedy_f1(vectors[caption], vectors[text]) for text in references)
                for caption, references in zip(captions[part], corpus.references[part], strict=True)
            ]
    return {system: estimate_mean(each) for system, each in values.items()}


def _greedy_f1(found: torch.Tensor, wanted: torch.Tensor) -> float:
    """Each word takes its closest match; the start and end marks can be matched but don't count."""
    if min(len(found), len(wanted)) <= 2:
        return 0.0
    similarity = found @ wanted.T
    precision, recall = similarity.amax(1)[1:-1].mean(), similarity.amax(0)[1:-1].mean()
    return float(2 * precision * recall / (precision + recall))


@torch.inference_mode()
def bleurt(corpus: Corpus, model_name: str | None) -> Scores:
    """The score of the best reference, from a BLEURT checkpoint in the transformers format."""
    if model_name is None:
        raise Unavailable("give --bleurt a BLEURT checkpoint in the transformers format")
    tokenizer, model = _load(AutoModelForSequenceClassification, model_name)
    if model.config.num_labels != 1:
        raise Unavailable(f"{model_name} gives {model.config.num_labels} outputs, not one score")

    def best(caption: str, references: list[str]) -> float:
        tokens = _tokens(tokenizer, model, references, [caption] * len(references))
        return float(model(**tokens).logits.max())

    return {
        system: estimate_mean(list(map(best, captions, corpus.references)))
        for system, captions in corpus.captions.items()
    }


def _load(kind: Any, name: str) -> tuple[Any, Any]:
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # It would list the unused weights of a masked-word head.
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = kind.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise Unavailable(f"{name} could not be loaded: {cause}") from error
    return tokenizer, model.eval().to("cuda" if torch.cuda.is_available() else "cpu")


def _tokens(tokenizer: Any, model: Any, *texts: list[str]) -> Any:
    return tokenizer(
        *texts, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
    ).to(model.device)
