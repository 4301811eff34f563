"""The search, on a small network on digits, against a fixed rate with the usual schedule."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import optax_gcr as gcr
from models import MLP
from training.data import load_dataset

DIGITS = load_dataset("digits")
EXAMPLES = len(DIGITS.x_train)
MODEL = MLP(10, (24,))


def cross_entropy(params, x, y):
    return optax.softmax_cross_entropy_with_integer_labels(MODEL.apply(params, x), y).mean()


def raw_squared_error(params, x, y):
    return jnp.square(MODEL.apply(params, x) - 100 - 300 * jax.nn.one_hot(y, 10)).mean()


def shuffled(steps, batch_size=32, examples=EXAMPLES):
    return np.random.default_rng(0).integers(examples, size=(steps, batch_size))


def train(tx, batches, loss=cross_entropy, dtype=jnp.float32, grad_factors=None):
    """Returns the final loss on the training data, and the metrics of every step."""
    x, y = jnp.asarray(DIGITS.x_train), jnp.asarray(DIGITS.y_train)

    def step(carry, inputs):
        (params, state), (rows, factor) = carry, inputs
        grads = jax.grad(lambda p: factor * loss(p, x[rows], y[rows]))(params)
        updates, state = tx.update(grads, state, params)
        ours = optax.tree.get(state, "AutoGCRState") or isinstance(state, gcr.AutoGCRState)
        metrics = gcr.gcr_metrics(state) if ours else {}
        return (optax.apply_updates(params, updates), state), metrics

    @jax.jit
    def run(inputs):
        params = optax.tree.cast(MODEL.init(jax.random.key(0), x[:1]), dtype)
        (params, _), metrics = jax.lax.scan(step, (params, tx.init(params)), inputs)
        return loss(params, x, y), metrics

    factors = np.ones(len(batches)) if grad_factors is None else grad_factors
    return jax.device_get(run((batches, np.float32(factors))))


def decayed(peak, steps):
    return optax.warmup_cosine_decay_schedule(0, peak, steps // 20, steps)


FAMILIES = {
    "sgd": (gcr.auto_sgd, lambda steps: optax.sgd(decayed(0.3, steps))),
    "momentum": (
        lambda steps: gcr.auto_sgd(steps, momentum=0.9),
        lambda steps: optax.sgd(decayed(0.03, steps), 0.9),
    ),
    "adamw": (gcr.auto_adamw, lambda steps: optax.adamw(decayed(0.01, steps))),
}
BY_CLASS = np.argsort(DIGITS.y_train)[:1408].reshape(-1, 32)
HARD_CASES = {
    "repeated batches": {"batches": np.repeat(shuffled(250), 4, axis=0)},
    "sorted batches": {"batches": np.tile(BY_CLASS, (25, 1))},
    "100 steps": {"batches": shuffled(100)},
    "full batch": {"batches": np.tile(np.arange(EXAMPLES), (300, 1))},
    "batch of 4": {"batches": shuffled(6000, 4)},
    "fits early": {"batches": shuffled(20_000)},
    "bfloat16": {"batches": shuffled(1000), "dtype": jnp.bfloat16},
}


@pytest.mark.parametrize("case", HARD_CASES)
@pytest.mark.parametrize("family", FAMILIES)
def test_does_as_well_as_a_sensible_fixed_rate(family, case):
    steps = len(HARD_CASES[case]["batches"])
    ours, fixed = (train(make(steps), **HARD_CASES[case])[0] for make in FAMILIES[family])
    assert ours < 1.1 * fixed + 0.03


def scales_under(gradients):
    tx, x = gcr.auto_sgd(1000), jnp.full(4, 10.0)
    state, update, scales = tx.init(x), jax.jit(tx.update), []
    for gradient in gradients:
        updates, state = update(jnp.full(4, gradient), state, x)
        x += updates
        scales.append(gcr.gcr_metrics(state)["lr_scale"])
    return scales


def test_steady_conflict_without_noise_barely_lowers_the_rate():
    scales = scales_under([1.0] * 100 + [-0.02] * 300)
    assert scales[-1] > 0.7 * scales[110]


def test_the_faded_gradients_of_a_fitted_model_barely_raise_the_rate():
    scales = scales_under([1.0] * 50 + [0.001] * 390)
    assert scales[-1] < 1.1 * scales[60]


def test_unnormalised_targets():
    batches = shuffled(2000)
    best = min(
        train(optax.sgd(decayed(lr, 2000)), batches, raw_squared_error)[0]
        for lr in (1e-4, 3e-4, 1e-3)
    )
    assert train(gcr.auto_sgd(2000), batches, raw_squared_error)[0] < 1.1 * best


@pytest.mark.parametrize("family", ["momentum", "adamw"])
def test_zero_and_non_finite_gradients_are_survived(family):
    factors = np.ones(1000)
    factors[:450], factors[[3, 500, 900]], factors[[5, 520, 910]] = 0, np.nan, np.inf
    loss, metrics = train(FAMILIES[family][0](1000), shuffled(1000), grad_factors=factors)
    assert loss < 0.1
    assert metrics["searching"][600]
    assert not metrics["searching"][-1]


def test_gradients_that_are_never_finite_are_not_hidden():
    assert np.isnan(train(gcr.auto_adamw(50), shuffled(50), grad_factors=np.full(50, np.nan))[0])


def descend(tx, x, gradient):
    def step(carry, index):
        x, state = carry
        update, state = tx.update(gradient(x, index), state, x)
        return (x + update, state), None

    return jax.lax.scan(step, (x, tx.init(x)), jnp.arange(300))[0][0]


def test_an_entry_that_stays_nan_is_not_hidden():
    def gradient(x, index):
        return (x - 3).at[0].mul(jnp.where(index < 5, 1, jnp.nan))

    assert np.isnan(descend(gcr.auto_sgd(300), jnp.ones(4), gradient)).all()


def test_one_huge_gradient_does_not_end_learning():
    x = descend(gcr.auto_sgd(300), jnp.ones(4), lambda x, i: (x - 3) * jnp.where(i == 10, 1e4, 1))
    np.testing.assert_allclose(x, 3, atol=0.01)


def test_weight_decay_that_outweighs_the_gradient_does_not_flip_the_sign():
    tx = gcr.auto_gcr(optax.chain(optax.add_decayed_weights(0.1), optax.sgd(1.0)), 300)
    x = descend(tx, jnp.full(4, 2.8), lambda x, _: x - 3)
    assert np.all((x > 2.72) & (x < 2.8))  # towards 3 / 1.1; with the wrong sign it passes 2,000


def test_loss_scale_and_inner_rate_and_sign_change_nothing():
    batches = shuffled(300)
    expected, metrics = train(gcr.auto_sgd(300, momentum=0.9, outer_momentum=False), batches)
    for rate, factor in [(1.0, 2.0**30), (1.0, 2.0**-30), (2.0**-20, 1.0), (-64.0, 1.0)]:
        tx = gcr.auto_gcr(optax.sgd(rate, 0.9), 300, outer_momentum=False)
        loss, changed = train(tx, batches, grad_factors=np.full(300, factor))
        found = changed["found_lr"] * abs(rate) * factor
        np.testing.assert_allclose(found, metrics["found_lr"], rtol=5e-3)
        assert loss == pytest.approx(expected, rel=0.02)


def test_auto_adamw_without_decay_is_wrapped_adam():
    _, wrapped = train(gcr.auto_gcr(optax.scale_by_adam(), 300), shuffled(300))
    _, shortcut = train(gcr.auto_adamw(300, weight_decay=0.0), shuffled(300))
    assert shortcut["found_lr"][-1] == pytest.approx(wrapped["found_lr"][-1], rel=0.05)


def test_strong_weight_decay_does_not_raise_the_rate():
    batches = shuffled(100_000, 4)
    plain, decaying = (
        train(gcr.auto_adamw(len(batches), weight_decay=decay), batches)[1]["found_lr"][-1]
        for decay in (0.0, 0.3)
    )
    assert decaying < 1.5 * plain


@pytest.mark.parametrize("weight_decay", [0.2, optax.constant_schedule(0.2)])
def test_the_search_sees_only_the_decay_that_the_mask_lets_through(weight_decay):
    tx = gcr.auto_adamw(100, weight_decay=weight_decay, mask={"w": True, "b": False})
    params = {"w": jnp.full(3, 2.0), "b": jnp.full(3, 5.0)}
    grads, state = optax.tree.ones_like(params), tx.init(params)
    for _ in range(8):
        updates, state = tx.update(grads, state, params)
        params = optax.apply_updates(params, updates)
    _, state = tx.update(grads, state, params)  # every eighth vote reads the decay's pull
    as_gradient = 0.2 * params["w"] * jnp.sqrt(optax.tree.get(state, "nu")["w"])
    expected = as_gradient @ (params["w"] - state.origin["w"])
    np.testing.assert_allclose(state.search.decay_pull, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "after",
    [optax.clip_by_global_norm(0.05), optax.keep_params_nonnegative()],
    ids=["clip", "project"],
)
def test_clipping_or_projecting_afterwards(after):
    batches = shuffled(2000)
    fixed, _ = train(optax.chain(optax.adamw(decayed(0.01, 2000)), after), batches)
    assert train(optax.chain(gcr.auto_adamw(2000), after), batches)[0] < 1.1 * fixed + 0.03


def test_the_schedule_and_running_past_its_end():
    loss, metrics = train(gcr.auto_adamw(150), shuffled(400))  # too short to end its search early
    found, scales = metrics["found_lr"], metrics["lr_scale"]
    assert metrics["searching"].tolist() == [True] * 90 + [False] * 310
    assert np.all(found[90:] == found[89])
    np.testing.assert_allclose(
        scales[[90, 100, 110, 140]], found[-1] * np.array([1, 1, 0.8, 0.2]), 1e-5
    )
    np.testing.assert_allclose(scales[150:], 0.01 * found[-1], rtol=1e-5)
    assert loss < train(gcr.auto_adamw(150), shuffled(400)[:150])[0]


def test_open_ended_run_keeps_up_with_constant_rates():
    batches = shuffled(1500)
    best = min(train(optax.adamw(lr), batches)[0] for lr in (3e-3, 1e-2, 3e-2))
    loss, metrics = train(gcr.auto_adamw(None), batches)
    assert loss < best + 0.02
    assert metrics["searching"].all()


def test_an_open_ended_run_leaves_its_first_descent_out_of_the_way():
    tx, path = gcr.auto_sgd(None), [jnp.zeros(())]
    state, update = tx.init(path[0]), jax.jit(tx.update)
    for _ in range(60):
        step, state = update(jnp.ones(()), state, path[-1])
        path.append(path[-1] + step)
    assert path[1] > state.origin == path[50]


def test_weights_loaded_after_init_are_the_origin():
    tx = gcr.auto_sgd(100)
    _, state = tx.update(jnp.ones(2), tx.init(jnp.zeros(2)), jnp.full(2, 7.0))
    assert state.origin.tolist() == [7, 7]


@pytest.mark.parametrize("total_steps", [1e-3, 0.5, 0, -100, 29, 100.5, optax.constant_schedule(1)])
def test_a_rate_or_too_few_steps_is_refused(total_steps):
    with pytest.raises(
        ValueError, match=r"total_steps must be the number of optimizer steps.* 30 "
    ):
        gcr.auto_adamw(total_steps)


def test_missing_params_are_named():
    tx = gcr.auto_sgd(100)
    with pytest.raises(ValueError, match="needs the parameters"):
        tx.update(jnp.ones(2), tx.init(jnp.ones(2)))
