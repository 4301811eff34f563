"""Rare examples give the largest gradients, and the limits on a step must not discount them."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optax_gcr as gcr


@partial(jax.jit, static_argnames=["steps", "planned"])
def predicted_over_true(share, steps, planned):
    """Fits the log-odds of a class with this share, on batches of 4. Returns a mean over seeds."""
    tx = gcr.auto_sgd(steps if planned else None)

    def step(carry, key):
        logit, state = carry
        gradient = jax.nn.sigmoid(logit) - jax.random.bernoulli(key, share, (4,)).mean()
        update, state = tx.update(gradient, state, logit)
        return (optax.apply_updates(logit, update), state), None

    def fit(key):
        logit = jnp.zeros(())
        return jax.lax.scan(step, (logit, tx.init(logit)), jax.random.split(key, steps))[0][0]

    logits = jax.vmap(fit)(jax.random.split(jax.random.key(0), 16))
    return jax.nn.sigmoid(logits).mean() / share


@given(st.floats(0.03, 0.5))
def test_the_decay_ends_on_the_true_share_of_a_class(share):
    assert predicted_over_true(share, 2000, planned=True) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("planned", [True, False], ids=["planned", "open-ended"])
def test_a_long_run_finds_the_true_share_of_a_very_rare_class(planned):
    assert predicted_over_true(0.005, 30_000, planned) == pytest.approx(1, abs=0.15)
