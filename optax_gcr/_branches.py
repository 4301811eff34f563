"""Work that only some steps need, in the form that is cheapest on the device at hand."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import optax

T = TypeVar("T")


def _branches_are_slow() -> bool:
    # A GPU branches on the host, which must first wait for all the work queued so far.
    return jax.default_backend() == "gpu"


def compute_if(condition: jax.Array, compute: Callable[[], T], otherwise: T) -> T:
    """Returns `compute()`, a few scalars, if `condition` holds."""
    if _branches_are_slow():
        return optax.tree.where(condition, compute(), otherwise)
    return jax.lax.cond(condition, compute, lambda: otherwise)


def overwrite_if(condition: jax.Array, new: T, old: T) -> T:
    """Returns `new`, a tree as large as the model, in `old`'s memory if `condition` holds."""
    if _branches_are_slow():
        return optax.tree.where(condition, new, old)
    # A loop of one turn or none writes in place; a `cond` would always copy.
    return jax.lax.fori_loop(0, condition.astype(jnp.int32), lambda *_: new, old)
