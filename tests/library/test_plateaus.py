"""Jitter must not hold a tiny model on a plateau, and only a tiny one is pulled off it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn

import optax_gcr as gcr

TINY, SMALL_ADAPTER, LARGE_ADAPTER = 10_000, 20_000, 1_000_000
# Softplus is positive and nearly linear at first: one steep direction, and a linear fit's plateau.
MODEL = nn.Sequential([nn.Dense(40), nn.softplus, nn.Dense(40), nn.softplus, nn.Dense(1)])


@pytest.fixture
def final_losses(monkeypatch):
    """Returns `fit_wave`, with the model counted as `entries`. Only the search then reads that."""

    def run(entries, build, steps, batch_size):
        monkeypatch.setattr("optax_gcr._auto.tree_size", lambda *_: jnp.float32(entries))
        return fit_wave(build(steps, outer_momentum=False), steps, batch_size)

    return run


def fit_wave(tx, steps, batch_size):
    """Fits a wave on a slope. Returns the final losses of eight seeds."""

    def loss(params, key, size):
        x, noise = jax.random.normal(key, (2, size, 2))
        y = x[:, 0] + 0.5 * jnp.sin(2 * x[:, 1]) + 0.1 * noise[:, 0]
        return jnp.square(MODEL.apply(params, x)[:, 0] - y).mean()

    def step(carry, key):
        params, state = carry
        updates, state = tx.update(jax.grad(loss)(params, key, batch_size), state, params)
        return (optax.apply_updates(params, updates), state), None

    def run(key):
        params = MODEL.init(key, jnp.zeros((1, 2)))
        carry, _ = jax.lax.scan(step, (params, tx.init(params)), jax.random.split(key, steps))
        return loss(carry[0], key, 4000)

    return np.asarray(jax.lax.map(run, jax.random.split(jax.random.key(0), 8)))


@pytest.mark.parametrize(
    "case",
    [
        (gcr.auto_adamw, 400, 16),
        (partial(gcr.auto_sgd, momentum=0.9), 1500, 32),
        (gcr.auto_sgd, 3000, 16),
    ],
    ids=["adamw", "momentum", "sgd"],
)
def test_a_tiny_model_leaves_its_plateau_sooner(final_losses, case):
    assert final_losses(TINY, *case).mean() < 0.9 * final_losses(SMALL_ADAPTER, *case).mean()


def test_a_model_the_size_of_an_adapter_is_not_pulled(final_losses):
    small, large = (
        final_losses(n, gcr.auto_adamw, 100, 16) for n in (SMALL_ADAPTER, LARGE_ADAPTER)
    )
    np.testing.assert_array_equal(small, large)
