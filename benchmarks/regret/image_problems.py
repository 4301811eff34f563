"""Classification of images. Each function builds one from the data folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from benchmarks.regret.workload import (
    Problem,
    cross_entropy,
    fine_tuning,
    images,
    problem,
    split,
)
from models import MLP, ResNet18
from models.convolution import Conv
from training.classification import build_model, classification_task
from training.data import load_dataset
from training.settings import Settings
from training.trainer import Batch


def classifier(data_dir: Path, name: str, hidden: tuple[int, ...], shrink: int = 2) -> Problem:
    return problem(MLP(10, hidden), cross_entropy, split(images(name, data_dir, shrink)))


def digits(data_dir: Path, hidden: tuple[int, ...] = (32,)) -> Problem:
    data = load_dataset("digits")
    x, y = np.concatenate([data.x_train, data.x_test]), np.concatenate([data.y_train, data.y_test])
    return problem(MLP(10, hidden), cross_entropy, split((x, y), held_out=400))


def cifar_mlp(data_dir: Path, hidden: tuple[int, ...], shrink: int = 4) -> Problem:
    x, y = images("cifar10", data_dir, shrink)
    return problem(MLP(10, hidden), cross_entropy, split(((x - 0.47) / 0.22, y)))


def layer_norm_mlp(data_dir: Path) -> Problem:
    x, y = images("fashion_mnist", data_dir, 4)
    layers = [layer for _ in range(2) for layer in (nn.Dense(48), nn.LayerNorm(), nn.gelu)]
    model = nn.Sequential([*layers, nn.Dense(10)])
    return problem(model, cross_entropy, split((x.reshape(len(x), -1), y)))


def noisy_labels(data_dir: Path) -> Problem:
    (x, y), *held_out = split(images("mnist", data_dir, 4))
    rng = np.random.default_rng(0)
    y = np.where(rng.uniform(size=len(y)) < 0.2, rng.permutation(y), y)
    return problem(MLP(10, (64,)), cross_entropy, [(x, y), *held_out])


def convnet(data_dir: Path) -> Problem:
    model = nn.Sequential([Conv(8, 3, 2), nn.relu, Conv(16, 3, 2), nn.relu, MLP(10, ())])
    return problem(model, cross_entropy, split(images("mnist", data_dir, 2)))


class _Mixer(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Dense(24)(x.reshape(len(x), 7, -1))
        for width in (7, 24, 7, 24):
            x = x.swapaxes(1, 2)
            x += nn.Dense(width)(nn.gelu(nn.Dense(32)(nn.LayerNorm()(x))))
        return nn.Dense(10)(x.mean(axis=1))


def mixer(data_dir: Path) -> Problem:
    return problem(_Mixer(), cross_entropy, split(images("fashion_mnist", data_dir, 2)))


def tanh_mlp(data_dir: Path) -> Problem:
    x, y = images("mnist", data_dir, 4)
    layers = [layer for _ in range(5) for layer in (nn.Dense(40), nn.tanh)]
    model = nn.Sequential([*layers, nn.Dense(10)])
    return problem(model, cross_entropy, split((x.reshape(len(x), -1), y)))


class _VisionTransformer(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        patches = x.reshape(len(x), 2, 7, 2, 7).swapaxes(2, 3).reshape(len(x), 4, 49)
        x = nn.Dense(32)(patches) + self.param("positions", nn.initializers.normal(0.1), (4, 32))
        x = nn.LayerNorm()(x + nn.MultiHeadAttention(2)(x))
        x = nn.LayerNorm()(x + nn.Dense(32)(nn.gelu(nn.Dense(64)(x))))
        return nn.Dense(10)(x.mean(axis=1))


def vision_transformer(data_dir: Path) -> Problem:
    return problem(_VisionTransformer(), cross_entropy, split(images("fashion_mnist", data_dir, 2)))


def row_reader(data_dir: Path) -> Problem:
    x, y = images("mnist", data_dir, 4)
    model = nn.Sequential([nn.RNN(nn.GRUCell(32)), lambda x: x[:, -1], nn.Dense(10)])
    return problem(model, cross_entropy, split((x[..., 0], y)))


def hinge_mlp(data_dir: Path) -> Problem:
    def hinge(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        signs = 2 * jax.nn.one_hot(batch[1], 10) - 1
        return optax.hinge_loss(apply(batch[0]), signs).sum(axis=1)

    return problem(MLP(10, (80,)), hinge, split(images("fashion_mnist", data_dir, 2)))


def group_norm_convnet(data_dir: Path) -> Problem:
    layers = [layer for n in (12, 24) for layer in (Conv(n, 3, 2), nn.GroupNorm(4), nn.relu)]
    model = nn.Sequential([*layers, MLP(10, ())])
    return problem(model, cross_entropy, split(images("cifar10", data_dir, 4)))


def small_resnet(data_dir: Path, name: str, shrink: int, augment: bool = False) -> Problem:
    train, validation, test = split(images(name, data_dir, shrink), held_out=2500)
    model = ResNet18(10, stem="cifar", widths=(8, 16), blocks_per_stage=1)
    return Problem(classification_task(model, train, augment), validation, test)


class _BatchNormMLP(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = x.reshape(len(x), -1)
        for _ in range(2):
            x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(nn.Dense(64)(x)))
        return nn.Dense(10)(x)


def batch_norm_mlp(data_dir: Path, name: str, shrink: int) -> Problem:
    train, validation, test = split(images(name, data_dir, shrink))
    return Problem(classification_task(_BatchNormMLP(), train, augment=True), validation, test)


class _GatedMLP(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Dense(32)(x.reshape(len(x), -1))
        for _ in range(2):
            gate, value = jnp.split(nn.Dense(96)(nn.RMSNorm()(x)), 2, axis=1)
            x += nn.Dense(32)(nn.silu(gate) * value)
        return nn.Dense(10)(x)


def gated_mlp(data_dir: Path) -> Problem:
    return problem(_GatedMLP(), cross_entropy, split(images("fashion_mnist", data_dir, 4)))


class _Experts(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        answers = jnp.stack([MLP(10, (12,))(x) for _ in range(4)], axis=2)
        return (answers * nn.softmax(MLP(4, ())(x))[:, None]).sum(axis=2)


def experts(data_dir: Path) -> Problem:
    return problem(_Experts(), cross_entropy, split(images("mnist", data_dir, 4)))


def rare_classes(data_dir: Path) -> Problem:
    """The focal loss (Lin et al., 2017), on classes that get up to ten times rarer."""

    def focal(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        surprise = cross_entropy(apply, batch, key)
        return jnp.square(1 - jnp.exp(-surprise)) * surprise

    x, y = images("fashion_mnist", data_dir, 2)
    kept = np.random.default_rng(0).uniform(size=len(y)) < 0.1 ** (y / 9)
    return problem(MLP(10, (64, 32)), focal, split((x[kept], y[kept]), held_out=4000))


def resnet18(data_dir: Path, settings: Settings) -> Problem:
    data = load_dataset(settings.dataset, data_dir)
    train, validation, test = split((data.x_train, data.y_train), held_out=2500)
    model = build_model(settings, data.num_classes)
    return Problem(classification_task(model, train, augment=True), validation, test)


def moved_mnist(data_dir: Path, move: Callable[[np.ndarray], np.ndarray]) -> Problem:
    x, y = images("mnist", data_dir, 2)
    return _transfer((x, y), (move(x), y))


def other_data(data_dir: Path, source: str, target: str) -> Problem:
    return _transfer(images(source, data_dir, 2), images(target, data_dir, 2))


def _transfer(*data: Batch) -> Problem:
    return fine_tuning(*(problem(MLP(10, (96, 48)), cross_entropy, split(part)) for part in data))
