"""Optax optimizers that set the learning rate from gradient conflicts."""

from optax_gcr._epoch_rule import GCRState, adagcr, track_gcr, with_gcr
from optax_gcr._metrics import gcr_metrics

__all__ = ["GCRState", "adagcr", "gcr_metrics", "track_gcr", "with_gcr"]
