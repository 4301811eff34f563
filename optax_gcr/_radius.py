"""The size of the parameters, which is the unit of the first step and of the steps' limits."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from optax_gcr._products import AxisName, leaf_dots, leaf_sizes, sum_by_group

_MOST_OVER_MEDIAN = 2


def measure_radius(params: optax.Params, is_first: jax.Array, axis_name: AxisName) -> jax.Array:
    """Returns the parameters' norm, or 1 if that is less.

    At first, the median matrix caps it. T5's embeddings are tens of times larger than its other
    weights, which a first step in proportion to the embeddings would wreck.
    """

    def by_leaf(values: list[jax.Array]) -> jax.Array:
        return sum_by_group(values, range(len(values)), len(values), axis_name)

    squares = by_leaf(leaf_dots(params, params)).astype(jnp.float32)
    total = squares.sum()
    matrices = np.flatnonzero([jnp.ndim(leaf) >= 2 for leaf in jax.tree.leaves(params)])
    if matrices.size:
        sizes = by_leaf(leaf_sizes(params))
        mean_squares = jnp.sort((squares / jnp.maximum(sizes, 1))[matrices])
        zeros = jnp.sum(mean_squares == 0, dtype=jnp.int32)  # as in LoRA: they show no scale
        median = mean_squares[jnp.minimum((zeros + matrices.size) // 2, matrices.size - 1)]
        capped = jnp.minimum(total, _MOST_OVER_MEDIAN**2 * median * sizes.sum())
        total = jnp.where(is_first, capped, total)
    return jnp.sqrt(jnp.maximum(total, 1))
