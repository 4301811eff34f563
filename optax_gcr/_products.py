"""Dot products between trees that are safe in low precision and on sharded arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

type AxisName = Hashable | None


def widen(x: jax.Array) -> jax.Array:
    """Casts to float32 unless the dtype is that wide already."""
    x = jnp.asarray(x)
    return x if jnp.issubdtype(x.dtype, jnp.inexact) and x.itemsize >= 4 else x.astype(jnp.float32)


def leaf_dots(first: Any, second: Any) -> list[jax.Array]:
    """Returns the real part of each pair of leaves' conjugate product, on this device."""
    return jax.tree.leaves(jax.tree.map(_dot, first, second))


@jax.jit  # traced once a shape instead of once a leaf
def _dot(x: jax.Array, y: jax.Array) -> jax.Array:
    # Not `vdot`: it ravels, which gathers a sharded array, and accelerators round its inputs.
    with jax.numpy_dtype_promotion("standard"):
        return jnp.sum(jnp.real(jnp.conj(widen(x)) * widen(y)))


def sum_by_group(
    dots: Sequence[jax.Array], groups: Sequence[int], size: int, axis_name: AxisName
) -> jax.Array:
    """Adds up the leaves' dot products into `size` groups, and over the devices of `axis_name`."""
    if not dots:
        return jnp.zeros(size, jnp.float32)
    with jax.numpy_dtype_promotion("standard"):
        if axis_name is not None:
            dots = _sum_over_devices(dots, axis_name)
        members: list[list[jax.Array]] = [[] for _ in range(size)]
        for dot, group in zip(dots, groups, strict=True):
            members[group].append(dot)
        return jnp.stack([jnp.stack(group).sum() for group in members])


def _sum_over_devices(dots: Sequence[jax.Array], axis_name: AxisName) -> list[jax.Array]:
    # Under `shard_map` a leaf's type says which axes split it, and a replicated leaf must count
    # once. Where no type says anything, as under `pmap`, every leaf is taken to be split.
    axes = axis_name if isinstance(axis_name, tuple) else (axis_name,)
    split = [tuple(a for a in axes if a in jax.typeof(d).manual_axis_type.varying) for d in dots]
    if not any(split):
        return jax.lax.psum(list(dots), axes)
    return [jax.lax.psum(dot, own_axes) for dot, own_axes in zip(dots, split, strict=True)]


def leaf_sizes(tree: Any) -> list[jax.Array]:
    """Returns each leaf's number of entries on this device, as a float."""
    return [jnp.full_like(x, float(jnp.size(x)), jnp.float32, ()) for x in jax.tree.leaves(tree)]


def tree_size(tree: Any, axis_name: AxisName) -> jax.Array:
    """Returns the number of entries, as a float."""
    sizes = leaf_sizes(tree)
    return sum_by_group(sizes, [0] * len(sizes), 1, axis_name)[0]


def tree_dot(first: Any, second: Any, axis_name: AxisName) -> jax.Array:
    """Returns the dot product of two whole trees."""
    dots = leaf_dots(first, second)
    return sum_by_group(dots, [0] * len(dots), 1, axis_name)[0]
