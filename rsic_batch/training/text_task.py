"""Fit the map that takes a user's text into the tiles' space, by imitating SigLIP."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize

from rsic_batch.inference.pretrained import load_pretrained
from rsic_batch.models.backends.cpu import pack_linear_layers
from rsic_batch.models.lexicon import JOINING
from rsic_batch.retrieval.consensus import words_of
from rsic_batch.retrieval.sentences import sentence_encoder
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.training.context import RunContext
from rsic_batch.training.images import Batch
from rsic_batch.training.loop import Task, Trainer, Validation
from rsic_batch.training.recipe import TextRecipe
from rsic_batch.training.teacher import image_embeddings
from rsic_batch.training.workspace import Cache

_PROMPT, _BARE_PROMPT = "an aerial photo of {}", "an aerial photo"
_BARE_SHARE = 0.7  # taken from each text, or all would find the most typical aerial photos
_RIDGE = 1.0
_TEXTS_AT_ONCE = 32
_HIDDEN_SIZE = 512
_HELD_OUT_EVERY = 20


def fit_text_map(run: RunContext, recipe: TextRecipe, embeddings: NDArray[np.floating]) -> TextMap:
    """`embeddings` [N, E] are the encoder's, of the job's training images."""
    examples = run.job.train
    rows = np.random.default_rng(run.recipe.seed).permutation(len(examples))[: recipe.images]
    images = run.images([examples[row] for row in rows], "none")
    seen = image_embeddings(run.trainer, "text-images", recipe.teacher, images)
    captions = [caption for each in examples + run.job.pictures for caption in each.captions]
    sentences, meanings = text_embeddings(run.trainer, recipe, captions)
    # If `axes` estimate the teacher's view of a tile, a text's likeness to that is linear in ours.
    axes = _ridge(torch.from_numpy(embeddings[rows]).float(), seen)
    task = _TextTask(sentences, normalize(meanings @ axes.T))
    run.trainer.fit("text", task, recipe.schedule)
    layers = task.direct.weight, task.inward.weight, task.inward.bias, task.outward.weight
    return TextMap(*(each.detach().half().cpu().numpy() for each in (*layers, task.outward.bias)))


def text_embeddings(
    trainer: Trainer, recipe: TextRecipe, captions: Sequence[str]
) -> tuple[Tensor, Tensor]:
    """For each text of a corpus, the sentence encoder's vector and the teacher's."""
    tokenizer, hardware = load_pretrained("AutoTokenizer", recipe.teacher), trainer.hardware
    whole = (piece[1:] for piece in tokenizer.get_vocab() if piece.startswith("▁"))
    words = sorted(word for word in whole if word.isalpha() and len(word) > 2)
    listed = trainer.workspace.once(
        "texts.txt", lambda: "\n".join(corpus(captions, words, recipe.texts)).encode()
    )
    texts = listed.read_text(encoding="utf-8").split("\n")

    @torch.no_grad()
    def compute(chunks: Sequence[range]) -> Iterator[Batch]:
        if not chunks:
            return
        network = load_pretrained("AutoModel", recipe.teacher).text_model
        pack_linear_layers(network.to(hardware.device, hardware.dtype).encoder)

        def embed(prompts: list[str]) -> Tensor:
            # SigLIP reads its embedding from the last place, so it is padded as in its training.
            length = network.config.max_position_embeddings
            ids = tokenizer(prompts, padding="max_length", truncation=True, max_length=length)
            parts = torch.tensor(ids.input_ids, device=hardware.device).split(_TEXTS_AT_ONCE)
            return normalize(torch.cat([network(part).pooler_output for part in parts]).float())

        bare = _BARE_SHARE * embed([_BARE_PROMPT])
        for chunk in chunks:
            own = texts[chunk.start : chunk.stop]
            meanings = embed(list(map(_PROMPT.format, own))) - bare
            yield {"sentences": torch.from_numpy(sentence_encoder()(own)), "meanings": meanings}

    cache = Cache(trainer.workspace, "texts", len(texts), compute)
    return cache.column("sentences"), cache.column("meanings")


def corpus(captions: Sequence[str], words: Sequence[str], count: int) -> list[str]:
    """Up to `count` things that a user might type, shuffled.

    Half are the captions' commonest phrases. The rest are the `words` nearest to those in meaning.
    """
    uses = Counter(
        " ".join(phrase)
        for each in map(words_of, sorted(set(captions)))
        for length in (1, 2, 3)
        for phrase in zip(*(each[start:] for start in range(length)), strict=False)
        if not JOINING & {phrase[0], phrase[-1]} and "," not in phrase
    )
    texts = [phrase for phrase, _ in uses.most_common(count // 2)]
    if others := sorted(set(words) - set(texts)):
        encode = sentence_encoder()
        likeness = encode(others) @ encode(text for text in texts if " " not in text).T
        nearness = np.sort(likeness, 1)[:, -5:].mean(1)
        texts += [others[row] for row in np.argsort(-nearness)[: count - len(texts)]]
    return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))]


def _ridge(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The [E, D] that best gives `outputs` [N, D] from `inputs` [N, E], both centred."""
    inputs = inputs - inputs.mean(0)
    spread = inputs.T @ inputs + _RIDGE * torch.eye(inputs.shape[1])
    return torch.linalg.solve(spread, inputs.T @ (outputs - outputs.mean(0)))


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
