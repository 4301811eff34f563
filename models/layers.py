"""Layers with PyTorch's initialisation and padding, which the paper's experiments used."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike


def dense(x: jax.Array, features: int, dtype: DTypeLike) -> jax.Array:
    """Applies a new dense layer, with weights and biases uniform within 1 / sqrt(fan-in)."""
    bound = x.shape[-1] ** -0.5

    def init(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nn.Dense(features, dtype=dtype, kernel_init=init, bias_init=init)(x)


def max_pool(x: jax.Array) -> jax.Array:
    """Takes the maximum of 3x3 windows at stride 2, padded by 1.

    `nn.max_pool` gives the same, but on a CPU it takes a fifth of ResNet18's training step.
    """
    for axis in (1, 2):
        if x.shape[axis] % 2:
            x = jnp.concatenate([x, jax.lax.slice_in_dim(x, -1, None, axis=axis)], axis)
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        middle, right = jnp.unstack(pairs, axis=axis + 1)
        first = jax.lax.slice_in_dim(middle, 0, 1, axis=axis)
        left = jnp.concatenate([first, jax.lax.slice_in_dim(right, 0, -1, axis=axis)], axis)
        x = _larger(left, _larger(middle, right))
    return x


def _larger(first: jax.Array, second: jax.Array) -> jax.Array:
    # Unlike `jnp.maximum`, this keeps only a mask for the gradient.
    return jnp.where(first >= second, first, second)
