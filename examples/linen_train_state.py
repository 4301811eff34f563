"""A Flax Linen classifier on digits, trained with no learning rate."""

import jax
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState
from sklearn.datasets import load_digits

import optax_gcr as gcr

STEPS = 1000
pixels, labels = load_digits(return_X_y=True)
pixels = pixels / 16
model = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(10)])
params = model.init(jax.random.key(0), pixels[:1])
state = TrainState.create(apply_fn=model.apply, params=params, tx=gcr.auto_adamw(STEPS))


@jax.jit
def train_step(state: TrainState, x: jax.Array, y: jax.Array) -> TrainState:
    def loss(params: optax.Params) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(state.apply_fn(params, x), y).mean()

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


for step, rows in enumerate(np.random.default_rng(0).integers(1500, size=(STEPS, 32)), start=1):
    state = train_step(state, pixels[rows], labels[rows])
    if step % 200 == 0:
        print(
            step, {name: f"{value:.3g}" for name, value in gcr.gcr_metrics(state.opt_state).items()}
        )

accuracy = np.mean(state.apply_fn(state.params, pixels[1500:]).argmax(1) == labels[1500:])
print(f"held-out accuracy {accuracy:.1%}")
