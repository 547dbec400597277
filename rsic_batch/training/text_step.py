"""Fit the map that takes a user's text into the tiles' space, by imitating SigLIP."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from rsic_batch.inference.pretrained import load_pretrained
from rsic_batch.models.backends.cpu import pack_linear_layers
from rsic_batch.models.lexicon import JOINING
from rsic_batch.retrieval.consensus import words_of
from rsic_batch.retrieval.sentences import sentence_encoder
from rsic_batch.retrieval.text_map import TextMap
from rsic_batch.training.context import RunContext
from rsic_batch.training.images import Batch
from rsic_batch.training.loop import Trainer
from rsic_batch.training.recipe import TextRecipe
from rsic_batch.training.teacher import image_embeddings
from rsic_batch.training.workspace import Cache

_PROMPT, _BARE_PROMPT = "an aerial photo of {}", "an aerial photo"
_BARE_SHARE = 0.7  # taken from each text, or all would find the most typical aerial photos
_TEACHER_RIDGE, _CAPTION_RIDGE = 1.0, 30.0
_TEXTS_AT_ONCE = 32


def fit_text_map(run: RunContext, recipe: TextRecipe, embeddings: NDArray[np.floating]) -> TextMap:
    """`embeddings` [N, E] are the encoder's, and begin with those of the job's training images."""
    examples = run.job.train
    rows = np.random.default_rng(run.recipe.seed).permutation(len(examples))[: recipe.images]
    images = run.images([examples[row] for row in rows], "none")
    seen = image_embeddings(run.trainer, "text-images", recipe.teacher, images)
    captions = [caption for each in examples + run.job.pictures for caption in each.captions]
    texts, sentences, meanings = text_embeddings(run.trainer, recipe, captions)
    own = torch.tensor(embeddings[: len(examples)], dtype=torch.float32)
    # If `axes` estimate the teacher's view of a tile, a text's likeness to that is linear in ours.
    axes = _ridge(own[rows.tolist()], seen, _TEACHER_RIDGE)
    # The captions know small things better than the teacher does, so they count as much.
    phrases = [{p for caption in each.captions for p in _phrases(caption)} for each in examples]
    uses = torch.from_numpy(np.array([[text in each for text in texts] for each in phrases]))
    by_captions = normalize(_ridge(own, uses.float(), _CAPTION_RIDGE).T)
    targets = normalize(normalize(meanings @ axes.T) + by_captions)
    return TextMap.fit(sentences.numpy(), targets.numpy())


def text_embeddings(
    trainer: Trainer, recipe: TextRecipe, captions: Sequence[str]
) -> tuple[list[str], Tensor, Tensor]:
    """A corpus, and for each of its texts the sentence encoder's vector and the teacher's."""
    tokenizer, hardware = load_pretrained("AutoTokenizer", recipe.teacher), trainer.hardware
    whole = (piece[1:] for piece in tokenizer.get_vocab() if piece.startswith("▁"))
    words = {word.lower() for word in whole if word.isalpha() and len(word) > 2}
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
    return texts, cache.column("sentences"), cache.column("meanings")


def corpus(captions: Sequence[str], words: set[str], count: int) -> list[str]:
    """Up to `count` things that a user might type, shuffled.

    Half are the captions' commonest phrases. The rest are the `words` nearest in meaning to
    the captions' last words, which are the names of things.
    """
    uses = Counter(phrase for each in sorted(set(captions)) for phrase in _phrases(each))
    texts = [phrase for phrase, _ in uses.most_common(count // 2)]
    if others := sorted(words - set(texts)):
        encode = sentence_encoder()
        likeness = encode(others) @ encode(sorted({words_of(each)[-1] for each in captions})).T
        nearness = np.sort(likeness, 1)[:, -10:].mean(1)
        texts += [others[row] for row in np.argsort(-nearness)[: count - len(texts)]]
    return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))]


def _phrases(caption: str) -> Iterator[str]:
    """Its runs of one to three words that begin and end with content."""
    words = words_of(caption)
    for length in (1, 2, 3):
        for run in zip(*(words[start:] for start in range(length)), strict=False):
            if not JOINING & {run[0], run[-1]} and "," not in run:
                yield " ".join(run)


def _ridge(inputs: Tensor, outputs: Tensor, penalty: float) -> Tensor:
    """The [E, D] that best gives `outputs` [N, D] from `inputs` [N, E], both centred."""
    inputs = inputs - inputs.mean(0)
    spread = inputs.T @ inputs + penalty * torch.eye(inputs.shape[1])
    return torch.linalg.solve(spread, inputs.T @ (outputs - outputs.mean(0)))
