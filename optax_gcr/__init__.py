"""Optax optimizers that set the learning rate from gradient conflicts."""

from optax_gcr._auto import AutoGCRState, auto_gcr
from optax_gcr._auto_aliases import auto_adamw, auto_sgd
from optax_gcr._epoch_rule import GCRState, adagcr, track_gcr, with_gcr
from optax_gcr._metrics import gcr_metrics

__version__ = "0.10.0"

__all__ = [
    "AutoGCRState",
    "GCRState",
    "adagcr",
    "auto_adamw",
    "auto_gcr",
    "auto_sgd",
    "gcr_metrics",
    "track_gcr",
    "with_gcr",
]
