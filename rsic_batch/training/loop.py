"""The one training loop. It saves its state as it goes, and picks up where a killed run stopped."""

import io
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from rsic_batch.errors import RsicError
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.training import distributed
from rsic_batch.training.depthwise import depthwise_in_float32
from rsic_batch.training.images import Batch, prefetch
from rsic_batch.training.recipe import Schedule
from rsic_batch.training.workspace import Workspace

_REPORT_SECONDS = 60
_POOLED_BATCHES = 8
_WARM_UP_SHARE = 0.05
_PLATEAU_FACTOR = 0.8
_GRADIENT_LIMIT = 5.0


@dataclass(frozen=True)
class Validation:
    score: float  # higher is better
    figures: dict[str, float]
    samples: list[str] = field(default_factory=list)


class Task(nn.Module, ABC):
    """What is trained. `forward(batch)` gives the loss."""

    sizes: Sequence[tuple[int, ...]]
    """For each item, what it would pad a batch to. Items of like size are batched together."""

    @abstractmethod
    def batch(self, items: Sequence[int], epoch: int) -> Batch: ...

    @abstractmethod
    def validate(self) -> Validation: ...

    def learning_rate_of(self, parameter: str, default: float) -> float:
        return default


@dataclass
class _Progress:
    epoch: int = 0
    rate_factor: float = 1.0
    epochs_without_gain: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] | None = None


@dataclass(frozen=True)
class Trainer:
    workspace: Workspace
    hardware: Hardware
    seed: int
    logs: str

    def fit(self, name: str, task: Task, schedule: Schedule) -> None:
        task.to(self.hardware.device)
        optimizer = _optimizer(task, schedule)
        progress = self._resume(name, task, optimizer)
        model = DistributedDataParallel(task) if distributed.world_size() > 1 else task
        patience = schedule.stop_after if schedule.decay == "plateau" else None
        while progress.epoch < schedule.epochs and progress.epochs_without_gain != patience:
            started = time.monotonic()
            with depthwise_in_float32(task):
                loss = self._epoch(name, task, model, optimizer, schedule, progress)
            with torch.no_grad(), self.hardware.autocast():
                validation = task.eval().validate()
            validation = distributed.on_main(lambda: validation)  # noqa: B023
            progress.epoch += 1
            if schedule.decay == "plateau":
                _follow(progress, validation.score, task, schedule)
            if distributed.is_main():
                self._save(name, task, optimizer, progress)
                self._report(name, schedule, progress.epoch, loss, validation, started)
        if progress.best_weights:
            task.load_state_dict(progress.best_weights)
        task.eval()

    def _epoch(
        self,
        name: str,
        task: Task,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        schedule: Schedule,
        progress: _Progress,
    ) -> float:
        epoch = progress.epoch
        batches = shuffled_batches(task.sizes, schedule.batch_size, [self.seed, epoch])
        torch.manual_seed(hash((self.seed, epoch, distributed.rank())))
        task.train()
        total = torch.zeros((), device=self.hardware.device)
        reported = time.monotonic()
        loaded = prefetch(lambda items: task.batch(items.tolist(), epoch), batches, self.hardware)
        for step, batch in enumerate(loaded):
            done = (epoch + (step + 0.5) / len(batches)) / schedule.epochs
            factor = _cosine(done) if schedule.decay == "cosine" else progress.rate_factor
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * factor
            with self.hardware.autocast():
                loss = model(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(task.parameters(), _GRADIENT_LIMIT)
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
            if time.monotonic() - reported > _REPORT_SECONDS:
                distributed.log(f"{name}: epoch {epoch + 1}, step {step + 1}/{len(batches)}")
                reported = time.monotonic()
        mean = float(distributed.mean(total)) / len(batches)
        if not math.isfinite(mean):
            raise RsicError(f"The {name}'s loss diverged. Lower its learning_rate in the recipe.")
        return mean

    def _save(self, name: str, task: Task, optimizer: Any, progress: _Progress) -> None:
        buffer = io.BytesIO()
        torch.save([task.state_dict(), optimizer.state_dict(), asdict(progress)], buffer)
        self.workspace.put(f"{name}.checkpoint", buffer.getvalue())

    def _resume(self, name: str, task: Task, optimizer: Any) -> _Progress:
        if f"{name}.checkpoint" not in self.workspace.names():
            return _Progress()
        saved = io.BytesIO((self.workspace.shared / f"{name}.checkpoint").read())
        weights, moments, progress = torch.load(saved, "cpu", weights_only=True)
        task.load_state_dict(weights)
        optimizer.load_state_dict(moments)
        distributed.log(f"{name}: resuming after epoch {progress['epoch']}")
        return _Progress(**progress)

    def _report(
        self, name: str, schedule: Schedule, epoch: int, loss: float, seen: Validation, start: float
    ) -> None:
        figures = {"loss": loss} | {f"validation {key}": v for key, v in seen.figures.items()}
        listed = ", ".join(f"{key} {value:.3f}" for key, value in figures.items())
        distributed.log(
            f"{name}: epoch {epoch}/{schedule.epochs}, {listed} ({time.monotonic() - start:.0f} s)"
        )
        with SummaryWriter(self.logs) as board:
            for key, value in figures.items():
                board.add_scalar(f"{name}/{key}", value, epoch)
            for sample in seen.samples:
                distributed.log(f"  {sample}")
                board.add_text(f"{name}/samples", f"    {sample}", epoch)


def shuffled_batches(
    sizes: Sequence[tuple[int, ...]], batch_size: int, seed: list[int]
) -> list[Any]:
    """This worker's equal share of each batch. The batches do not depend on the worker count."""
    rng, share = (
        np.random.default_rng(seed),
        max(1, min(batch_size, len(sizes)) // distributed.world_size()),
    )
    whole = share * distributed.world_size()
    order = np.resize(rng.permutation(len(sizes)), max(1, len(sizes) // whole) * whole).tolist()
    pool = _POOLED_BATCHES * whole
    for first in range(0, len(order), pool):
        order[first : first + pool] = sorted(order[first : first + pool], key=sizes.__getitem__)
    return list(
        rng.permutation(np.reshape(order, (-1, distributed.world_size(), share)))[
            :, distributed.rank()
        ]
    )


def _optimizer(task: Task, schedule: Schedule) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in task.named_parameters():
        if parameter.requires_grad:
            rate = task.learning_rate_of(name, schedule.learning_rate)
            decay = schedule.weight_decay if parameter.dim() > 1 else 0.0
            groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": group, "peak": rate, "weight_decay": decay}
            for (rate, decay), group in groups.items()
        ],
        fused=True,
    )


def _cosine(done: float) -> float:
    return min(done / _WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2


def _follow(progress: _Progress, score: float, task: Task, schedule: Schedule) -> None:
    if score > progress.best_score:
        progress.best_score, progress.epochs_without_gain = score, 0
        progress.best_weights = {k: v.to("cpu", copy=True) for k, v in task.state_dict().items()}
        return
    progress.epochs_without_gain += 1
    if schedule.decay_after and progress.epochs_without_gain % schedule.decay_after == 0:
        progress.rate_factor *= _PLATEAU_FACTOR
