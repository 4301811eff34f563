"""The longest and shortest steps of `auto_*`, and the failures that they prevent."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import optax_gcr as gcr
from models import MLP
from training.data import load_dataset

DIGITS = load_dataset("digits")


def shuffled(steps, batch_size):
    return np.random.default_rng(0).integers(len(DIGITS.x_train), size=(steps, batch_size))


def cross_entropy(apply, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(apply(x), y).mean()


def triplet_loss(apply, x, y):
    anchors, shifted = apply(x), apply(jnp.roll(x, (1, 1), (1, 2)))
    near, far = (jnp.square(anchors - z).sum(1) for z in (shifted, jnp.roll(shifted, 1, 0)))
    return jax.nn.softplus(near - far + 1).mean()


def train(tx, model, loss, batches, seed):
    """Returns the final loss on all the data, and each batch's loss."""
    x, y = jnp.asarray(DIGITS.x_train), jnp.asarray(DIGITS.y_train)

    def step(carry, rows):
        params, state = carry
        value, grads = jax.value_and_grad(lambda p: loss(model.bind(p), x[rows], y[rows]))(params)
        updates, state = tx.update(grads, state, params)
        return (optax.apply_updates(params, updates), state), value

    params = model.init(jax.random.key(seed), x[:1])
    (params, _), values = jax.lax.scan(step, (params, tx.init(params)), batches)
    return loss(model.bind(params), x, y), values


def worst_loss(tx, model, loss, batches, seeds):
    run = jax.jit(lambda seed: train(tx, model, loss, batches, seed)[0])
    return np.max([run(seed) for seed in range(seeds)])


@pytest.mark.parametrize(
    ("hidden", "momentum", "batches", "sensible_rate"),
    [
        ((24,), 0.9, np.tile(np.arange(len(DIGITS.x_train)), (300, 1)), 0.03),
        ((300, 100), None, shuffled(130, 32), 0.5),
        ((300, 100), 0.9, shuffled(130, 32), 0.1),
    ],
    ids=["full batch", "short and wide", "short and wide with momentum"],
)
def test_no_seed_is_thrown_off_by_a_blow_up(hidden, momentum, batches, sensible_rate):
    steps = len(batches)
    schedule = optax.warmup_cosine_decay_schedule(0, sensible_rate, steps // 20, steps)
    ours, fixed = (
        worst_loss(tx, MLP(10, hidden), cross_entropy, batches, seeds=6)
        for tx in (gcr.auto_sgd(steps, momentum=momentum), optax.sgd(schedule, momentum))
    )
    assert ours < 1.1 * fixed + 0.03


@pytest.mark.parametrize(
    ("tx", "steps"),
    [
        (gcr.auto_sgd(1000, momentum=0.9), 1000),
        (gcr.auto_gcr(optax.sgd(1.0, 0.9), 1000), 1000),
        (gcr.auto_sgd(None, momentum=0.9), 300),
    ],
    ids=["planned", "wrapped", "open-ended"],
)
def test_momentum_does_not_kill_a_network_under_a_steep_loss(tx, steps):
    loss = worst_loss(tx, MLP(8, (48, 48)), triplet_loss, shuffled(steps, 16), seeds=12)
    assert loss < 0.5  # 1.31 once the units are dead


@pytest.mark.parametrize(
    "tx",
    [
        gcr.auto_adamw(None, weight_decay=0.01),
        gcr.auto_gcr(optax.adamw(1e-3, weight_decay=0.01), None),
    ],
)
def test_an_open_ended_run_does_not_spike_once_it_has_fitted_its_data(tx):
    _, losses = train(tx, MLP(10, (64,)), cross_entropy, np.tile(np.arange(500), (1500, 1)), seed=0)
    assert losses[200:].max() < 0.01


def settled_walk(tx, noise=1.0):
    """Falls into a noisy bowl. Returns a random walk with its steps, over its first descent."""

    def step(carry, key):
        x, state = carry
        update, state = tx.update(x - 3 + noise * jax.random.normal(key, x.shape), state, x)
        return (x + update, state), (x, jnp.linalg.norm(update))

    x, keys = jnp.full(100, 2.0), jax.random.split(jax.random.key(0), 4000)
    path, lengths = jax.lax.scan(step, (x, tx.init(x)), keys)[1]
    return lengths[1000:1300].mean() * np.sqrt(4000) / jnp.linalg.norm(path[200] - path[1])


@pytest.mark.parametrize("tx", [gcr.auto_adamw(4000), gcr.auto_gcr(optax.adam(1e-3), 4000)])
def test_conflict_cannot_push_the_steps_of_adam_below_the_floor(tx):
    assert settled_walk(tx) == pytest.approx(1.1, rel=0.15)


def test_there_is_no_floor_without_a_decay_to_come():
    assert settled_walk(gcr.auto_adamw(None)) < 0.5


def test_there_is_no_floor_once_the_votes_have_faded():
    assert settled_walk(gcr.auto_adamw(4000), noise=0.1) < 0.2


@jax.jit
def first_step(scales):
    """Returns the first step of a weight, in a model of matrices with these scales."""
    tx, params = gcr.auto_adamw(100, weight_decay=0), [jnp.full((40, 40), s) for s in scales]
    return -tx.update(optax.tree.ones_like(params), tx.init(params), params)[0][0][0, 0]


@given(st.floats(3, 1e6))
def test_one_outsized_matrix_cannot_lengthen_the_first_step(scale):
    usual = first_step(jnp.array([0.5, 0.5, 0.5, 0.5]))
    assert usual < first_step(jnp.array([0.5, 0.5, 0.5, scale])) < 2.01 * usual


def test_matrices_of_zeros_do_not_cap_the_first_step():
    # The root mean square is 1, and 0.01 / sqrt(100) of that is the step.
    assert first_step(jnp.array([0.0, 0, 0, 2])) == pytest.approx(1e-3, rel=1e-3)


def test_a_momentum_of_one_still_moves():
    tx, x = gcr.auto_sgd(100, momentum=1.0), jnp.ones(2)
    update, _ = tx.update(x, tx.init(x), x)
    assert np.all(update < 0)


@jax.jit
def steps_and_radii(grads):
    tx = gcr.auto_sgd(40, momentum=0.5)

    def step(carry, grad):
        params, state = carry
        update, state = tx.update(grad, state, params)
        return (params + update, state), (jnp.linalg.norm(update), jnp.linalg.norm(params))

    return jax.lax.scan(step, (jnp.ones(3), tx.init(jnp.ones(3))), grads)[1]


@given(arrays(np.float32, (50, 3), elements=st.floats(width=32)))
def test_no_gradient_gives_a_long_step(grads):
    grads[0] = 1
    lengths, radii = steps_and_radii(grads)
    assert np.isfinite(lengths[:21]).all()  # later, a run of bad gradients may show as NaN
    stride = np.sqrt(2 * 0.5 / 1.5)
    assert not np.any(lengths > 5.61 * stride / np.sqrt(40) * np.maximum.accumulate(radii))
