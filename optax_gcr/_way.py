"""The way travelled from an origin, and the outer momentum that pushes along it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from optax_gcr._products import AxisName, tree_dot, widen


def way_travelled(params: optax.Params, origin: optax.Params) -> optax.Updates:
    """Returns `params - origin`, at float32 or wider."""
    return jax.tree.map(lambda p, o: widen(p) - widen(o), params, origin)


def restart_way(
    origin: optax.Params, params: optax.Params, is_due: jax.Array, axis_name: AxisName
) -> tuple[optax.Params, jax.Array]:
    """Moves the origin to the parameters, if that is due. Also returns how far it moved."""

    def length() -> jax.Array:
        way = way_travelled(params, origin)
        return jnp.sqrt(tree_dot(way, way, axis_name)).astype(jnp.float32)

    moved = jax.lax.cond(is_due, length, lambda: jnp.float32(0))
    # The write must depend on the read, or XLA would copy the origin to keep them apart.
    return _in_place(moved != 0, lambda _: params, origin), moved


def halve_way(
    origin: optax.Params, params: optax.Params, is_due: jax.Array, axis_name: AxisName
) -> optax.Params:
    """Halves the way, if that is due, and turns round its part along the parameters."""

    def halve(origin: optax.Params) -> optax.Params:
        # Pushing the norm up only makes a network surer of itself, and it overfits sooner. Turned
        # round, the old growth about cancels the new.
        growth = tree_dot(way_travelled(params, origin), params, axis_name)
        # Tied to the origin, or XLA would lift this norm out of the loop, and take it every step.
        tied = jax.tree.map(lambda *pair: jax.lax.optimization_barrier(pair)[0], params, origin)
        outward = growth / jnp.maximum(tree_dot(tied, tied, axis_name), 1e-30)
        with jax.numpy_dtype_promotion("standard"):
            return jax.tree.map(
                lambda o, p: (o / 2 + (0.5 + outward) * widen(p)).astype(o.dtype), origin, params
            )

    return _in_place(is_due, halve, origin)


def _in_place(is_due: jax.Array, change: Callable[[Any], Any], tree: Any) -> Any:
    # A loop of one turn or none writes in place; a `cond` would always copy.
    return jax.lax.fori_loop(0, is_due.astype(jnp.int32), lambda _, old: change(old), tree)


def push_along(
    steps: optax.Updates, way: optax.Updates, share: jax.Array, limit: jax.Array
) -> optax.Updates:
    """Adds a share of the way to the steps. Each entry of the way counts as at most `limit`."""

    def push(step: jax.Array, travel: jax.Array) -> jax.Array:
        pushed = widen(step) + share * _clip(travel, limit)
        # An entry that inner leaves alone may be frozen, or set by something else.
        return jnp.where(step == 0, step, pushed.astype(step.dtype))

    with jax.numpy_dtype_promotion("standard"):
        return jax.tree.map(push, steps, way)


def _clip(x: jax.Array, limit: jax.Array) -> jax.Array:
    if jnp.iscomplexobj(x):
        return jnp.sign(x) * jnp.minimum(jnp.abs(x), limit)
    return jnp.clip(x, -limit, limit)  # the same, and faster
