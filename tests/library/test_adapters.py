"""Low-rank adapters get shorter steps, and other models with thin matrices do not."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import optax_gcr as gcr

STEPS = 200


def walks(shapes, steps=1):
    """Agrees with any rate. Returns each step's length, in norms of the start over sqrt(STEPS)."""
    tx, start = gcr.auto_adamw(STEPS, weight_decay=0), [jnp.ones(shape) for shape in shapes]
    # At right angles to the parameters, so that their norm is slow to grow.
    grads = [jnp.resize(jnp.float32([1, -1]), shape) for shape in shapes]

    def step(carry, _):
        params, state = carry
        updates, state = tx.update(grads, state, params)
        walk = optax.tree.norm(updates) * np.sqrt(STEPS) / optax.tree.norm(params)
        return (optax.apply_updates(params, updates), state), walk

    return jax.lax.scan(step, (start, tx.init(start)), length=steps)[1]


@settings(max_examples=6)  # each compiles
@given(st.sampled_from([1, 4, 16]), st.sampled_from([(), (3,)]), st.integers(2, 3), st.booleans())
def test_adapters_start_with_a_quarter_of_the_step(rank, stack, pairs, has_head):
    shapes = [(*stack, 128, rank), (*stack, rank, 256)] * pairs + [(128, 2), (2,)] * has_head
    assert walks(shapes)[0] == pytest.approx(0.01 / 4, rel=1e-2)


@pytest.mark.parametrize(
    "shapes",
    [
        [(500, 12), (300, 12), (200, 12), (100, 12)],
        [(784, 16), (16, 784)],
        [(1000, 32), (256, 32), (32, 128), (128, 32), (32, 1000)],
        [(32, 128), (128, 32)] * 4,
        [(9, 9, 1, 64), (1, 1, 64, 32), (5, 5, 32, 1)],
        [(128, 128), (128, 4), (4, 128)] * 2,
    ],
    ids=[
        "tables",
        "bottleneck",
        "language model",
        "transformer",
        "convolutions",
        "base trains too",
    ],
)
def test_other_models_are_not_taken_for_adapters(shapes):
    assert walks(shapes)[0] == pytest.approx(0.01, rel=1e-2)


def test_agreement_cannot_lengthen_the_steps_of_adapters_as_far():
    adapters, square = (walks(s, 100).max() for s in ([(256, 4), (4, 256)] * 2, [(32, 32)] * 4))
    assert adapters < 0.8 < 2 < square
