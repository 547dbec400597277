"""Tell a GPU that works from one that does not. torch is imported only where a GPU is expected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsic_batch.errors import StopRun
from rsic_batch.inference.captions import Captions


class GpuLost(StopRun):
    """After most CUDA errors, a process can never use its GPU again."""


def gpu_fault() -> str | None:
    """Why this process cannot compute on a GPU, in torch's words; None if it can."""
    import torch

    try:
        square = torch.ones(8, 8, device="cuda")
        (square @ square).sum().item()  # Reading the result waits for the GPU.
    except (RuntimeError, AssertionError) as error:  # The latter from a build without CUDA.
        return str(error).strip().partition("\n")[0]
    return None


@dataclass(frozen=True)
class GpuEngine:
    """An engine on the GPU called `name`. After an error, it asks whether the GPU still works."""

    engine: Callable[[NDArray[np.uint8], NDArray[np.float32]], Captions]
    name: str
    fault: Callable[[], str | None] = gpu_fault

    def __call__(self, pixels: NDArray[np.uint8], width_m: NDArray[np.float32]) -> Captions:
        try:
            return self.engine(pixels, width_m)
        except Exception as error:
            if fault := self.fault():
                raise GpuLost(f"The {self.name} has stopped working: {fault}") from error
            raise


def device_of(engine: object) -> str:
    return engine.name if isinstance(engine, GpuEngine) else "CPU"
