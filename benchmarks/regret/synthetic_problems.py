"""Problems on generated data. Each function builds one, and ignores the data folder."""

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
    own_loss,
    problem,
    split,
    squared_error,
)
from models import MLP
from models.sequence import Transformer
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
    hidden = np.tanh(x @ rng.normal(0, 0.5, (12, 8)))
    y = hidden @ rng.normal(size=(8, 2)) + rng.normal(0, 0.3, (len(x), 2))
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


def _spiral(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    angle = rng.uniform(1, 9, (count, 1))
    points = angle / 4 * np.hstack([np.cos(angle), np.sin(angle)])
    return (points + rng.normal(0, 0.1, points.shape)).astype(np.float32)


class _CouplingFlow(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns each point's negative log-likelihood."""
        kept, moved = jnp.split(x, 2, axis=1)
        log_volume = jnp.zeros_like(kept)
        for _ in range(4):
            shift, stretch = jnp.split(MLP(2, (32,))(kept), 2, axis=1)
            kept, moved = moved * jnp.exp(jnp.tanh(stretch)) + shift, kept
            log_volume += jnp.tanh(stretch)
        return -(jax.scipy.stats.norm.logpdf(jnp.hstack([kept, moved])).sum(1) + log_volume[:, 0])


def coupling_flow(data_dir: Path) -> Problem:
    return problem(_CouplingFlow(), own_loss, split((_spiral(60_000),)))


def flow_matching(data_dir: Path) -> Problem:
    rng, points = np.random.default_rng(1), _spiral(210_000)
    noise, time = rng.normal(size=points.shape), rng.uniform(size=(len(points), 1))
    inputs = np.hstack([time * points + (1 - time) * noise, time])
    model = nn.Sequential([nn.Dense(48), nn.silu, nn.Dense(48), nn.silu, nn.Dense(2)])
    return problem(model, squared_error, split((np.float32(inputs), np.float32(points - noise))))


def counts(data_dir: Path) -> Problem:
    def poisson_surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        log_rate, count = apply(batch[0])[:, 0], batch[1]
        return jnp.exp(log_rate) - count * log_rate + jax.scipy.special.gammaln(count + 1)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 6))
    y = rng.poisson(np.exp(1 + np.sin(2 * x[:, 0]) + np.tanh(x[:, 1] * x[:, 2])))
    return problem(MLP(1, (48, 24)), poisson_surprise, split((np.float32(x), np.float32(y))))


def heavy_tails(data_dir: Path) -> Problem:
    def absolute_error(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return jnp.abs(apply(batch[0])[:, 0] - batch[1])

    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 8))
    y = 3 * np.abs(x[:, :4]).max(axis=1) + x[:, 4] * x[:, 5] + 0.3 * rng.standard_t(3, len(x))
    return problem(MLP(1, (40, 40)), absolute_error, split((np.float32(x), np.float32(y))))


def uneven_features(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000 + 10_000, 40))
    y = (x @ rng.normal(0, 0.7, (40, 5)) + rng.gumbel(size=(len(x), 5))).argmax(axis=1)
    data = (np.float32(x * np.geomspace(0.1, 3, 40)), np.int32(y))
    return problem(MLP(5, ()), cross_entropy, split(data))


def forecast(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    pace, phase, height = rng.uniform((0.3, 0, 0.5), (1.5, 7, 1.5), (40_000, 3)).T[..., None]
    waves = height * np.sin(pace * np.arange(13) + phase)
    waves = (waves + rng.normal(0, 0.15, waves.shape)).astype(np.float32)
    model = nn.Sequential([nn.RNN(nn.OptimizedLSTMCell(16)), lambda x: x[:, -1], nn.Dense(1)])
    return problem(model, squared_error, split((waves[:, :-1, None], waves[:, -1:])))


def clicks(data_dir: Path) -> Problem:
    """Logistic regression on eight categorical fields, most of whose values are rare."""

    def surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(apply(batch[0]).sum(axis=(1, 2)), batch[1])

    rng = np.random.default_rng(0)
    ids = rng.zipf(1.3, (110_000, 8)) % 250 + 250 * np.arange(8)
    clicked = rng.normal(0, 0.8, 2000)[ids].sum(axis=1) + rng.logistic(size=len(ids)) > 0
    table = nn.Embed(2000, 1, embedding_init=nn.initializers.zeros)
    return problem(table, surprise, split((np.int32(ids), np.float32(clicked))))


def quantiles(data_dir: Path) -> Problem:
    def pinball(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        miss, levels = batch[1] - apply(batch[0]), jnp.array([0.1, 0.5, 0.9])
        return jnp.maximum(levels * miss, (levels - 1) * miss).mean(axis=1)

    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (60_000, 5))
    y = x[:, 0] ** 2 * np.sin(2 * x[:, 1]) + np.abs(x[:, 2]) * rng.exponential(size=len(x))
    return problem(MLP(3, (48, 48)), pinball, split((np.float32(x), np.float32(y[:, None]))))


def deep_linear(data_dir: Path) -> Problem:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500 + 10_000, 24)) @ rng.normal(0, 0.2, (24, 24))
    y = x @ rng.normal(0, 0.3, (24, 6)) + rng.normal(0, 0.4, (len(x), 6))
    model = nn.Sequential([nn.Dense(24), nn.Dense(24), nn.Dense(6)])
    return problem(model, squared_error, split((np.float32(x), np.float32(y))))


