"""What every step of a training run works with: the job, its workspace and the trainer."""

import shutil
from pathlib import Path

from rsic_batch.choices import Augmentation
from rsic_batch.datasets.example import Example
from rsic_batch.inference.folder import open_model
from rsic_batch.models.backends.hardware import Hardware
from rsic_batch.training.images import Images
from rsic_batch.training.job import TrainingJob
from rsic_batch.training.loop import Trainer
from rsic_batch.training.workspace import Workspace


class RunContext:
    def __init__(self, job: TrainingJob, hardware: Hardware) -> None:
        self.job, self.recipe, self.hardware = job, job.recipe, hardware
        self.source = None if job.source is None else open_model(job.source)
        self.workspace = Workspace(job.scratch / job.fingerprint)
        logs = Path(job.scratch.path) if job.scratch.is_local else self.workspace.local.parent
        self._logs = logs / "logs" / job.fingerprint
        self.trainer = Trainer(self.workspace, hardware, job.recipe.seed, str(self._logs))

    def images(self, examples: list[Example], augmentation: Augmentation) -> Images:
        size = self.recipe.encoder.model.tile_size
        return Images(examples, size, augmentation, self.recipe.seed, self.job.train)

    def clean_up(self) -> None:
        """Caches and checkpoints go, and the logs stay."""
        if not self.job.scratch.is_local:
            for file in self._logs.glob("*"):
                (self.job.scratch / "logs" / self.job.fingerprint / file.name).publish(file)
            shutil.rmtree(self.workspace.local)
        self.workspace.shared.delete()
