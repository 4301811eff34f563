"""Embeddings that a batch seldom touches drift without conflict, which must not raise the rate."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import optax_gcr as gcr

USERS, ITEMS, RATINGS = 500, 300, 20_000


@pytest.mark.parametrize(
    ("batch_size", "steps", "usual"), [(4, 800, 1.0), (4, 3000, 0.75), (8, 1500, 0.75)]
)
def test_momentum_does_not_blow_up_a_matrix_factorisation(batch_size, steps, usual):
    rng = np.random.default_rng(0)
    users, items = rng.integers(USERS, size=RATINGS), USERS + rng.zipf(1.1, RATINGS) % ITEMS
    pairs = jnp.column_stack([users, items])
    truth = jnp.float32(rng.normal(0, 0.6, (USERS + ITEMS, 8)))
    tx = gcr.auto_sgd(steps, momentum=0.9)

    def loss(table, rows):
        predicted, rated = (t[pairs[rows]].prod(axis=1).sum(axis=1) for t in (table, truth))
        return jnp.square(predicted - rated).mean()

    def step(carry, rows):
        table, state = carry
        updates, state = tx.update(jax.grad(loss)(table, rows), state, table)
        return (optax.apply_updates(table, updates), state), None

    def final_over_first_loss(seed):
        table_key, batch_key = jax.random.split(jax.random.key(seed))
        table = 0.05 * jax.random.normal(table_key, (USERS + ITEMS, 12))
        batches = jax.random.randint(batch_key, (steps, batch_size), 0, RATINGS)
        trained = jax.lax.scan(step, (table, tx.init(table)), batches)[0][0]
        return loss(trained, slice(None)) / loss(table, slice(None))

    ratios = jax.lax.map(final_over_first_loss, jnp.arange(12))
    assert np.median(ratios) < usual
    # A blow-up multiplies the loss by thousands. In the shortest run, a few seeds in 100 overshoot.
    assert ratios.max() < (10 if steps == 800 else 0.9)
