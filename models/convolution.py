"""Square convolution, with the forms of it that XLA runs fast on a CPU."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import linen as nn

# Up to this side length most taps of a kernel fall on padding, and XLA's CPU convolution is up to
# 70 times slower than one matrix product per output pixel.
_TINY_MAP = 4
# Up to this one, a copy of every window is worth its memory.
_SMALL_MAP = 8

_convolve = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


class Conv(nn.Module):
    """Convolution without bias, padded by `size // 2` on every side. `size` is odd."""

    features: int
    size: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        init = nn.initializers.variance_scaling(2.0, "fan_out", "normal")  # torchvision's
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", init, shape).astype(x.dtype)
        if jax.default_backend() != "cpu":
            return _plain(x, kernel, self.stride)
        convolve = _by_pixel if max(x.shape[1:3]) <= _TINY_MAP else _with_fast_gradient
        return convolve(x, kernel, self.stride)


def _plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return _convolve(x, kernel, (stride, stride), [(len(kernel) // 2,) * 2] * 2)


def _by_pixel(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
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


def _gradients(
    stride: int, inputs: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """JAX's own use other axis orders, which inside a loop are many times slower on a CPU."""
    x, kernel = inputs
    _, height, width, _ = x.shape
    size, margin = len(kernel), len(kernel) // 2
    unseen = [(length - 1) % stride for length in (height, width)]  # past the last window's centre
    flipped = kernel[::-1, ::-1].swapaxes(2, 3)
    padding = [(margin, margin + n) for n in unseen]
    for_x = _convolve(cotangent, flipped, (1, 1), padding, lhs_dilation=(stride, stride))

    if max(height, width) <= _SMALL_MAP:
        padded = jnp.pad(x, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
        taps = [
            padded[:, top : top + height : stride, left : left + width : stride]
            for top in range(size)
            for left in range(size)
        ]
        windows = jnp.concatenate(taps, axis=-1).reshape(-1, size * size * x.shape[-1])
        for_kernel = windows.T @ cotangent.reshape(len(windows), -1)
        return for_x, for_kernel.reshape(kernel.shape)

    # The barriers keep XLA from folding the transposes back into the convolution.
    maps, weights = jax.lax.optimization_barrier((x.swapaxes(0, 3), jnp.moveaxis(cotangent, 0, 2)))
    padding = [(margin, margin - n) for n in unseen]
    for_kernel = _convolve(maps, weights, (1, 1), padding, rhs_dilation=(stride, stride))
    return for_x, jnp.moveaxis(jax.lax.optimization_barrier(for_kernel), 0, 2)


_with_fast_gradient = jax.custom_vjp(_plain, nondiff_argnums=(2,))
_with_fast_gradient.defvjp(lambda x, k, stride: (_plain(x, k, stride), (x, k)), _gradients)
