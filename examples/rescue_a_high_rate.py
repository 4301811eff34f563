"""AdaGCR beside SGD on noisy least squares, at a rate that is far too high to settle."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import optax_gcr as gcr

EPOCHS, STEPS_PER_EPOCH, BATCH_SIZE, FEATURES = 30, 200, 8, 10
rng = np.random.default_rng(0)
true_weights = rng.normal(size=FEATURES)
inputs = rng.normal(size=(EPOCHS * STEPS_PER_EPOCH, BATCH_SIZE, FEATURES))
targets = inputs @ true_weights + rng.normal(size=inputs.shape[:2])


def final_error(tx: optax.GradientTransformation) -> float:
    def step(carry: tuple, batch: tuple) -> tuple[tuple, None]:
        (weights, state), (x, y) = carry, batch
        grads = jax.grad(lambda w: optax.l2_loss(x @ w, y).mean())(weights)
        updates, state = tx.update(grads, state, weights)
        return (optax.apply_updates(weights, updates), state), None

    start = jnp.zeros(FEATURES)
    (weights, _), _ = jax.lax.scan(step, (start, tx.init(start)), (inputs, targets))
    return float(jnp.square(weights - true_weights).sum())


errors = {
    "sgd": final_error(optax.sgd(0.5)),
    "adagcr": final_error(gcr.adagcr(0.5, STEPS_PER_EPOCH)),
}
for name, error in errors.items():
    print(f"{name}: squared error of the weights {error:.3f}")
