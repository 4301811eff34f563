"""A short run searches gently on a large model, unless the rate is plainly too low."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import PartitionSpec as P

import optax_gcr as gcr

STEPS = 100
SMALL, ROBERTA = 10**6, 125 * 10**6


@pytest.fixture
def rates(monkeypatch):
    """Descends a noisy bowl in 100 entries, which are counted as `entries`. Returns the rates."""

    def run(tx, entries, bottom=1.0):
        monkeypatch.setattr("optax_gcr._auto.tree_size", lambda *_: jnp.float32(entries))

        def step(carry, key):
            x, state = carry
            update, state = tx.update(x - bottom + jax.random.normal(key, x.shape), state, x)
            return (x + update, state), gcr.gcr_metrics(state)["lr_scale"]

        x, keys = jnp.ones(100), jax.random.split(jax.random.key(0), STEPS)
        return jax.lax.scan(step, (x, tx.init(x)), keys)[1]

    return run


@jax.jit
def first_step(total_steps):
    tx, params = gcr.auto_adamw(total_steps, weight_decay=0), jnp.ones((2000, 2000))
    return -tx.update(params, tx.init(params), params)[0][0, 0]


@given(st.integers(30, 200))
def test_the_first_step_is_that_of_a_run_with_a_step_for_each_50000_entries(total_steps):
    assert first_step(total_steps) == pytest.approx(0.01 / np.sqrt(max(total_steps, 80)), rel=1e-3)


def test_the_entries_of_every_device_count():
    tx, params = gcr.auto_adamw(30, weight_decay=0, axis_name="x"), jnp.ones((2000, 2000))
    split = jax.shard_map(
        lambda p: -tx.update(p, tx.init(p), p)[0],
        mesh=jax.sharding.Mesh(jax.devices(), ("x",)),
        in_specs=P("x"),
        out_specs=P("x"),
    )
    np.testing.assert_allclose(jax.jit(split)(params).max(), first_step(30), rtol=1e-3)


@pytest.mark.parametrize(
    "build",
    [lambda: gcr.auto_adamw(STEPS), lambda: gcr.auto_gcr(optax.rmsprop(1.0), STEPS)],
    ids=["adamw", "wrapped"],
)
def test_noise_does_not_heat_a_large_model(rates, build):
    assert rates(build(), ROBERTA).max() < rates(build(), SMALL).max() / 10


def test_steady_agreement_raises_the_rate_of_a_large_model_quickly(rates):
    found = rates(gcr.auto_adamw(STEPS), ROBERTA, bottom=100.0)
    assert found.max() > 300 * found[0]


def test_a_still_larger_model_waits_no_longer(rates):
    base, giant = (rates(gcr.auto_adamw(STEPS), n)[:30] for n in (ROBERTA, 100 * ROBERTA))
    np.testing.assert_array_equal(base, giant)


def test_sgd_does_not_wait(rates):
    small, large = (rates(gcr.auto_sgd(STEPS), n)[:30] for n in (SMALL, ROBERTA))
    np.testing.assert_array_equal(small, large)
