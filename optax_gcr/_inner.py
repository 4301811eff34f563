"""What every wrapper needs from the optimizer that it wraps: its sign, traits and dtypes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from optax_gcr._products import widen

# The orientation is the factor that turns inner's updates into steps downhill.
DESCENDS = 1
UNKNOWN = 0
_USUAL_MOMENTUM = 0.9  # stands in for one that an optimizer's state does not show


def orient(orientation: jax.Array, slope: jax.Array) -> jax.Array:
    """Latches the orientation from the first finite, nonzero `<gradient, inner's update>`."""
    read = jnp.where(jnp.isfinite(slope), -jnp.sign(slope), UNKNOWN).astype(jnp.int32)
    return jnp.where(orientation == UNKNOWN, read, orientation)


class Traits(NamedTuple):
    """What the search allows for in an optimizer."""

    stride: ArrayLike  # scales a step's limits: momentum's steps repeat, so their walk is longer
    memory: jax.Array  # the steps that one gradient acts for, up to the usual momentum's 10
    is_adam: bool
    is_sgd: bool


def read_traits(state: optax.OptState, sgd_momentum: ArrayLike | None) -> Traits:
    """Returns the traits of SGD with this momentum or, without one, those that `state` shows."""
    if sgd_momentum is None and _holds(state, optax.TraceState, optax.EmaState):
        sgd_momentum = _USUAL_MOMENTUM
    stride: ArrayLike = 1.0
    # Any state may hide a momentum, as Lion's and Muon's do.
    carried: ArrayLike = _USUAL_MOMENTUM if jax.tree.leaves(state) else 0.0
    if sgd_momentum is not None:
        carried = jnp.minimum(jnp.float32(sgd_momentum), 0.999)  # 1 would allow no step at all
        stride = jnp.sqrt(2 * (1 - carried) / (1 + carried))
    memory = jnp.round(1 / (1 - jnp.minimum(carried, _USUAL_MOMENTUM))).astype(jnp.int32)
    is_sgd = sgd_momentum is not None or not jax.tree.leaves(state)
    return Traits(stride, memory, _holds(state, optax.ScaleByAdamState), is_sgd)


def _holds(state: optax.OptState, *kinds: type) -> bool:
    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kinds))
    return any(isinstance(part, kinds) for part in parts)


def zeros_like(tree: Any) -> Any:
    """Returns zeros with each leaf's shape, dtype and sharding, and without weak types."""
    return jax.tree.map(lambda x: jnp.zeros_like(x, dtype=jnp.result_type(x)), tree)


def scale_leaf(update: jax.Array, scale: jax.Array) -> jax.Array:
    """Multiplies at float32 or wider, since a small scale would underflow in float16."""
    wide = widen(update)
    return (wide * scale.astype(wide.dtype)).astype(update.dtype)


def keep_dtypes(inner: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Stops wider gradients or hyperparameters from promoting an optimizer's state and updates."""
    inner = optax.with_extra_args_support(inner)

    def update(
        updates: optax.Updates, state: Any, params: Any = None, **extra_args: Any
    ) -> tuple[optax.Updates, Any]:
        with jax.numpy_dtype_promotion("standard"):
            result = inner.update(updates, state, params, **extra_args)
        return jax.tree.map(lambda x, old: x.astype(jnp.result_type(old)), result, (updates, state))

    return optax.GradientTransformationExtraArgs(inner.init, update)


def widened(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Runs a transformation that ignores the parameters at float32 or wider."""
    return optax.GradientTransformation(
        lambda params: inner.init(jax.tree.map(widen, params)),
        lambda updates, state, params=None: inner.update(jax.tree.map(widen, updates), state),
    )
