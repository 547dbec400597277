"""The gradients of both tasks' first batch; run as a module, one of two ranks."""

import os
import sys
from pathlib import Path
from unittest import mock

import torch
from torch.nn.parallel import DistributedDataParallel

from rsic_batch.storage import locate
from rsic_batch.training import distributed, loop
from rsic_batch.training.job import plan_job
from rsic_batch.training.run import run_job


def gradients(dataset, recipe, folder):
    found = []

    def first_batch(trainer, name, task, schedule):
        # In eval mode, since BatchNorm's batch statistics are each rank's own.
        model = (
            DistributedDataParallel(task.eval()) if distributed.world_size() > 1 else task.eval()
        )
        model(task.batch(loop.shuffled_batches(task.sizes, 8, [0])[0].tolist(), 0)).backward()
        found.append(torch.cat([p.grad.flatten() for p in task.parameters()]))

    soft = {"extends": str(recipe), "captioner": {"model": {"attention": "soft"}}}
    with (
        mock.patch.object(loop.Trainer, "fit", first_batch),
        mock.patch("rsic_batch.training.run.publish"),
    ):
        run_job(plan_job([dataset], locate(folder), soft, None), gpu=False)
    return found


if __name__ == "__main__":
    dataset, recipe, folder, rank = sys.argv[1:]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/meet", rank=int(rank), world_size=2
    )
    result = gradients(dataset, recipe, Path(folder) / "pair")
    if distributed.is_main():
        torch.save(result, Path(folder) / "gradients.pt")
    torch.distributed.destroy_process_group()
