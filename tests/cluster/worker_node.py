"""A second node, added as `ray.cluster_utils` adds one: `ray start` wants it to leave loopback.

Arguments: the head's address, and CPUs.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    address, cpus = sys.argv[1:]
    parameters = RayParams(
        gcs_address=address,
        num_cpus=int(cpus),
        num_gpus=0,
        object_store_memory=100_000_000,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        include_log_monitor=False,
    )
    node = Node(parameters, head=False)
    print("joined", flush=True)
    signal.pause()
