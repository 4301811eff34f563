"""The size of the parameters, which is the unit of the first step and of the steps' limits."""

import math
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import optax

from optax_gcr._products import AxisName, leaf_dots, leaf_sizes, sum_by_group

_MOST_OVER_MEDIAN = 2
_ADAPTER_SHARE = 0.25  # of their norm, which is the radius of low-rank adapters
_THINNESS = 8  # an adapter's long side over its rank, at the least


def measure_radius(params: optax.Params, is_first: jax.Array, axis_name: AxisName) -> jax.Array:
    """Returns the parameters' norm, or 1 if that is less.

    At first, the median matrix caps it. T5's embeddings are tens of times larger than its other
    weights, which a first step in proportion to the embeddings would wreck.

    Low-rank adapters count for less. While they grow from zero, votes agree even with a rate that
    erases the frozen model's features.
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
    return jnp.sqrt(jnp.maximum(total, 1)) * (_ADAPTER_SHARE if _are_adapters(params) else 1)


def _are_adapters(params: optax.Params) -> bool:
    """Says whether most entries are in pairs of tall and wide matrices, as those of LoRA are."""
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(params)]
    thin = [s for s in shapes if len(s) > 1 and max(s[-2:]) >= _THINNESS * min(s[-2:])]
    tall = Counter(shape[-1] for shape in thin if shape[-2] > shape[-1])  # by rank
    wide = Counter(shape[-2] for shape in thin if shape[-2] < shape[-1])
    pairs = tall & wide
    # One pair may be a bottleneck, or a language model's embedding and output layer.
    factors = [shape for shape in thin if pairs[min(shape[-2:])] > 1]
    return 2 * sum(map(math.prod, factors)) > sum(map(math.prod, shapes))
