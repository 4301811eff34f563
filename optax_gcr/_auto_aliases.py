"""SGD and AdamW with no learning rate."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from optax_gcr._auto import InnerView, wrap_in_search
from optax_gcr._checks import check_fraction, check_non_negative
from optax_gcr._inner import keep_dtypes, widened, zeros_like
from optax_gcr._products import AxisName

_SMALL_LEAF = 2**15  # entries


def auto_sgd(
    total_steps: ArrayLike | None,
    *,
    momentum: ArrayLike | None = None,
    nesterov: bool = False,
    weight_decay: ArrayLike = 0.0,
    outer_momentum: bool = True,
    axis_name: AxisName = None,
) -> optax.GradientTransformationExtraArgs:
    """SGD with no learning rate.

    `momentum` and `nesterov` are as in `optax.sgd`. `weight_decay` times the parameters is added
    to the gradient, as in PyTorch's SGD. The rest are as in `auto_gcr`. Prefer this to
    `auto_gcr(optax.sgd(...))`, which has to guess the momentum.
    """
    if momentum is not None:
        check_fraction("momentum", momentum)
    check_non_negative("weight_decay", weight_decay)
    decay = optax.add_decayed_weights(weight_decay)

    def view(grads: optax.Updates, inner_state: Any, params: optax.Params) -> InnerView:
        decay_state, (trace_state, _) = inner_state
        pulls, _ = decay.update(grads, decay_state, params)
        update = pulls if momentum is None else trace_state.trace
        return InnerView(pulls, (update, update))

    inner = keep_dtypes(optax.chain(decay, optax.sgd(1.0, momentum, nesterov)))
    carried = 0.0 if momentum is None else momentum
    return wrap_in_search(inner, total_steps, outer_momentum, axis_name, view, sgd_momentum=carried)


def auto_adamw(
    total_steps: ArrayLike | None,
    *,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
    eps_root: ArrayLike = 0.0,
    mu_dtype: Any = None,
    weight_decay: optax.ScalarOrSchedule = 1e-4,
    mask: Any = None,
    nesterov: bool = False,
    outer_momentum: bool = True,
    axis_name: AxisName = None,
) -> optax.GradientTransformationExtraArgs:
    """AdamW with no learning rate.

    `total_steps`, `outer_momentum` and `axis_name` are as in `auto_gcr`, and the rest as in
    `optax.adamw`, except that the moments of 16-bit parameters are float32. Prefer this to
    `auto_gcr(optax.adamw(...))`, which cannot see the weight decay and so ends hotter.
    """
    check_fraction("b1", b1)
    check_fraction("b2", b2)
    check_non_negative("eps", eps)
    check_non_negative("eps_root", eps_root)
    if not callable(weight_decay):
        check_non_negative("weight_decay", weight_decay)
    # In bfloat16 the second moment never decays, and in float16 it overflows.
    adam = widened(optax.scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov))
    decay, unit_decay = (optax.add_decayed_weights(rate, mask) for rate in (weight_decay, 1.0))

    def view(grads: optax.Updates, inner_state: Any, params: optax.Params) -> InnerView:
        moments, *_ = inner_state
        # On a CPU, XLA spreads a scalar inside these trees over memory, unless it is a constant
        # that one leaf has to itself. So factors stay outside, and large leaves' floors differ by
        # a hair. Small leaves share theirs, and with it their compiled code.
        floor = jnp.maximum(jnp.float32(eps) ** 2 + jnp.float32(eps_root), 1e-37)
        hairs = itertools.count(1, 2**-22)
        squares = jax.tree.map(
            lambda nu: nu + (floor * next(hairs) if nu.size > _SMALL_LEAF else floor), moments.nu
        )
        ratios = jax.tree.map(jnp.divide, moments.mu, squares)
        first, second = (1 - jnp.float32(b) ** moments.count for b in (b1, b2))
        # Decoupled decay skips Adam's division, so as a gradient it is that much larger. It only
        # matters in long runs, where the moments need no bias correction.
        decayed, _ = unit_decay.update(zeros_like(params), unit_decay.init(params), params)
        pulls = jax.tree.map(lambda x, square: x * jnp.sqrt(square), decayed, squares)
        rate = weight_decay(moments.count) if callable(weight_decay) else weight_decay
        return InnerView(grads, (moments.mu, ratios), second / first**2, pulls, jnp.float32(rate))

    inner = keep_dtypes(optax.chain(adam, decay, optax.scale(-1)))
    return wrap_in_search(inner, total_steps, outer_momentum, axis_name, view, bounded=True)