def set_spread(data_dir: Path) -> Problem:
    """Predicts the largest distance within a set of six points."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 6, 2))
    y = np.linalg.norm(x[:, None] - x[:, :, None], axis=3).max(axis=(1, 2))
    y += rng.normal(0, 0.2, len(y))
    model = nn.Sequential([nn.Dense(32), nn.relu, lambda x: x.max(axis=1), MLP(1, (32,))])
    return problem(model, squared_error, split((np.float32(x), np.float32(y[:, None]))))


def pendulum(data_dir: Path) -> Problem:
    """Predicts a pendulum's angle and speed two seconds on, from a noisy reading."""
    rng = np.random.default_rng(0)
    start = rng.uniform(-2, 2, (60_000, 2))
    angle, speed = start.T.copy()
    for _ in range(40):
        speed -= 0.05 * 4 * np.sin(angle)
        angle += 0.05 * speed
    readings = np.stack([start, np.column_stack([angle, speed])])
    x, y = (readings + rng.normal(0, 0.1, readings.shape)).astype(np.float32)
    model = nn.Sequential([nn.Dense(40), nn.softplus, nn.Dense(40), nn.softplus, nn.Dense(2)])
    return problem(model, squared_error, split((x, y)))


class _GraphNetwork(nn.Module):
    @nn.compact
    def __call__(self, edges: jax.Array) -> jax.Array:
        nodes = nn.Dense(16)(edges)
        for _ in range(2):
            nodes += nn.Dense(16)(nn.relu(nn.Dense(16)(edges @ nodes / 3)))
        return nn.Dense(1)(nodes.mean(axis=1))


def triangles(data_dir: Path) -> Problem:
    """Counts the triangles in a graph of seven nodes."""
    rng = np.random.default_rng(0)
    edges = np.triu(rng.uniform(size=(60_000, 7, 7)) < 0.45, 1).astype(np.float32)
    edges += edges.swapaxes(1, 2)
    y = (edges @ edges * edges).sum(axis=(1, 2)) / 18 + rng.normal(0, 0.2, len(edges))
    return problem(_GraphNetwork(), squared_error, split((edges, np.float32(y[:, None]))))


def waiting_times(data_dir: Path) -> Problem:
    """Fits exponential waiting times, some of which were cut short."""

    def surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        log_rate, (_, waited, ended) = apply(batch[0])[:, 0], batch
        return jnp.exp(log_rate) * waited - ended * log_rate

    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 10)).astype(np.float32)
    waits = rng.exponential(np.exp(1 + np.tanh(x[:, 0] * x[:, 1]) + np.cos(x[:, 2] + x[:, 3])))
    data = (x, np.float32(np.minimum(waits, 8)), np.float32(waits < 8))
    return problem(MLP(1, (40, 20)), surprise, split(data))


def preferences(data_dir: Path) -> Problem:
    """Learns a reward from noisy choices between two items (Bradley and Terry, 1952)."""

    def surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return cross_entropy(lambda pairs: apply(pairs)[..., 0], batch, key)

    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(60_000, 2, 12)).astype(np.float32)
    rewards = np.abs(pairs @ rng.normal(0, 0.4, (12, 10))) @ rng.normal(size=10)
    choices = np.argmax(rewards + rng.gumbel(size=rewards.shape), axis=1)
    model = nn.Sequential([nn.Dense(48), nn.gelu, nn.Dense(24), nn.gelu, nn.Dense(1)])
    return problem(model, surprise, split((pairs, np.int32(choices))))


def tags(data_dir: Path) -> Problem:
    """Predicts 20 rare tags from a bag of 12 words, drawn from the topics that they name."""

    def surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(apply(batch[0]), batch[1]).sum(axis=1)

    rng = np.random.default_rng(0)
    topics = rng.zipf(1.3, (60_000, 3)) % 20
    sources = np.take_along_axis(topics, rng.integers(0, 3, (len(topics), 12)), axis=1)
    words = rng.integers(0, 400, (20, 200))[sources, rng.zipf(1.1, sources.shape) % 200]
    labels = np.eye(20, dtype=np.float32)[topics].max(axis=1)
    model = nn.Sequential([nn.Embed(400, 16), lambda x: x.mean(axis=1), MLP(20, (32,))])
    return problem(model, surprise, split((np.int32(words), labels)))


def error_bars(data_dir: Path) -> Problem:
    """Predicts a mean and a spread that both vary with the input."""

    def surprise(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
        mean, spread = apply(batch[0]).T
        return -jax.scipy.stats.norm.logpdf(batch[1], mean, 0.01 + nn.softplus(spread))

    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 6))
    y = rng.normal(2 * np.sin(x[:, 0] + x[:, 1] ** 2) + x[:, 2], 0.2 + np.abs(x[:, 3]) / 2)
    return problem(MLP(2, (48, 48)), surprise, split((np.float32(x), np.float32(y))))


def few_features(data_dir: Path) -> Problem:
    """Sorts points into four grades, which depend on 4 of their 60 features."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 60)).astype(np.float32)
    merit = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + np.tanh(2 * x[:, 3]) + rng.normal(0, 0.3, len(x))
    grades = np.int32(np.digitize(merit, [0, 0.8, 1.6]))
    return problem(MLP(4, (48, 24)), cross_entropy, split((x, grades)))


def vote_counting(data_dir: Path) -> Problem:
    """Names the commonest of eight tokens, by attention. Ties fall at random."""
    rng = np.random.default_rng(0)
    tokens = rng.integers(0, 6, (60_000, 8), np.int32)
    tallies = np.eye(6)[tokens].sum(axis=1) + rng.uniform(0, 0.5, (len(tokens), 6))
    model = nn.Sequential([Transformer(6, 16, 1, 2), lambda x: x[:, -1]])
    return problem(model, cross_entropy, split((tokens, np.int32(tallies.argmax(axis=1)))))
