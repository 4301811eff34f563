"""Builds a run's optimizer. The rivals get PyTorch's defaults, as in the paper."""

import jax
import optax

import optax_gcr as gcr
from training.errors import UserError
from training.settings import Settings


def build_optimizer(
    settings: Settings, steps_per_epoch: int, lr: jax.Array
) -> optax.GradientTransformation:
    """Returns an optimizer whose state `read_metrics` can read."""
    total_steps = settings.epochs * steps_per_epoch
    momentum, decay = settings.momentum or None, settings.weight_decay
    match settings.optimizer:
        case "auto-sgd" | "auto-adamw":
            try:
                if settings.optimizer == "auto-sgd":
                    auto = gcr.auto_sgd(total_steps, momentum=momentum, weight_decay=decay)
                else:
                    auto = gcr.auto_adamw(total_steps, weight_decay=decay)
            except ValueError as error:
                raise UserError(f"change --epochs or --batch-size: {error}") from error
            return gcr.track_gcr(auto, steps_per_epoch)
        case "adamw":
            return gcr.track_gcr(optax.adamw(lr, weight_decay=decay), steps_per_epoch)
        case "adagcr":
            assert settings.min_scale is not None
            optimizer = gcr.adagcr(
                lr,
                steps_per_epoch,
                momentum=momentum,
                smoothing=settings.smoothing,
                min_scale=settings.min_scale,
                groups=settings.groups,
            )
        case name:
            rival = {
                "sgd": optax.sgd(lr, momentum),
                # PyTorch adds its 1e-10 to the root, and Optax adds `eps` under it.
                "adagrad": optax.adagrad(lr, initial_accumulator_value=0.0, eps=1e-20),
                "adadelta": optax.adadelta(lr, rho=0.9, eps=1e-6),
            }[name]
            optimizer = gcr.track_gcr(rival, steps_per_epoch)
    return optax.chain(optax.add_decayed_weights(decay), optimizer) if decay else optimizer


@jax.jit
def read_metrics(opt_state: optax.OptState) -> dict[str, jax.Array]:
    """Returns the scale, and the conflict rate as the paper defines it for every optimizer."""
    if isinstance(opt_state, gcr.GCRState) and isinstance(opt_state.inner_state, gcr.AutoGCRState):
        tracked = gcr.gcr_metrics(opt_state._replace(inner_state=None))
        return tracked | {"lr_scale": gcr.gcr_metrics(opt_state.inner_state)["lr_scale"]}
    return gcr.gcr_metrics(opt_state)
