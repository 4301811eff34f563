"""Data parallelism over devices and processes, on JAX's own sharding."""

import os
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from training.errors import UserError

_TASK_COUNTS = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")


def join_cluster(
    distributed: bool, coordinator: str | None, num_processes: int | None, process_id: int | None
) -> bool:
    """Connects to other processes if asked or started as one of several. Says if there are any."""
    arguments = (coordinator, num_processes, process_id)
    launched = any(os.environ.get(name, "1") != "1" for name in _TASK_COUNTS)
    if distributed or launched or arguments != (None, None, None):
        try:
            jax.distributed.initialize(*arguments)
        except ValueError as error:
            raise UserError(
                "outside a cluster manager, --coordinator HOST:PORT, --num-processes and "
                f"--process-id go together: {error}"
            ) from error
    return jax.process_count() > 1


def is_writer() -> bool:
    """Says whether this is the one process that writes files and output."""
    return jax.process_index() == 0


def wait_for_all(name: str) -> None:
    """Returns once every process has got here."""
    multihost_utils.sync_global_devices(name)


def all_devices() -> Mesh:
    """Returns a mesh whose one axis runs over the devices of every process."""
    return Mesh(np.array(jax.devices()), ("batch",))


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Puts arrays that every process holds on every device."""
    sharding = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, x), tree)


def split_examples(batch: Any, mesh: Mesh) -> Any:
    """Spreads a batch over the devices. Means over it, batch norm's too, stay global."""
    return jax.lax.with_sharding_constraint(batch, NamedSharding(mesh, PartitionSpec("batch")))


def free_bytes() -> int:
    """Returns an accelerator's free memory, as the least that any process sees."""
    stats = jax.local_devices()[0].memory_stats() or {}  # some allocators do not tell
    free = np.float32(stats.get("bytes_limit", 0) - stats.get("bytes_in_use", 0))
    return int(multihost_utils.process_allgather(free).min())


def describe() -> dict[str, Any]:
    """Returns the hardware, for a run's record."""
    device = jax.devices()[0]
    return {
        "platform": device.platform,
        "kind": device.device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
    }
