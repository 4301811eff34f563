"""FedAvg on label-skewed clients, with and without `with_gcr` as the server's optimizer."""

from functools import partial

import jax
import numpy as np
import optax
from flax import linen as nn
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import optax_gcr as gcr

CLIENTS, CLIENTS_PER_ROUND, CONCENTRATION = 20, 4, 0.1
ROUNDS, LOCAL_STEPS, BATCH_SIZE = 200, 10, 16
SERVERS = {"FedAvg": optax.sgd(1.0), "with_gcr": gcr.with_gcr(optax.sgd(1.0), steps_per_epoch=20)}

pixels, labels = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(pixels / 16, labels, random_state=0)
model = nn.Sequential([nn.Dense(32), nn.relu, nn.Dense(10)])


def loss(params: optax.Params, x: jax.Array, y: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, x), y).mean()


def draw_rounds(seed: int) -> np.ndarray:
    """Deals each class out by Dirichlet shares. Returns (round, client, step, batch) indices."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([CONCENTRATION] * CLIENTS, size=10)
    owners = np.array([rng.choice(CLIENTS, p=shares[label]) for label in y_train])
    # Drawing clients in proportion to their data makes the plain mean of their updates unbiased.
    chosen = rng.choice(owners, ROUNDS * CLIENTS_PER_ROUND)
    rows = [rng.choice(np.flatnonzero(owners == c), (LOCAL_STEPS, BATCH_SIZE)) for c in chosen]
    return np.reshape(rows, (ROUNDS, CLIENTS_PER_ROUND, LOCAL_STEPS, BATCH_SIZE))


@partial(jax.jit, static_argnums=0)
def federate(
    server_name: str, client_lr: float, seed: int, x: jax.Array, y: jax.Array
) -> jax.Array:
    server = SERVERS[server_name]

    def local_step(params: optax.Params, batch: tuple) -> tuple[optax.Params, None]:
        return optax.tree.add_scale(params, -client_lr, jax.grad(loss)(params, *batch)), None

    def one_round(carry: tuple, batches: tuple) -> tuple[tuple, None]:
        params, state = carry
        local, _ = jax.vmap(partial(jax.lax.scan, local_step, params))(batches)
        pseudo_gradient = jax.tree.map(lambda old, new: old - new.mean(axis=0), params, local)
        updates, state = server.update(pseudo_gradient, state, params)
        return (optax.apply_updates(params, updates), state), None

    params = model.init(jax.random.key(seed), x_test[:1])
    (params, _), _ = jax.lax.scan(one_round, (params, server.init(params)), (x, y))
    return loss(params, x_test, y_test)


rounds = [draw_rounds(seed) for seed in range(3)]
results = {}
for client_lr in (0.03, 0.1, 0.3, 1.0):
    for name in SERVERS:
        losses = [
            federate(name, client_lr, s, x_train[r], y_train[r]) for s, r in enumerate(rounds)
        ]
        results[client_lr, name] = mean = np.mean(losses)
        spread = np.std(losses, ddof=1)
        print(f"client rate {client_lr:<4} {name:8} test loss {mean:.3f} ± {spread:.3f}")
