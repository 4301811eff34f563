"""Rare examples give the largest gradients and a far minimum, and neither may mislead the rule."""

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


@jax.jit
def loss_over_least(true_bias):
    """Fits a logistic regression with AdamW from zero, which is far from a rare class's bias."""
    steps, batch_size, features = 2000, 128, 10
    truth = jnp.full(features, features**-0.5), true_bias
    tx = gcr.auto_adamw(steps)

    def loss(params, inputs, labels):
        return optax.sigmoid_binary_cross_entropy(inputs @ params[0] + params[1], labels).mean()

    def draw(key, size):
        inputs = jax.random.normal(key, (size, features))
        return inputs, jax.nn.sigmoid(inputs @ truth[0] + truth[1])

    def step(carry, key):
        params, state = carry
        input_key, label_key = jax.random.split(key)
        inputs, chances = draw(input_key, batch_size)
        grads = jax.grad(loss)(params, inputs, jax.random.bernoulli(label_key, chances))
        updates, state = tx.update(grads, state, params)
        return (optax.apply_updates(params, updates), state), None

    def fit(key):
        params = jnp.zeros(features), jnp.zeros(())
        return jax.lax.scan(step, (params, tx.init(params)), jax.random.split(key, steps))[0][0]

    held_out = draw(jax.random.key(1), 4000)
    fitted = jax.lax.map(fit, jax.random.split(jax.random.key(0), 4))
    return jax.vmap(lambda params: loss(params, *held_out))(fitted).mean() / loss(truth, *held_out)


@pytest.mark.parametrize("true_bias", [-7.0, -6.0], ids=["0.15%", "0.4%"])
def test_a_long_first_descent_does_not_leave_adam_too_hot(true_bias):
    assert loss_over_least(true_bias) < 1.05
