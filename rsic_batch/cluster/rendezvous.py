"""How training workers find each other.

torch's usual meeting point listens on every interface. On a Ray that keeps to loopback, the
workers meet in a file instead, so training on a laptop opens no port to the network.
"""

import os
import socket
from ipaddress import ip_address
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


def torch_config() -> TorchConfig:
    on_loopback = ip_address(ray.util.get_node_ip_address()).is_loopback
    return _FileConfig() if on_loopback else TorchConfig()


class _FileConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        size = len(worker_group)
        if size > 1:
            backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
            meeting = backend, (Path(mkdtemp()) / "meeting").as_uri(), size
            ray.get([worker_group.execute_single_async(i, _meet, *meeting, i) for i in range(size)])


def _meet(backend: str, url: str, size: int, rank: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = socket.if_indextoname(1)
    dist.init_process_group(backend, url, world_size=size, rank=rank)
