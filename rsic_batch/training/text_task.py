"""Teach the small sentence encoder's vectors to stand for the teacher's text embeddings."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize
from transformers import AutoModel, AutoTokenizer

from rsic_batch.inference.networks import load_pretrained
from rsic_batch.retrieval.consensus import words_of
from rsic_batch.retrieval.sentences import sentence_encoder
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.training.images import Batch
from rsic_batch.training.loop import Task, Trainer, Validation
from rsic_batch.training.recipe import Schedule
from rsic_batch.training.workspace import Cache

_PROMPT, _BARE_PROMPT = "an aerial photo of {}", "an aerial photo"
_BARE_SHARE = 0.7  # taken from each text, or all would find the most typical aerial photos
_MOST_OF_A_KIND = 20_000
_HIDDEN_SIZE = 1024
_HELD_OUT_EVERY = 50
_SCHEDULE = Schedule(epochs=12, batch_size=256, learning_rate=3e-3, weight_decay=0.05)


def fit_text_map(trainer: Trainer, teacher: str, captions: Sequence[str], axes: Tensor) -> TextMap:
    """`axes` [E, D] take the teacher's embeddings into the encoder's space."""
    tokenizer, hardware = load_pretrained(AutoTokenizer, teacher), trainer.hardware
    whole = (piece[1:] for piece in tokenizer.get_vocab() if piece.startswith("▁"))
    texts = corpus(captions, sorted(word for word in whole if word.isalpha() and len(word) > 2))

    @torch.no_grad()
    def compute(chunks: Sequence[range]) -> Iterator[Batch]:
        if not chunks:
            return
        network = load_pretrained(AutoModel, teacher).text_model.to(hardware.device, hardware.dtype)
        # SigLIP reads its embedding from the last place, so it must be padded as in its training.
        length = network.config.max_position_embeddings
        for chunk in chunks:
            own = texts[chunk.start : chunk.stop]
            prompts = [_BARE_PROMPT, *map(_PROMPT.format, own)]
            ids = tokenizer(prompts, padding="max_length", truncation=True, max_length=length)
            seen = network(torch.tensor(ids.input_ids, device=hardware.device)).pooler_output
            unit = normalize(seen.float()).cpu()
            targets = (unit[1:] - _BARE_SHARE * unit[0]) @ axes.T
            yield {"sentences": torch.from_numpy(sentence_encoder()(own)), "targets": targets}

    cache = Cache(trainer.workspace, "texts", len(texts), compute)
    task = _TextTask(cache.column("sentences"), cache.column("targets"))
    trainer.fit("text", task, _SCHEDULE)
    layers = task.direct.weight, task.inward.weight, task.inward.bias, task.outward.weight
    return TextMap(*(each.detach().half().cpu().numpy() for each in (*layers, task.outward.bias)))


def corpus(captions: Sequence[str], words: Sequence[str]) -> list[str]:
    """Things that a user might type: any word, captions, their phrases, and pairs of words."""
    rng, sentences = np.random.default_rng(0), sorted(set(captions))
    counts = Counter(
        " ".join(each[first : first + length])
        for each in map(words_of, sentences)
        for length in (1, 2, 3)
        for first in range(len(each) - length + 1)
    )
    phrases = [phrase for phrase, _ in counts.most_common(_MOST_OF_A_KIND)]
    own = rng.choice([phrase for phrase in phrases if " " not in phrase], len(words))
    pairs = [" ".join(rng.permutation(pair)) for pair in zip(words, own, strict=True)]
    kinds = words, sentences, phrases, pairs
    return sorted({str(text) for kind in kinds for text in rng.permutation(kind)[:_MOST_OF_A_KIND]})


class _TextTask(Task):
    def __init__(self, sentences: Tensor, targets: Tensor) -> None:
        super().__init__()
        held = torch.arange(len(sentences)) % _HELD_OUT_EVERY == 0
        self._train, self._held = ((sentences[rows], targets[rows]) for rows in (~held, held))
        self.sizes = [()] * int((~held).sum())
        self.direct = nn.Linear(sentences.shape[1], targets.shape[1], bias=False)
        self.inward = nn.Linear(sentences.shape[1], _HIDDEN_SIZE)
        self.dropout = nn.Dropout(0.1)
        self.outward = nn.Linear(_HIDDEN_SIZE, targets.shape[1])

    def batch(self, items: Sequence[int], epoch: int) -> Batch:
        return {"sentences": self._train[0][list(items)], "targets": self._train[1][list(items)]}

    def forward(self, batch: Batch) -> Tensor:
        sentences = batch["sentences"]
        mapped = self.direct(sentences) + self.outward(self.dropout(self.inward(sentences).relu()))
        return 1 - cosine_similarity(mapped.float(), batch["targets"]).mean()

    def validate(self) -> Validation:
        sentences, targets = (each.to(self.direct.weight.device) for each in self._held)
        cosine = 1 - float(self({"sentences": sentences, "targets": targets}))
        return Validation(cosine, {"cosine": cosine})
