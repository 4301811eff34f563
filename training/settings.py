"""The settings that decide a run's result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from training.cli import check_known
from training.errors import UserError

MODELS = ("mlp", "resnet18", "resnet18-cifar")

# For each optimizer, the options that it takes and their defaults.
OPTIMIZERS: dict[str, dict[str, Any]] = {
    "adagcr": {
        "lr": 0.2,
        "momentum": None,
        "smoothing": None,
        "min_scale": 1e-3,
        "groups": None,
    },
    "sgd": {"lr": 0.1, "momentum": None},
    "adagrad": {"lr": 0.01},
    "adadelta": {"lr": 1.0},
    "adamw": {"lr": 1e-3},
    "auto-sgd": {"momentum": None},
    "auto-adamw": {},
}


@dataclass(frozen=True)
class Settings:
    """One run. Options that its optimizer does not take are `None`."""

    dataset: str = "digits"
    model: str = "mlp"
    optimizer: str = "adagcr"
    batch_size: int = 32
    epochs: int = 10
    seed: int = 0
    weight_decay: float = 0.0
    augment: bool = False
    bf16: bool = False
    lr: float | None = None
    momentum: float | None = None
    smoothing: float | None = None
    min_scale: float | None = None
    groups: str | None = None

    def __post_init__(self) -> None:
        rules: dict[str, tuple[Any, str]] = {
            "model": (lambda x: x in MODELS, f"one of {', '.join(MODELS)}"),
            "groups": (lambda x: x in ("layer", "leaf"), "layer or leaf"),
            "batch_size": (lambda x: x >= 1, "1 or more"),
            "epochs": (lambda x: x >= 1, "1 or more"),
            "seed": (lambda x: 0 <= x < 2**32, "from 0 to 2**32 - 1"),
            "lr": (lambda x: 0 < x < 1e38, "a positive number"),
            "weight_decay": (lambda x: 0 <= x < math.inf, "a number, 0 or more"),
            "momentum": (lambda x: 0 <= x < 1, "in [0, 1)"),
            "smoothing": (lambda x: 0 <= x <= 1, "in [0, 1]"),
            "min_scale": (lambda x: 0 <= x <= 1, "in [0, 1]"),
        }
        for name, (holds, wanted) in rules.items():
            value = getattr(self, name)
            if value is not None and not holds(value):
                raise UserError(f"{flag(name)} must be {wanted}, got {value!r}")
        if self.model == "resnet18" and self.batch_size == 1:
            raise UserError(
                "--batch-size must be 2 or more for resnet18, whose batch norm needs it"
            )

    @property
    def label(self) -> str:
        """What tells this run from the others of a sweep, but for its seed."""
        options = {"lr": self.lr, "smoothing": self.smoothing, "groups": self.groups}
        given = [f"{name}={value}" for name, value in options.items() if value is not None]
        return " ".join([self.optimizer, *given])


def flag(name: str) -> str:
    """Returns the command-line spelling of a setting."""
    return "--" + name.replace("_", "-")


def combine(
    optimizers: Sequence[str], rates: Sequence[float], seeds: Sequence[int], **shared: Any
) -> list[Settings]:
    """Returns a run for each optimizer, rate and seed. Each gets only the options it takes."""
    check_known("--optimizer", optimizers, OPTIMIZERS)
    given = {name: value for name, value in shared.items() if value is not None}
    specific = {name for options in OPTIMIZERS.values() for name in options}
    for name in specific & {*given, *(["lr"] if rates else [])}:
        if not any(name in OPTIMIZERS[optimizer] for optimizer in optimizers):
            raise UserError(f"{flag(name)} does not apply to {' or '.join(optimizers)}")

    runs = []
    for optimizer in optimizers:
        defaults = OPTIMIZERS[optimizer]
        for options in [{**given, "lr": lr} for lr in rates] or [given]:
            taken = {k: v for k, v in options.items() if k in defaults or k not in specific}
            runs += [Settings(optimizer=optimizer, seed=s, **defaults | taken) for s in seeds]
    return list(dict.fromkeys(runs))
