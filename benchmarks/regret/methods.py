"""The optimizers that are compared, each with its recommended settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import optax
from optax import contrib

import optax_gcr as gcr
from benchmarks.regret.workload import Workload

_MOMENTUM = {"sgd": None, "momentum": 0.9}


@dataclass(frozen=True)
class Method:
    """Builds an optimizer from a workload and a rate, which it ignores unless it is tuned."""

    build: Callable[[Workload, Any], optax.GradientTransformation]
    tuned: bool = False
    # Maps the optimizer's state and the parameters to the average that is evaluated instead.
    final_params: Callable[[Any, optax.Params], optax.Params] | None = None
    reference: str = "tuned"  # the method that regret is measured against


def _with_l2(workload: Workload, inner: Any) -> optax.GradientTransformation:
    """Adds an SGD workload's weight decay to the gradient, ahead of anything that adapts."""
    decay = 0.0 if workload.base == "adamw" else workload.weight_decay
    return optax.chain(optax.add_decayed_weights(decay), inner)


def _base(
    workload: Workload, lr: optax.ScalarOrSchedule, nesterov: bool = False
) -> optax.GradientTransformation:
    """Returns the base optimizer for a wrapper that goes inside `_with_l2`."""
    if workload.base == "adamw":
        return optax.adamw(lr, weight_decay=workload.weight_decay, nesterov=nesterov)
    return optax.sgd(lr, _MOMENTUM[workload.base], nesterov)


def _warmup(workload: Workload) -> int:
    return workload.steps // 20


def _schedule(workload: Workload, peak: Any, decays: bool = True) -> optax.Schedule:
    warmup = _warmup(workload)
    end = 0.0 if decays else 1.0
    rise = optax.linear_schedule(0.0, 1.0, warmup)
    fall = optax.linear_schedule(1.0, end, workload.steps - warmup, transition_begin=warmup)
    return lambda step: peak * rise(step) * fall(step)


def _scheduled(
    workload: Workload, lr: Any, decays: bool = True, nesterov: bool = False
) -> optax.GradientTransformation:
    return _with_l2(workload, _base(workload, _schedule(workload, lr, decays), nesterov))


def _auto(
    workload: Workload, total_steps: int | None, **options: Any
) -> optax.GradientTransformation:
    options["weight_decay"] = workload.weight_decay
    if workload.base == "adamw":
        return gcr.auto_adamw(total_steps, **options)
    return gcr.auto_sgd(total_steps, momentum=_MOMENTUM[workload.base], **options)


def _prodigy(workload: Workload, lr: Any) -> optax.GradientTransformation:
    decay = workload.weight_decay if workload.base == "adamw" else 0.0
    schedule = _schedule(workload, 1.0)
    # A first rate of 0 gives NaNs, and `safeguard_warmup`, which avoids them, stalls short runs.
    prodigy = contrib.prodigy(lambda step: schedule(step + 1), weight_decay=decay)
    return _with_l2(workload, prodigy)


def _mechanic(workload: Workload, lr: Any) -> optax.GradientTransformation:
    return _with_l2(workload, contrib.mechanize(_base(workload, _schedule(workload, 1.0))))


def _dog(workload: Workload, lr: Any) -> optax.GradientTransformation:
    """DoG with its paper's polynomial-decay average (gamma 8), kept as the last link's state."""

    def update(updates: Any, state: Any, params: Any) -> tuple[Any, Any]:
        step, average = state
        new = optax.apply_updates(params, updates)
        return updates, (step + 1, optax.incremental_update(new, average, 9 / (step + 9)))

    average = optax.GradientTransformation(lambda p: (0, jax.tree.map(jax.numpy.copy, p)), update)
    # The documented first step: larger for batch norm, which only the ResNets have.
    first_step = 1e-4 if "resnet" in workload.name else 1e-6
    dog = contrib.dog(init_step=("heuristic", first_step))
    return optax.chain(_with_l2(workload, dog), average)


def _schedule_free(workload: Workload, lr: Any) -> optax.GradientTransformation:
    if workload.base == "adamw":
        build = contrib.schedule_free_adamw
        return _with_l2(
            workload, build(*lr, warmup_steps=_warmup(workload), weight_decay=workload.weight_decay)
        )
    return _with_l2(workload, contrib.schedule_free_sgd(*lr, warmup_steps=_warmup(workload)))


def _schedule_free_params(state: Any, params: optax.Params) -> optax.Params:
    return contrib.schedule_free_eval_params(state[-1], params)


def _plateau(workload: Workload, lr: Any) -> optax.GradientTransformation:
    # Its defaults count epochs, so it gets a hundred, of the mean training loss.
    plateau = contrib.reduce_on_plateau(accumulation_size=workload.steps // 100)
    return optax.chain(_scheduled(workload, lr, decays=False), plateau)


def _with_gcr(workload: Workload, lr: Any) -> optax.GradientTransformation:
    inner = _base(workload, _schedule(workload, lr, decays=False))
    return _with_l2(workload, gcr.with_gcr(inner, steps_per_epoch=workload.steps // 10))


METHODS = {
    "tuned": Method(_scheduled, tuned=True),
    "auto": Method(lambda workload, _: _auto(workload, workload.steps)),
    "auto_nesterov": Method(lambda workload, _: _auto(workload, workload.steps, nesterov=True)),
    "nesterov_tuned": Method(lambda w, lr: _scheduled(w, lr, nesterov=True), tuned=True),
    # As good a sweep as the reference, so its regret is the yardstick's own error.
    "second_sweep": Method(lambda w, lr: _scheduled(w, lr * 10**0.25), tuned=True),
    "prodigy": Method(_prodigy),
    "mechanic": Method(_mechanic),
    "dog": Method(_dog, final_params=lambda state, _: state[-1][1]),
    "schedule_free": Method(lambda w, _: _schedule_free(w, ()), False, _schedule_free_params),
    "schedule_free_tuned": Method(
        lambda w, lr: _schedule_free(w, (lr,)), True, _schedule_free_params
    ),
    "plateau_tuned": Method(_plateau, tuned=True),
    "with_gcr_tuned": Method(_with_gcr, tuned=True),
    "constant_tuned": Method(
        lambda w, lr: _scheduled(w, lr, decays=False), tuned=True, reference="constant_tuned"
    ),
    "auto_open_ended": Method(
        lambda workload, _: _auto(workload, None), reference="constant_tuned"
    ),
}
