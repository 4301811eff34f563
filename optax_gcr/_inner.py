"""What every wrapper needs from the optimizer that it wraps: its sign and its dtypes."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from optax_gcr._products import AxisName, tree_dot, widen

# The orientation is the factor that turns inner's updates into steps downhill.
DESCENDS = 1
UNKNOWN = 0


def latch_orientation(
    orientation: jax.Array, grads: optax.Updates, updates: optax.Updates, axis_name: AxisName
) -> jax.Array:
    """Returns `orientation` once it is known, and else reads it from `<grads, updates>`."""

    def read() -> jax.Array:
        slope = tree_dot(grads, updates, axis_name)
        return jnp.where(jnp.isfinite(slope), -jnp.sign(slope), UNKNOWN).astype(jnp.int32)

    return jax.lax.cond(orientation == UNKNOWN, read, lambda: orientation)


def scale_leaf(update: jax.Array, scale: jax.Array) -> jax.Array:
    """Multiplies at float32 or wider, since a small scale would underflow in float16."""
    wide = widen(update)
    return (wide * scale.astype(wide.dtype)).astype(update.dtype)


def cast_like(tree: Any, like: Any) -> Any:
    """Casts each leaf to the dtype of its counterpart."""
    return jax.tree.map(lambda x, y: jnp.asarray(x).astype(jnp.result_type(y)), tree, like)


def keep_dtypes(inner: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Stops wider gradients or hyperparameters from promoting an optimizer's state and updates."""
    inner = optax.with_extra_args_support(inner)

    def update(
        updates: optax.Updates, state: Any, params: Any = None, **extra_args: Any
    ) -> tuple[optax.Updates, Any]:
        with jax.numpy_dtype_promotion("standard"):
            result = inner.update(updates, state, params, **extra_args)
        return cast_like(result, (updates, state))

    return optax.GradientTransformationExtraArgs(inner.init, update)
