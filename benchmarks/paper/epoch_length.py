"""How accurate is the conflict rate of an epoch with few batches?"""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

import optax_gcr as gcr
from benchmarks.files import read_rows, write_rows
from models import MLP
from training.classification import classification_task
from training.data import Dataset
from training.plots import save
from training.trainer import Trainer, shuffled_batches

_LENGTHS = (10, 20, 50, 100, 195, 500, 1000)


def measure(data: Dataset, epochs: int, seeds: Sequence[int], result: Path) -> None:
    """Records each step's conflict under SGD, after a first epoch, and cuts that into windows."""
    task = classification_task(MLP(data.num_classes), (data.x_train, data.y_train))
    trainer = Trainer(task, lambda lr: gcr.track_gcr(optax.sgd(lr), steps_per_epoch=1))
    read_metrics = jax.jit(gcr.gcr_metrics)
    records = []
    for seed in seeds:
        first, *rest = [shuffled_batches(len(data.x_train), 32, seed, e) for e in range(epochs)]
        states, _ = trainer.train([trainer.init(0.05, seed)], [first])
        record = []
        for rows in np.concatenate(rest):
            states, _ = trainer.train(states, [rows[None]])
            record.append(float(read_metrics(states[0].opt_state)["conflict_rate"]))
        records.append(record)

    conflicts, summary = np.array(records), []
    for length in _LENGTHS:
        if (windows := conflicts.shape[1] // length) >= 2:
            cut = conflicts[:, : windows * length].reshape(len(seeds), windows, length)
            rates = np.nanmean(cut, axis=2)
            # Differences between neighbours leave out the slow drift of the true rate.
            error = np.sqrt(np.mean(np.diff(rates) ** 2) / 2)
            summary.append(
                {"batches": length, "windows": rates.size, "rate": rates.mean(), "error": error}
            )
    write_rows(result, summary)


def report(result: Path) -> None:
    """Draws the measured error beside that of independent coin tosses."""
    batches, errors = np.array([(r["batches"], r["error"]) for r in read_rows(result)], float).T
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.loglog(batches, errors, "o", label="measured")
    axes.loglog(batches, 0.5 / np.sqrt(batches), label="coin tosses: 0.5 / sqrt(batches)")
    axes.set(xlabel="Batches in an epoch", ylabel="Standard error of the conflict rate")
    axes.legend()
    save(figure, result.with_suffix(".png"))
