"""Problems on generated data. Each function builds one, and ignores the data folder."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from benchmarks.regret.workload import (
    Problem,
    problem,
    split,
    squared_error,
)
from models import MLP
from training.trainer import Batch


def friedman(data_dir: Path, scale: float, offset: float) -> Problem:
    """Friedman's first regression problem (1991)."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(110_000, 10))
    a, b, c, d, e = x.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(x))
    data = (np.float32(2 * x - 1), np.float32(scale * y[:, None] + offset))
    return problem(MLP(1, (32, 32)), squared_error, split(data))


def surface(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1024 + 10_000, 2)).astype(np.float32)
    y = np.sin(5 * x[:, :1] * x[:, 1:]) + np.cos(4 * x[:, :1]) + rng.normal(0, 0.2, (len(x), 1))
    model = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(32), nn.tanh, nn.Dense(1)])
    return problem(model, squared_error, split((x, y.astype(np.float32))))


def teacher(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000 + 10_000, 12))
    y = np.tanh(x @ rng.normal(0, 0.5, (12, 8))) @ rng.normal(size=(8, 2))
    y += rng.normal(0, 0.3, y.shape)
    return problem(MLP(2, (48,)), squared_error, split((np.float32(x), np.float32(y))))


def mixture_density(data_dir: Path) -> Problem:
    def surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        logits, means, log_widths = jnp.split(apply(batch[0]), 3, axis=1)
        densities = jax.scipy.stats.norm.logpdf(batch[1], means, jnp.exp(log_widths))
        return -jax.nn.logsumexp(densities + jax.nn.log_softmax(logits), axis=1)

    rng = np.random.default_rng(0)
    y = rng.uniform(-5, 5, (60_000, 1))
    x = (y + 3 * np.sin(1.5 * y) + rng.normal(0, 0.5, y.shape)) / 4
    return problem(MLP(15, (32, 32)), surprise, split((np.float32(x), np.float32(y))))


def ratings(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(0, 500, 110_000), 500 + rng.zipf(1.1, 110_000) % 300])
    ratings = rng.normal(0, 0.6, (800, 8))[pairs].prod(axis=1).sum(axis=1, keepdims=True)
    ratings += rng.normal(0, 0.5, ratings.shape)
    table = nn.Embed(800, 12, embedding_init=nn.initializers.normal(0.05))
    model = nn.Sequential([table, lambda x: (x[:, 0] * x[:, 1]).sum(axis=1, keepdims=True)])
    return problem(model, squared_error, split((np.int32(pairs), np.float32(ratings))))
