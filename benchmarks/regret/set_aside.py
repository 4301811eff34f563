"""Workloads that no part of the automatic rule was designed or tuned on. Keep it that way."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from benchmarks.regret.workload import (
    Problem,
    Workload,
    characters,
    cross_entropy,
    fine_tuning,
    images,
    problem,
    read_text,
    split,
    squared_error,
)
from models import MLP
from models.sequence import GRU
from training.trainer import Batch


def _gru(data_dir: Path) -> Problem:
    vocabulary, parts = characters(data_dir, 16)
    return problem(GRU(vocabulary, 32), cross_entropy, parts)


def _cifar_mlp(data_dir: Path) -> Problem:
    x, y = images("cifar10", data_dir, 4)
    return problem(MLP(10, (96, 48)), cross_entropy, split(((x - 0.47) / 0.22, y)))


def _diffusion(data_dir: Path) -> Problem:
    def noise_error(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        clean = batch[0][:, :-1]
        noise_key, time_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, clean.shape)
        angle = jax.random.uniform(time_key, (len(clean), 1), maxval=jnp.pi / 2)
        noisy = jnp.cos(angle) * clean + jnp.sin(angle) * noise
        return squared_error(apply, (jnp.hstack([noisy, angle]), noise), key)

    x = images("fashion_mnist", data_dir, 4)[0].reshape(-1, 49) * 2 - 1
    with_room_for_time = np.pad(x, [(0, 0), (0, 1)])
    return problem(MLP(49, (96, 96)), noise_error, split((with_room_for_time,)))


def _word_embeddings(data_dir: Path) -> Problem:
    words = re.findall(r"[a-z']+", read_text(data_dir).lower())
    ids = {word: index for index, (word, _) in enumerate(Counter(words).most_common(300))}
    tokens = np.array([ids.get(word, 300) for word in words], np.int32)
    rows = np.random.default_rng(0).permutation(np.lib.stride_tricks.sliding_window_view(tokens, 3))
    model = nn.Sequential([nn.Embed(301, 16), lambda x: x.reshape(len(x), -1), nn.Dense(301)])
    return problem(model, cross_entropy, split((rows[:, :2], rows[:, 2])))


def _mnist_to_fashion(data_dir: Path) -> Problem:
    source, target = (
        problem(MLP(10, (96, 48)), cross_entropy, split(images(name, data_dir, 2)))
        for name in ("mnist", "fashion_mnist")
    )
    return fine_tuning(source, target)


def _surface(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1024 + 10_000, 2)).astype(np.float32)
    y = np.sin(5 * x[:, :1] * x[:, 1:]) + np.cos(4 * x[:, :1]) + rng.normal(0, 0.2, (len(x), 1))
    model = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(32), nn.tanh, nn.Dense(1)])
    return problem(model, squared_error, split((x, y.astype(np.float32))))


def _layer_norm_mlp(data_dir: Path) -> Problem:
    x, y = images("fashion_mnist", data_dir, 4)
    layers = [layer for _ in range(2) for layer in (nn.Dense(48), nn.LayerNorm(), nn.gelu)]
    model = nn.Sequential([*layers, nn.Dense(10)])
    return problem(model, cross_entropy, split((x.reshape(len(x), -1), y)))


WORKLOADS = [
    Workload("gru_text", _gru, "adamw", 16, 1000),
    Workload("cifar_mlp", _cifar_mlp, "momentum", 64, 2500, 5e-4),
    Workload("diffusion", _diffusion, "adamw", 64, 2500, 0.01),
    Workload("word_embeddings", _word_embeddings, "sgd", 64, 3000),
    Workload("mnist_to_fashion", _mnist_to_fashion, "momentum", 32, 250),
    Workload("surface_full_batch", _surface, "adamw", 1024, 800),
    Workload("layer_norm_mlp", _layer_norm_mlp, "sgd", 8, 20_000, 1e-4),
]
