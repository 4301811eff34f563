"""Side-by-side timing."""

import os
import platform
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np


def seconds(work: Callable[[], Any]) -> float:
    """Returns how long `work` takes, until the arrays that it returns are ready."""
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def race(contestants: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Returns each one's median seconds. They take turns, so that a busy spell hits all alike."""
    times = [[seconds(work) for work in contestants.values()] for _ in range(rounds)]
    return dict(zip(contestants, np.median(times, axis=0).tolist(), strict=True))


def hardware() -> str:
    """Returns a line on the machine and the versions."""
    return (
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} {platform.machine()} cores, "
        f"Python {platform.python_version()}, jax {jax.__version__}"
    )
