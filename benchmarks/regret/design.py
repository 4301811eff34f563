"""Workloads that the automatic rule was designed on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from benchmarks.regret.workload import (
    Problem,
    Workload,
    characters,
    cross_entropy,
    fine_tuning,
    images,
    problem,
    split,
    squared_error,
)
from models import MLP, ResNet18
from models.sequence import Transformer
from training.classification import build_model, classification_task
from training.data import load_dataset
from training.settings import Settings
from training.trainer import Batch


def _classifier(name: str, *hidden: int) -> Callable[[Path], Problem]:
    return lambda data_dir: problem(
        MLP(10, hidden), cross_entropy, split(images(name, data_dir, 2))
    )


def _digits(data_dir: Path) -> Problem:
    data = load_dataset("digits")
    x, y = np.concatenate([data.x_train, data.x_test]), np.concatenate([data.y_train, data.y_test])
    return problem(MLP(10, (32,)), cross_entropy, split((x, y), held_out=400))


def _friedman(data_dir: Path, scale: float, offset: float) -> Problem:
    """Friedman's first regression problem (1991)."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(110_000, 10))
    a, b, c, d, e = x.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(x))
    data = (np.float32(2 * x - 1), np.float32(scale * y[:, None] + offset))
    return problem(MLP(1, (32, 32)), squared_error, split(data))


def _transformer(data_dir: Path, length: int, width: int, layers: int, heads: int) -> Problem:
    vocabulary, parts = characters(data_dir, length)
    return problem(Transformer(vocabulary, width, layers, heads), cross_entropy, parts)


class _VAE(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | float = 0.0) -> jax.Array:
        """Returns each example's negative evidence lower bound."""
        mean, log_variance = jnp.split(MLP(16, (64,))(x), 2, axis=1)
        logits = MLP(x.shape[1], (64,))(mean + jnp.exp(log_variance / 2) * noise)
        divergence = (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(axis=1) / 2
        return optax.sigmoid_binary_cross_entropy(logits, x).sum(axis=1) + divergence


def _vae(data_dir: Path) -> Problem:
    def bound(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return apply(batch[0], jax.random.normal(key, (len(batch[0]), 8)))

    x, _ = images("mnist", data_dir, 2)
    return problem(_VAE(), bound, split((np.float32(x.reshape(len(x), -1) > 0.5),)))


def _ratings(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(0, 500, 110_000), 500 + rng.zipf(1.1, 110_000) % 300])
    ratings = rng.normal(0, 0.6, (800, 8))[pairs].prod(axis=1).sum(axis=1, keepdims=True)
    ratings += rng.normal(0, 0.5, ratings.shape)
    table = nn.Embed(800, 12, embedding_init=nn.initializers.normal(0.05))
    model = nn.Sequential([table, lambda x: (x[:, 0] * x[:, 1]).sum(axis=1, keepdims=True)])
    return problem(model, squared_error, split((np.int32(pairs), np.float32(ratings))))


def _shifted_mnist(data_dir: Path) -> Problem:
    x, y = images("mnist", data_dir, 2)
    source, target = (
        problem(MLP(10, (96, 48)), cross_entropy, split((pixels, y)))
        for pixels in (x, np.roll(x, 1, axis=2))
    )
    return fine_tuning(source, target)


def _small_resnet(data_dir: Path) -> Problem:
    train, validation, test = split(images("cifar10", data_dir, 2), held_out=2500)
    model = ResNet18(10, stem="cifar", widths=(8, 16), blocks_per_stage=1)
    return Problem(classification_task(model, train), validation, test)


def _resnet18(data_dir: Path) -> Problem:
    data = load_dataset("cifar10", data_dir)
    train, validation, test = split((data.x_train, data.y_train), held_out=2500)
    model = build_model(Settings(model="resnet18-cifar", bf16=True), data.num_classes)
    return Problem(classification_task(model, train, augment=True), validation, test)


WORKLOADS = [
    Workload("mnist_mlp", _classifier("mnist", 128, 64), "sgd", 32, 4000),
    Workload("mnist_batch_4", _classifier("mnist", 48), "sgd", 4, 20_000),
    Workload("fashion_mlp", _classifier("fashion_mnist", 96, 48), "adamw", 128, 2000, 0.01),
    Workload("fashion_batch_2000", _classifier("fashion_mnist", 24), "momentum", 2000, 600),
    Workload("fashion_100_steps", _classifier("fashion_mnist", 96, 48), "adamw", 128, 100),
    Workload("digits_full_batch", _digits, "momentum", 997, 300, 1e-3),
    Workload("raw_regression", partial(_friedman, scale=10, offset=100), "sgd", 32, 5000),
    Workload("long_regression", partial(_friedman, scale=0.2, offset=-3), "adamw", 8, 10**5, 0.1),
    Workload(
        "transformer",
        partial(_transformer, length=16, width=32, layers=2, heads=2),
        "adamw",
        12,
        800,
        0.1,
    ),
    Workload("vae", _vae, "adamw", 32, 2000),
    Workload("ratings", _ratings, "adamw", 128, 3000),
    Workload("shifted_mnist", _shifted_mnist, "adamw", 32, 300),
    Workload("cifar_resnet", _small_resnet, "momentum", 16, 500, 5e-4),
]

# Too large for a CPU, and run only when named.
LARGE_WORKLOADS = [
    Workload("resnet18", _resnet18, "momentum", 256, 5000, 5e-4),
    Workload(
        "transformer_10m",
        partial(_transformer, length=128, width=384, layers=6, heads=6),
        "adamw",
        32,
        1500,
        0.1,
    ),
]
