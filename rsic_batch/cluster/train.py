"""Run a training job on Ray Train."""

import logging
import os
import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler, QueueListener
from typing import Any

import ray
from ray import train
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue

from rsic_batch.cluster.ray_private import cpus_on_this_node, worker_exception
from rsic_batch.cluster.rendezvous import torch_config
from rsic_batch.cluster.runtime import (
    GPUS_ON_DEMAND,
    WAIT_LIMIT_S,
    connect,
    on_this_node,
    unusable_gpu,
)
from rsic_batch.cluster.visibility import require_shared
from rsic_batch.errors import InputError, RsicError
from rsic_batch.pipeline.gpu import gpu_fault
from rsic_batch.training.job import TrainingJob

_RESTARTS = 2
_STARTS = WAIT_LIMIT_S // 60  # Ray Train waits a minute for its workers each time, without end.
_WORKER_ENVIRONMENT = {
    # Threads that spin while they wait crawl when anything else needs a core.
    "OMP_WAIT_POLICY": "PASSIVE",
    # glibc would return each step's activations to the kernel, and fault them in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(4 << 30),
}


def train_on_ray(job: TrainingJob, workers: int, address: str | None, inputs: list[str]) -> None:
    # Ray's own chatter stays in its log files; only the run's progress comes to the terminal.
    with connect(address, log_to_driver=False), _relay_to_stderr() as messages:
        require_shared(inputs, job.output)
        # Ray would take up an old run of the same name; resuming is the job's own work.
        name, storage = f"ray-{uuid.uuid4().hex}", job.scratch
        trainer = TorchTrainer(
            _work,
            train_loop_config={"job": ray.put(job), "messages": messages},
            scaling_config=_scaling(workers),
            torch_config=torch_config(),
            run_config=train.RunConfig(
                name=name,
                storage_path=storage.path,
                storage_filesystem=storage.filesystem,
                failure_config=train.FailureConfig(
                    max_failures=_RESTARTS, controller_failure_limit=_STARTS
                ),
                worker_runtime_env={"env_vars": _WORKER_ENVIRONMENT},
            ),
        )
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit()
        except SystemExit as aborted:  # Ray Train answers Ctrl-C with a successful exit.
            raise KeyboardInterrupt from aborted
        except train.TrainingFailedError as error:
            raise _cause(error) from error
        finally:
            # Ray Train leaves its handler behind, and a later Ctrl-C would start a default Ray.
            if signal.getsignal(signal.SIGINT) is not on_interrupt:
                signal.signal(signal.SIGINT, on_interrupt)
            (storage / name).delete()


@contextmanager
def _relay_to_stderr() -> Iterator[Queue]:
    messages = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": on_this_node()})
    listener = QueueListener(messages, logging.StreamHandler())
    listener.start()
    try:
        yield messages
    finally:
        listener.stop()


def _scaling(workers: int) -> train.ScalingConfig:
    resources = ray.cluster_resources()
    gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
    on_demand = GPUS_ON_DEMAND in resources
    # Where no node will join to meet a larger demand, Ray would wait for ever.
    if not on_demand and workers > (gpus or cpus):
        units = f"{gpus} GPUs" if gpus else f"{cpus} CPUs"
        raise InputError(f"--workers {workers} needs more than this Ray's {units}. Ask for fewer.")
    return train.ScalingConfig(num_workers=workers, use_gpu=gpus > 0 or on_demand)


def _work(config: dict[str, Any]) -> None:
    import torch

    from rsic_batch.training.run import run_job

    progress = logging.getLogger("rsic_batch.training")
    progress.setLevel(logging.INFO)
    progress.addHandler(QueueHandler(config["messages"]))

    # Ray limits a worker to one thread, though it may be alone on its node.
    cores = cpus_on_this_node() // train.get_context().get_local_world_size()
    torch.set_num_threads(max(1, min(cores, 16)))
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    on_gpu = bool(ray.get_gpu_ids())
    if on_gpu and (fault := gpu_fault()):
        raise unusable_gpu(fault)
    device = torch.cuda.get_device_name() if on_gpu else "CPU"
    progress.info(f"Worker {train.get_context().get_world_rank()} trains on {device}")
    run_job(ray.get(config["job"]), gpu=on_gpu)


def _cause(error: Exception) -> RsicError:
    if isinstance(error, train.ControllerError):
        return RsicError(
            f"Ray Train gave up: {error.controller_failure}\n"
            "See what the cluster lacks with `ray status`, then run the same command again."
        )
    failures = list(getattr(error, "worker_failures", {}).values())
    cause = worker_exception(failures[0]) if failures else error
    if isinstance(cause, RsicError):
        return cause
    return RsicError(f"Training failed: {cause!r}. Run the same command again to resume.")
