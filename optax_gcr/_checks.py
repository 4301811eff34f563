"""Argument checks. A traced value, as under `inject_hyperparams` or `vmap`, passes unchecked."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

MAX_STEPS = 2**31 - 1


def check_number(name: str, value: Any, holds: Callable[[float], bool], wanted: str) -> None:
    """Raises a `ValueError` unless `value` is a real scalar for which `holds` is true."""
    if isinstance(value, jax.core.Tracer):
        return
    array = np.asarray(value)
    is_real_scalar = array.ndim == 0 and array.dtype.kind in "iufV"  # bfloat16's kind is V
    if not (is_real_scalar and holds(float(array))):
        raise ValueError(f"{name} must be {wanted}, got {value!r}.")


def check_steps(name: str, value: Any, meaning: str, minimum: int = 1) -> None:
    """Checks a count of steps, which must fit the int32 counters."""
    check_number(
        name,
        value,
        lambda steps: minimum <= steps <= MAX_STEPS and steps.is_integer(),
        f"{meaning}, a whole number from {minimum} to 2**31 - 1",
    )


def check_fraction(name: str, value: Any) -> None:
    """Checks a number in [0, 1]."""
    check_number(name, value, lambda x: 0 <= x <= 1, "a number in [0, 1]")


def check_non_negative(name: str, value: Any) -> None:
    """Checks a finite number that is not negative."""
    check_number(name, value, lambda x: 0 <= x < np.inf, "a finite number, 0 or more")


def check_flag(name: str, value: Any) -> None:
    """Checks a switch, which must be known while tracing."""
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def check_inner(inner: Any) -> optax.GradientTransformationExtraArgs:
    """Checks the wrapped optimizer, and returns it ready to take extra arguments."""
    if not isinstance(inner, optax.GradientTransformation):
        raise ValueError(f"inner must be an optimizer such as optax.sgd(0.1), got {inner!r}.")
    return optax.with_extra_args_support(inner)
