"""Layers with PyTorch's initialisation and padding, which the paper's experiments used."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

# Up to this side length most taps of a kernel fall on padding, and XLA's CPU convolution is up to
# 70 times slower than one matrix product per output pixel.
_SMALL_MAP = 4


def dense(x: jax.Array, features: int, dtype: DTypeLike) -> jax.Array:
    """Applies a new dense layer, with weights and biases uniform within 1 / sqrt(fan-in)."""
    bound = x.shape[-1] ** -0.5

    def init(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nn.Dense(features, dtype=dtype, kernel_init=init, bias_init=init)(x)


class Conv(nn.Module):
    """Square convolution without bias, padded by `size // 2` on every side."""

    features: int
    size: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        init = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", init, shape).astype(x.dtype)
        if max(x.shape[1:3]) <= _SMALL_MAP and jax.default_backend() == "cpu":
            return _convolve_by_pixel(x, kernel, self.stride)
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            window_strides=(self.stride, self.stride),
            padding=[(self.size // 2, self.size // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )


def _convolve_by_pixel(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, _, features = kernel.shape

    def windows(length: int) -> list[tuple[slice, slice]]:
        """For each output position, the inputs it sees and the taps that fall on them."""
        starts = range(-(size // 2), length - size // 2, stride)
        return [
            (slice(max(start, 0), start + size), slice(max(-start, 0), length - start))
            for start in starts
        ]

    rows, columns = windows(x.shape[1]), windows(x.shape[2])
    pixels = [
        x[:, row, column].reshape(len(x), -1) @ kernel[row_taps, column_taps].reshape(-1, features)
        for row, row_taps in rows
        for column, column_taps in columns
    ]
    return jnp.stack(pixels, axis=1).reshape(len(x), len(rows), len(columns), features)
