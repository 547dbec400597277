"""Train the decoder by teacher forcing, on cached maps unless the encoder trains too."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from rsic_batch.evaluation.overlap import quick_scores
from rsic_batch.models.decoder.captioner import Captioner
from rsic_batch.models.decoder.language_model import Prompt
from rsic_batch.models.decoder.vocabulary import START
from rsic_batch.models.encoder import Backbone, Maps
from rsic_batch.retrieval.consensus import Agreement
from rsic_batch.training import distributed
from rsic_batch.training.caption_data import CaptionData, LanguageStates
from rsic_batch.training.images import Batch, prefetch
from rsic_batch.training.loop import Task, Validation
from rsic_batch.training.recipe import CaptionerRecipe
from rsic_batch.training.workspace import Workspace

_MOST_VALIDATED = 500
_LEAST_WEIGHT = 0.2


def caption_weights(captions: Sequence[Sequence[str]], focus: float) -> list[dict[str, float]]:
    """For each image, what its captions count for: more, the more they agree with the others.

    The likeliest sentence then scores well against any of them, and few beams stay alive.
    """
    if not focus:
        return [dict.fromkeys(texts, 1.0) for texts in captions]
    agreement, weighed = Agreement(captions), []
    for texts in captions:
        support = agreement.among(texts).mean(1)
        weights = np.exp(focus * (support - support.max()))
        weights[weights < _LEAST_WEIGHT] = 0
        weighed.append(dict(zip(texts, (weights / weights.mean()).tolist(), strict=True)))
    return weighed


class CaptionerTask(Task):
    def __init__(
        self,
        captioner: Captioner,
        backbone: Backbone | None,
        recipe: CaptionerRecipe,
        train: CaptionData,
        validation: CaptionData,
        beam_width: int,
    ) -> None:
        """`backbone` is given only if it is to be trained."""
        super().__init__()
        self.decoder, self.backbone = captioner.decoder, backbone
        self.captioner, self._recipe = captioner, recipe
        self.data, self._validation, self._beam_width = train, validation, beam_width
        self._prompts = captioner.prompts(train.retrieved)
        together = recipe.captions_together
        captions = [example.captions for example in train.images.examples]
        self._weights = caption_weights(captions, recipe.focus)
        counted = [
            [text for text in texts if weights[text]]
            for texts, weights in zip(captions, self._weights, strict=True)
        ]
        self._groups = [
            (image, Counter(counted[image][first : first + together]))
            for image in train.images.balanced()
            for first in range(0, len(counted[image]), together)
        ]
        self.sizes = [(len(texts), max(map(len, texts))) for _, texts in self._groups]

    def cache_language_states(self, workspace: Workspace, name: str) -> None:
        pairs = {
            (prompt, caption)
            for row, prompt in enumerate(self._prompts)
            for caption, weight in self._weights[row % len(self._weights)].items()
            if weight
        }
        self._states = LanguageStates(workspace, name, self.captioner, pairs)

    def learning_rate_of(self, parameter: str, default: float) -> float:
        return self._recipe.encoder_learning_rate if parameter.startswith("backbone.") else default

    def batch(self, items: Sequence[int], epoch: int) -> Batch:
        images = self.data.images
        groups = [self._groups[item] for item in items]
        views = [int(images.generator(item, epoch).integers(self.data.views)) for item in items]
        rows = [
            v * len(images.examples) + image for v, (image, _) in zip(views, groups, strict=True)
        ]
        places = [
            (b, k, text) for b, (_, texts) in enumerate(groups) for k, text in enumerate(texts)
        ]
        limit = self.decoder.spec.max_tokens
        encoded = self.captioner.vocabulary.encode([text for _, _, text in places], limit)
        shape = len(groups), max(len(texts) for _, texts in groups)
        tokens = torch.full((*shape, encoded.shape[1]), START)
        # A caption that an image repeats is run once, and counted as often as it stands.
        weights = torch.zeros(*shape, 1)
        where = [b for b, _, _ in places], [k for _, k, _ in places]
        tokens[where] = encoded
        weights[where] = torch.tensor(
            [[n * self._weights[i][text]] for i, texts in groups for text, n in texts.items()]
        )
        batch = self.pictures(self.data, rows) | {"tokens": tokens, "weights": weights}
        if self.captioner.language:
            pairs = [(self._prompts[rows[b]], text) for b, _, text in places]
            states = self.language_states(pairs)[:, : encoded.shape[1] - 1]
            batch["states"] = states.new_zeros(*shape, *states.shape[1:])
            batch["states"][where] = states
        return batch

    def language_states(self, pairs: Sequence[tuple[Prompt, str]]) -> Tensor:
        """[N, at least the longest caption's tokens, D]"""
        return pad_sequence([self._states.of(*pair) for pair in pairs], batch_first=True)

    def forward(self, batch: Batch) -> Tensor:
        previous, wanted = batch["tokens"][..., :-1], batch["tokens"][..., 1:]
        real, weights = wanted != START, batch["weights"]
        hidden, attention = self.decoder(self._regions(batch), previous)
        states = batch["states"][real].float() if "states" in batch else None
        logits = self.decoder.logits(hidden[real], states)
        loss = _global_mean(
            cross_entropy(logits, wanted[real], reduction="none"), (real * weights)[real]
        )
        if self.decoder.spec.attention == "soft":
            # Xu et al.'s doubly stochastic penalty: each region should get one word's attention.
            misses = (1 - (attention * real[..., None]).sum(2)).square().mean(2)
            loss = loss + _global_mean(misses, weights[..., 0])
        return loss

    def validate(self) -> Validation:
        """On generated captions: teacher-forced ones flatter the model."""
        examples = self._validation.images.examples
        rows = range(0, len(examples), -(-len(examples) // _MOST_VALIDATED))
        captions = [
            next(iter(found), "") for found in self.generate(self._validation, rows, margin=0)
        ]
        bleu, cider, _ = quick_scores(captions, [examples[row].captions for row in rows])
        samples = [f"{examples[rows[i]].id}: {captions[i]}" for i in sorted({0, len(rows) // 2})]
        return Validation(bleu, {"BLEU-4": bleu, "CIDEr": cider}, samples)

    def generate(self, data: CaptionData, rows: range, margin: float) -> list[dict[str, float]]:
        captioner, written = self.captioner, []
        size = max(1, captioner.tiles_at_once // (16 if self.backbone else 1))
        chunks = [rows[first : first + size] for first in range(0, len(rows), size)]
        batches = prefetch(lambda chunk: self.pictures(data, chunk), chunks, captioner.hardware)
        for chunk, batch in zip(chunks, batches, strict=True):
            prompts = captioner.prompts([data.retrieved[row] for row in chunk])
            written += captioner.prefill(self._regions(batch), prompts).generate(
                self._beam_width, margin
            )
        return written

    def pictures(self, data: CaptionData, rows: Sequence[int]) -> Batch:
        if self.backbone:
            return {"tiles": data.tiles(rows)}
        return {
            key: torch.stack([data.features.row(key, row) for row in rows])
            for key in self.decoder.spec.maps
        }

    def _regions(self, batch: Batch) -> Tensor:
        if self.backbone:
            return self.decoder.neck(self.backbone(batch["tiles"]))
        coarse = batch["coarse"].float()
        return self.decoder.neck(Maps(batch.get("fine", coarse).float(), coarse))


def _global_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """Weighed over all workers, so that their mean gradient is that of one large batch."""
    return (losses * weights).sum() / distributed.mean(weights.sum())
