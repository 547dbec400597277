"""Train the decoder by teacher forcing, on cached maps unless the encoder trains too."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rsic_batch.evaluation.overlap import quick_scores
from rsic_batch.models.captioner import Captioner
from rsic_batch.models.encoder import Backbone, Maps
from rsic_batch.models.spec import CaptionerSpec
from rsic_batch.models.vocabulary import START
from rsic_batch.training import team
from rsic_batch.training.frozen import LanguageStates, Material
from rsic_batch.training.images import Batch, prefetch
from rsic_batch.training.loop import Task, Validation
from rsic_batch.training.recipe import CaptionerRecipe
from rsic_batch.training.workspace import Workspace

_MOST_VALIDATED = 500


def maps_needed(spec: CaptionerSpec) -> tuple[str, ...]:
    necks = spec.members if spec.neck == "recurrent_pooling" else (spec.neck,)
    return ("coarse",) if set(necks) <= {"grid", "pyramid"} else ("fine", "coarse")


class CaptionerTask(Task):
    def __init__(
        self,
        captioner: Captioner,
        backbone: Backbone | None,
        recipe: CaptionerRecipe,
        train: Material,
        validation: Material,
    ) -> None:
        """`backbone` is given only if it is to be trained."""
        super().__init__()
        self.decoder, self.backbone = captioner.decoder, backbone
        self.captioner, self._recipe = captioner, recipe
        self._train, self._validation = train, validation
        self._prompts = captioner.prompts(train.retrieved)
        self._states: LanguageStates | None = None
        together = recipe.captions_together
        captions = [example.captions for example in train.images.examples]
        self._groups = [
            (image, Counter(captions[image][first : first + together]))
            for image in train.images.balanced()
            for first in range(0, len(captions[image]), together)
        ]
        self.sizes = [(len(texts), max(map(len, texts))) for _, texts in self._groups]

    def cache_language_states(self, workspace: Workspace, name: str) -> None:
        examples = self._train.images.examples
        pairs = {
            (prompt, caption)
            for row, prompt in enumerate(self._prompts)
            for caption in examples[row % len(examples)].captions
        }
        self._states = LanguageStates(workspace, name, self.captioner, pairs)

    def learning_rate_of(self, parameter: str, default: float) -> float:
        return self._recipe.encoder_learning_rate if parameter.startswith("backbone.") else default

    def batch(self, items: Sequence[int], epoch: int) -> Batch:
        images = self._train.images
        groups = [self._groups[item] for item in items]
        views = [int(images.generator(item, epoch).integers(self._train.views)) for item in items]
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
        repeats = torch.zeros(*shape, 1)
        where = [b for b, _, _ in places], [k for _, k, _ in places]
        tokens[where] = encoded
        repeats[where] = torch.tensor([[float(groups[b][1][text])] for b, _, text in places])
        batch = self._pictures(self._train, rows) | {"tokens": tokens, "repeats": repeats}
        if self._states and self.captioner.language:
            steps = encoded.shape[1] - 1
            batch["states"] = torch.zeros(*shape, steps, self.captioner.language.size).half()
            for b, k, text in places:
                states = self._states.of(self._prompts[rows[b]], text)[:steps]
                batch["states"][b, k, : len(states)] = states
        return batch

    def forward(self, batch: Batch) -> Tensor:
        previous, wanted = batch["tokens"][..., :-1], batch["tokens"][..., 1:]
        real, repeats = wanted != START, batch["repeats"]
        hidden, attention = self.decoder(self._regions(batch), previous)
        states = batch["states"][real].float() if "states" in batch else None
        logits = self.decoder.logits(hidden[real], states)
        loss = _team_mean(
            cross_entropy(logits, wanted[real], reduction="none"), (real * repeats)[real]
        )
        if self.decoder.spec.attention == "soft":
            # Xu et al.'s doubly stochastic penalty: each region should get one word's attention.
            misses = (1 - (attention * real[..., None]).sum(2)).square().mean(2)
            loss = loss + _team_mean(misses, repeats[..., 0])
        return loss

    def validate(self) -> Validation:
        """On generated captions: teacher-forced ones flatter the model."""
        examples = self._validation.images.examples
        rows = range(0, len(examples), -(-len(examples) // _MOST_VALIDATED))
        captions = [next(iter(found)) for found in self.write(self._validation, rows, margin=0)]
        bleu, cider, _ = quick_scores(captions, [examples[row].captions for row in rows])
        samples = [f"{examples[rows[i]].id}: {captions[i]}" for i in sorted({0, len(rows) // 2})]
        return Validation(bleu, {"BLEU-4": bleu, "CIDEr": cider}, samples)

    def write(self, material: Material, rows: range, margin: float) -> list[dict[str, float]]:
        captioner, written = self.captioner, []
        size = captioner.hardware.decoder_batch // (8 if self.backbone else 1)
        chunks = [rows[first : first + size] for first in range(0, len(rows), size)]
        batches = prefetch(
            lambda chunk: self._pictures(material, chunk), chunks, captioner.hardware
        )
        for chunk, batch in zip(chunks, batches, strict=True):
            prompts = captioner.prompts([material.retrieved[row] for row in chunk])
            written += captioner.look(self._regions(batch), prompts).write(width=5, margin=margin)
        return written

    def _pictures(self, material: Material, rows: Sequence[int]) -> Batch:
        if self.backbone:
            views = (divmod(row, len(material.images.examples)) for row in rows)
            return {"tiles": torch.stack([material.images.view(image, v) for v, image in views])}
        return {
            key: torch.stack([material.features.row(key, row) for row in rows])
            for key in maps_needed(self.decoder.spec)
        }

    def _regions(self, batch: Batch) -> Tensor:
        if self.backbone:
            return self.decoder.neck(self.backbone(batch["tiles"]))
        coarse = batch["coarse"].float()
        return self.decoder.neck(Maps(batch.get("fine", coarse).float(), coarse))


def _team_mean(losses: Tensor, weights: Tensor) -> Tensor:
    """Weighed over all workers, so that their mean gradient is that of one large batch."""
    return (losses * weights).sum() / team.mean(weights.sum())
