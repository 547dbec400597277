"""What both runners are given, and how they get their engine."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from rsic_batch.errors import StopRun
from rsic_batch.inference.folder import ModelFolder
from rsic_batch.layer.manifest import Settings
from rsic_batch.pipeline.gpu import GpuEngine, gpu_fault
from rsic_batch.pipeline.plan import Work
from rsic_batch.pipeline.stages import Engine, Item
from rsic_batch.retrieval.shards import VectorIndex
from rsic_batch.storage import Location

# Given an index, or None for the model's own, and a number of threads, or None for torch's choice.
EngineLoader = Callable[[ModelFolder, Settings, VectorIndex | None, int | None], Engine]


def load_engine(
    model: ModelFolder, settings: Settings, index: VectorIndex | None, threads: int | None
) -> Engine:
    """torch is imported only here, so that planning, a finished layer and a driver never pay."""
    import torch

    from rsic_batch.inference.engine import CaptionEngine

    if threads:
        torch.set_num_threads(threads)
    if torch.cuda.is_available() and (fault := gpu_fault()):
        raise StopRun(
            f"torch finds a GPU but cannot use it: {fault}\n"
            "To caption on the CPU instead, set CUDA_VISIBLE_DEVICES=-1."
        )
    engine = CaptionEngine(model, settings.decoder, settings.precision, index)
    device = engine.hardware.device
    return engine if device.type == "cpu" else GpuEngine(engine, torch.cuda.get_device_name(device))


@dataclass(frozen=True)
class Run:
    layer: Location
    model: ModelFolder
    settings: Settings
    shards: int | None = None
    load_engine: EngineLoader = load_engine


# Gives each unit back once, in any order, with its receipt or its fault.
Runner = Callable[[Run, Iterator[Work]], Generator[Item, None, None]]
