"""Times training beside PyTorch, sweeps beside single runs, and our optimizers' share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import optax
from typer import Option

import optax_gcr as gcr
from benchmarks.files import markdown_table
from benchmarks.timing import hardware, race, seconds
from training import cli
from training.classification import build_model, classification_task
from training.data import Dataset, load_dataset
from training.errors import UserError
from training.settings import Settings
from training.trainer import Trainer, shuffled_batches

_LR = 0.05
_Work = Callable[[], Any]


def _ours(model: str, data: Dataset, batches: np.ndarray, optimizer: Any, runs: int = 1) -> _Work:
    """Returns a function that trains on `batches` as `train.py` does."""
    network = build_model(Settings(model=model), data.num_classes)
    task = classification_task(network, (data.x_train, data.y_train))
    trainer = Trainer(task, lambda lr: optimizer)
    groups = trainer.in_groups([trainer.init(_LR, seed) for seed in range(runs)])

    def work() -> Any:
        groups[:] = [trainer.train(group, [batches] * len(group))[0] for group in groups]
        return groups

    return work


def _compare(title: str, contestants: dict[str, _Work], rounds: int) -> None:
    first_calls = {name: seconds(work) for name, work in contestants.items()}
    times = race(contestants, rounds)
    baseline = next(iter(times.values()))
    rows = [
        [name, f"{time:.3f}", f"{time / baseline:.3f}", f"{max(first_calls[name] - time, 0):.1f}"]
        for name, time in times.items()
    ]
    header = [title, "Seconds", "Over the first row", "First call's extra seconds"]
    print(markdown_table(header, rows), flush=True)


def main(
    data_dir: Annotated[Path | None, Option(help="Holds MNIST and CIFAR-10.")] = None,
    rounds: Annotated[int, Option(min=1)] = 5,
) -> None:
    """Time training: medians over rounds in which the contestants take turns."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    try:
        from benchmarks import torch_rival
    except ModuleNotFoundError as error:
        raise UserError(f"{error}: run pip install --group torch") from error
    on_gpu = jax.default_backend() == "gpu"
    mnist, cifar = load_dataset("mnist", data_dir), load_dataset("cifar10", data_dir)
    mlp_batches = {size: shuffled_batches(len(mnist.x_train), size, 0, 0) for size in (32, 8)}
    resnet_batches = shuffled_batches(len(cifar.x_train), 256, 0, 0)[: None if on_gpu else 15]
    resnet_title = f"ResNet18, {len(resnet_batches)} steps of batch 256"
    adagcr = gcr.adagcr(_LR, 1875)
    print(f"{hardware()}, torch {torch_rival.torch.__version__}\n")

    cases = [(f"MLP epoch, batch {size}", "mlp", mnist, rows) for size, rows in mlp_batches.items()]
    for title, model, data, batches in [*cases, (resnet_title, "resnet18", cifar, resnet_batches)]:
        rivals = torch_rival.contestants(model, data, batches, _LR, on_gpu)
        if model == "mlp":  # the most that a cheaper conflict count could gain
            rivals["ours, plain SGD"] = _ours(model, data, batches, optax.sgd(_LR))
        _compare(title, {"ours": _ours(model, data, batches, adagcr), **rivals}, rounds)

    optimizers = {
        "sgd": optax.sgd(_LR),
        "adagcr": adagcr,
        "auto_sgd, searching": gcr.auto_sgd(None),
        "auto_gcr(sgd), searching": gcr.auto_gcr(optax.sgd(1.0), None),
    }
    steps = {name: _ours("resnet18", cifar, resnet_batches, tx) for name, tx in optimizers.items()}
    _compare(resnet_title, steps, 2 * rounds)

    batches = mlp_batches[32][: None if on_gpu else 500]
    sweeps = {f"sweep of {n}": _ours("mlp", mnist, batches, adagcr, n) for n in (1, 16)}
    _compare(f"MLP, {len(batches)} steps of batch 32", sweeps, rounds)


if __name__ == "__main__":
    cli.run(main)
