import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import optax_gcr as gcr


def run(tx, grads):
    """Returns the updates and the metrics after each of the stacked gradients."""

    def step(state, grad):
        update, state = tx.update(grad, state, grad)
        return state, (update, gcr.gcr_metrics(state))

    grads = jax.tree.map(jnp.float32, grads, is_leaf=lambda x: isinstance(x, list))
    return jax.lax.scan(step, tx.init(jax.tree.map(lambda x: x[0], grads)), grads)[1]


def numpy_adagcr(grads, lr, steps_per_epoch, momentum, smoothing, min_scale):
    scale, velocity, previous, verdicts, updates = 1.0, 0.0, np.zeros(grads.shape[1]), [], []
    for step, grad in enumerate(grads.astype(np.float64), start=1):
        if grad @ previous != 0:
            verdicts.append(grad @ previous > 0)
        velocity = momentum * velocity + grad
        previous = -lr * velocity
        updates.append(scale * previous)
        if step % steps_per_epoch == 0:
            if verdicts:
                keep = 1 - 1 / (3 + step // steps_per_epoch) if smoothing is None else smoothing
                target = min(max(1 - 2 * np.mean(verdicts), 0), 1)
                scale = max(min_scale, keep * scale + (1 - keep) * target)
            verdicts = []
    return np.array(updates)


# The first step has no vote, so the rates are 1/4, then 3/5, then 0.
SIGNS = [1, 1, 1, -1, -1, 1, -1, 1, 1, 1, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("options", "scales"),
    [
        ({}, [1, 7 / 8, 7 / 10, 3 / 4]),
        ({"smoothing": 0}, [1, 0.5, 1e-3, 1]),
        ({"smoothing": 0.5}, [1, 0.75, 0.375, 0.6875]),
        ({"smoothing": 1}, [1, 1, 1, 1]),
        ({"smoothing": 0, "min_scale": 0.6}, [1, 0.6, 0.6, 1]),
        ({"smoothing": 0, "decay_fn": lambda r: 1 - r}, [1, 0.75, 0.4, 1]),
        ({"smoothing": 0, "decay_fn": lambda r: jnp.sqrt(0.5 - r)}, [1, 0.5, 0.5, 0.5**0.5]),
    ],
)
def test_hand_computed_scales(options, scales):
    updates, metrics = run(gcr.adagcr(2.0, 5, **options), SIGNS)
    expected = np.repeat(scales, 5)[:16]
    np.testing.assert_allclose(updates, -2 * expected * SIGNS, rtol=1e-6)
    np.testing.assert_allclose(metrics["lr_scale"], expected, rtol=1e-6)
    np.testing.assert_allclose(
        metrics["conflict_rate"], [np.nan] * 4 + [0.25] * 5 + [0.6] * 5 + [0] * 2, rtol=1e-6
    )


def test_epoch_without_votes_leaves_the_scale_alone():
    _, metrics = run(gcr.adagcr(1.0, 2), [1, -1, 0, 0, 1])
    assert metrics["lr_scale"].tolist() == [1, 1, 0.75, 0.75, 0.75]
    assert np.isnan(metrics["conflict_rate"][-1])


def test_scale_of_zero_keeps_the_signal():
    _, metrics = run(gcr.adagcr(1.0, 2, smoothing=0, min_scale=0), [1, -1, -1, -1, -1])
    assert metrics["lr_scale"].tolist() == [1, 1, 0, 0, 1]


# Small whole numbers keep float32 exact, so that no sign depends on rounding.
GRADS = arrays(np.float32, (12, 3), elements=st.integers(-4, 4))


@jax.jit
def traced_adagcr(grads, lr, steps, momentum, smoothing, min_scale):
    tx = gcr.adagcr(lr, steps, momentum=momentum, smoothing=smoothing, min_scale=min_scale)
    return run(tx, grads)


@given(
    GRADS,
    st.sampled_from([0.125, 1.0, 4.0]),
    st.integers(1, 6),
    st.sampled_from([0.0, 0.5]),
    st.none() | st.floats(0, 1),
    st.floats(0, 1),
)
def test_matches_numpy(grads, lr, steps, momentum, smoothing, min_scale):
    arguments = (grads, lr, steps, momentum, smoothing, min_scale)
    np.testing.assert_allclose(traced_adagcr(*arguments)[0], numpy_adagcr(*arguments), atol=1e-4)


@given(GRADS, st.integers(1, 6), st.integers(-30, 30))
def test_scale_is_bounded_and_ignores_the_size_of_gradients(grads, steps, exponent):
    scales = traced_adagcr(grads, 1.0, steps, 0.5, None, 0.0)[1]["lr_scale"]
    rescaled = traced_adagcr(grads * 2.0**exponent, 1.0, steps, 0.5, None, 0.0)[1]["lr_scale"]
    np.testing.assert_array_equal(scales, rescaled)
    assert np.all(scales <= 1)
    assert np.all(scales >= 3 / (3 + np.arange(12) // steps) - 1e-6)


NOISE = np.random.default_rng(0).normal(size=(30, 4))


def test_inner_may_have_either_sign():
    grads = np.concatenate([[[0] * 4], NOISE])  # the first step cannot tell the sign
    whole, metrics = run(gcr.with_gcr(optax.adam(0.5), 7), grads)
    link = optax.chain(gcr.with_gcr(optax.scale_by_adam(), 7), optax.scale_by_learning_rate(0.5))
    np.testing.assert_allclose(run(link, grads)[0], whole, rtol=1e-6)
    assert metrics["lr_scale"][-1] < 0.8


def test_adagcr_is_wrapped_sgd():
    schedule = optax.linear_schedule(0.0, 1.0, 5)
    wrapped = gcr.with_gcr(optax.sgd(schedule, 0.9, nesterov=True), 7)
    shortcut = gcr.adagcr(schedule, 7, momentum=0.9, nesterov=True)
    np.testing.assert_array_equal(run(shortcut, NOISE)[0], run(wrapped, NOISE)[0])


def test_tracking_changes_no_bit():
    adam = optax.adam(0.1)
    tracked = gcr.track_gcr(adam, 7)
    states = [adam.init(jnp.ones(4)), tracked.init(jnp.ones(4))]
    for grad in jnp.float32(NOISE[:15]):
        expected, states[0] = adam.update(grad, states[0])
        actual, states[1] = tracked.update(grad, states[1])
        np.testing.assert_array_equal(actual, expected)
    assert 0 < gcr.gcr_metrics(states[1])["conflict_rate"] < 1


STEADY, FLIPPING = [1, 1, 1, 1], [2, -2, 2, -2]
TREE = {"a": {"b": STEADY, "w": FLIPPING}, "z": {"w": STEADY}}


@pytest.mark.parametrize(
    ("groups", "scales"),
    [
        ("layer", {"a": 0.75, "z": 1}),
        ("leaf", {"a/b": 1, "a/w": 0.75, "z/w": 1}),
        ({"a": {"b": "calm", "w": "wild"}, "z": "calm"}, {"calm": 1, "wild": 0.75}),
        (lambda tree: {key: key.upper() for key in tree}, {"A": 0.75, "Z": 1}),
    ],
)
def test_each_group_has_its_own_scale(groups, scales):
    updates, metrics = run(gcr.adagcr(1.0, 3, groups=groups), TREE)
    assert {k[9:]: v[-1] for k, v in metrics.items() if k.startswith("lr_scale/")} == scales
    assert (updates["a"]["w"][-1], updates["z"]["w"][-1]) == (1.5, -1)
    assert metrics["lr_scale"][-1] == pytest.approx(np.mean([*scales.values()]))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("steps_per_epoch", [0, -1, 2.5, True, "10", None, 2**31, np.nan, jnp.array(0), [3]]),
        ("smoothing", [-0.1, 1.1, np.nan, np.float32(2)]),
        ("min_scale", [-1, 2, None]),
        ("groups", ["layers", 3, True]),
        ("decay_fn", [0.5]),
        ("learning_rate", [-0.1, np.inf, None]),
        ("momentum", [-0.5, 9]),
    ],
)
def test_bad_argument_is_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            gcr.adagcr(**{"learning_rate": 0.1, "steps_per_epoch": 10, name: value})


def test_bad_inner_and_labels_are_named():
    with pytest.raises(ValueError, match="inner"):
        gcr.with_gcr(optax.adam, 10)
    with pytest.raises(ValueError, match="groups"):
        gcr.adagcr(0.1, 10, groups={"other": "x"}).init({"w": jnp.ones(2)})


def test_metrics_need_exactly_one_state():
    params, ours = jnp.ones(2), gcr.adagcr(0.1, 5)
    with pytest.raises(ValueError, match="no optax_gcr state"):
        gcr.gcr_metrics(optax.adam(0.1).init(params))
    with pytest.raises(ValueError, match=r"opt_state\[0\], opt_state\[1\]"):
        gcr.gcr_metrics(optax.chain(ours, ours).init(params))
    with pytest.raises(ValueError, match=r"opt_state, opt_state\.inner_state"):
        gcr.gcr_metrics(gcr.track_gcr(ours, 5).init(params))
