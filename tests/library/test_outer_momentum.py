"""What `auto_*` adds to inner's update once the search is over."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import optax_gcr as gcr

STEPS, ENTRIES = 1500, 200
START = np.resize(np.float32([1, -1]), ENTRIES)
SIDEWAYS = np.ones(ENTRIES, np.float32)  # at right angles to START
IS_WALL = np.arange(ENTRIES) < ENTRIES // 2


def run(
    gradient, start=START, meddle=lambda x, index: x, steps=STEPS, make=gcr.auto_sgd, **options
):
    """Returns the path, what each update holds beside the scaled gradient, and the metrics."""
    tx = make(total_steps=steps, **options)

    def step(carry, index):
        x, state = carry
        grad = gradient(x, index)
        update, state = tx.update(grad, state, x)
        metrics = gcr.gcr_metrics(state)
        return (meddle(x + update, index), state), (x, update + metrics["lr_scale"] * grad, metrics)

    return jax.lax.scan(step, (start, tx.init(start)), jnp.arange(steps))[1]


def valley(floor, walls_at=START):
    """Half of the entries sit between steep, noisy walls. The rest have a faint, steady slope."""

    def gradient(x, index):
        noise = jax.random.normal(jax.random.key(index), x.shape)
        return jnp.where(IS_WALL, x - walls_at + noise, -floor)

    return gradient


def speed_up(direction, steps=STEPS):
    """Returns how far the floor's entries go after the search, over how far the gradient says."""
    start = np.where(IS_WALL, 0, 30 * START)  # far larger than the jitter, which reads as growth
    path, _, metrics = run(valley(0.01 * direction, walls_at=start), start, steps=steps)
    late = ~metrics["searching"]
    gone = ((path[-1] - path[late][0]) * direction)[~IS_WALL].mean()
    return gone / (0.01 * metrics["lr_scale"][late].sum())


def test_it_speeds_up_a_slow_drift_but_barely_a_growth():
    assert 3 < speed_up(SIDEWAYS) < 10
    assert 1 < speed_up(START) < 1.5


def test_plain_sgd_gains_from_it_in_a_short_run():
    assert speed_up(SIDEWAYS, steps=100) > 2  # 1.2 with the half-life that suits momentum


def test_there_is_none_in_the_search_or_when_turned_off():
    gradient = valley(1e-3 * SIDEWAYS)
    _, pushes, metrics = run(gradient)
    assert np.abs(pushes[metrics["searching"]]).max() < 1e-7 < np.abs(pushes).max() / 100
    _, pushes, metrics = run(gradient, outer_momentum=False)
    assert np.abs(pushes).max() < 1e-7
    assert metrics["searching"].sum() == 0.6 * STEPS


def test_a_search_whose_rate_still_rises_does_not_end_early():
    assert run(lambda x, index: SIDEWAYS * 0.999**index)[2]["searching"].sum() == 0.6 * STEPS


@pytest.mark.parametrize(
    ("options", "memory"),
    [
        ({}, 1),
        ({"momentum": 0.75}, 4),
        ({"momentum": 0.9}, 10),
        ({"momentum": 0.95}, 10),
        ({"make": gcr.auto_gcr, "inner": optax.sgd(0.1)}, 1),
        ({"make": gcr.auto_gcr, "inner": optax.lion(0.1)}, 10),
    ],
)
def test_a_settled_search_ends_five_memories_after_a_third_of_the_run(options, memory):
    def steepening(x, index):  # so that noise cannot lift the scale above its mean
        return valley(0.0)(x, index) * (1 + jnp.square(index / 100))

    assert run(steepening, **options)[2]["searching"].sum() == STEPS / 3 + 5 * memory


def test_an_entry_that_something_else_sets_is_not_pushed():
    gradient = valley(1e-3 * SIDEWAYS)
    _, pushes, _ = run(
        lambda x, index: gradient(x, index).at[-1].set(0), meddle=lambda x, _: x.at[-1].add(1e-3)
    )
    assert not pushes[:, -1].any()
    assert pushes[:, -2].any()


@jax.jit
def pushed_after(jump):
    def meddle(x, index):
        return x + jnp.where(index == 700, jnp.resize(jump, ENTRIES), 0)

    with mock.patch("optax_gcr._plan._TINY_MODEL", 1):  # its longer steps raise the limit
        return run(valley(1e-9 * SIDEWAYS), meddle=meddle)[1].sum(axis=0)


@given(arrays(np.float32, 4, elements=st.floats(-8, 8, width=32)))
def test_weights_that_are_replaced_late_are_not_thrown_further(jump):
    assert np.abs(pushed_after(jump)).max() < 0.5


def test_fine_tuning_is_pushed_in_proportion_to_its_steps():
    # One weight is replaced late. A limit in proportion to the weights would grow tenfold.
    def push_over_scale(size):
        start, jump = size * START, 0.2 * size * (np.arange(ENTRIES) == ENTRIES - 1)
        gradient = valley(1e-9 * SIDEWAYS, walls_at=start)
        _, pushes, metrics = run(gradient, start, lambda x, index: x + jump * (index == 950))
        return float(pushes[:, -1].max() / metrics["lr_scale"][950])

    assert push_over_scale(1000) == pytest.approx(push_over_scale(100), rel=0.1)


def test_it_lowers_the_loss_of_an_ill_conditioned_regression():
    curvature = np.logspace(0, -4, ENTRIES, dtype=np.float32)

    def gradient(x, index):
        noise = 0.1 * jax.random.normal(jax.random.key(index), x.shape)
        return curvature * (x - START - SIDEWAYS) + jnp.sqrt(curvature) * noise

    on, off = (
        curvature @ jnp.square(run(gradient, outer_momentum=flag)[0][-1] - START - SIDEWAYS)
        for flag in (True, False)
    )
    assert on < 0.9 * off


@pytest.mark.parametrize("factor", [2.0**30, 2.0**-30])
def test_the_scale_of_a_smooth_loss_changes_nothing(factor):
    gradient = valley(1e-3 * SIDEWAYS)
    scaled, plain = (run(lambda x, i, f=f: f * gradient(x, i))[0][-1] for f in (factor, 1.0))
    np.testing.assert_allclose(scaled, plain, atol=1e-4)


def test_it_is_a_switch_and_adds_no_stored_hyperparameter():
    with pytest.raises(ValueError, match="outer_momentum must be True or False"):
        gcr.auto_adamw(100, outer_momentum=0.5)
    state = optax.inject_hyperparams(gcr.auto_sgd)(100).init(START)
    assert set(state.hyperparams) == {"total_steps", "weight_decay"}
