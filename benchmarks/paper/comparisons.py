"""Figures 5 and 6: AdaGCR against SGD, AdaGrad and AdaDelta."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.files import read_rows, write_rows
from training.data import Dataset
from training.plots import draw_metric, save
from training.run_folder import EpochMetrics
from training.settings import Settings, combine
from training.summary import summarise
from training.sweep import run_sweep


def contestants(lr: float, seeds: Sequence[int], per_layer: bool, **shared: Any) -> list[Settings]:
    """Returns the paper's optimizers at one rate, with AdaGCR in each of its forms."""
    runs = combine(["sgd", "adagrad", "adadelta", "adagcr"], [lr], seeds, **shared)
    ours = [run for run in runs if run.optimizer == "adagcr"]
    runs += [replace(run, smoothing=0.0) for run in ours]
    return runs + [replace(run, groups="layer") for run in ours if per_layer]


def compare(panels: Sequence[list[Settings]], data: Dataset, out: Path, result: Path) -> None:
    """Trains each panel's runs as a sweep, and saves every epoch of them in `result`."""
    rows = []
    for runs in panels:
        lr, batch_size = runs[0].lr, runs[0].batch_size
        histories = run_sweep(runs, data, out / f"lr{lr}_batch{batch_size}", resume=True)
        for run, history in histories.items():
            name = {"panel": f"lr {lr}, batch {batch_size}", "seed": run.seed}
            name["run"] = run.label.replace(f" lr={lr}", "")
            rows += [name | row._asdict() for row in history]
    write_rows(result, rows)


def report(result: Path) -> None:
    """Draws the test loss and scale of each panel in `result`, and saves a summary beside it."""
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for row in read_rows(result):
        histories = panels[row["panel"]][row["run"]]
        if row["epoch"] == "1":
            histories.append([])
        values = [float(row[name]) for name in EpochMetrics._fields[1:]]
        histories[-1].append(EpochMetrics(int(row["epoch"]), *values))

    figure = Figure(figsize=(max(10, 3.6 * len(panels)), 6.5), layout="constrained")
    columns = figure.subplots(2, len(panels), squeeze=False, height_ratios=(2, 1)).T
    summary = []
    for (top, bottom), (panel, curves) in zip(columns, panels.items(), strict=True):
        draw_metric(top, curves, "test_loss")
        draw_metric(bottom, curves, "lr_scale")
        top.set_title(f"Test loss: {panel}")
        for row, histories in zip(summarise(curves), curves.values(), strict=True):
            lowest = [min(epoch.test_loss for epoch in history) for history in histories]
            summary.append({"panel": panel, **row, "lowest_test_loss": sum(lowest) / len(lowest)})
    figure.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    write_rows(result.with_name(f"{result.stem}_summary.csv"), summary)
    save(figure, result.with_suffix(".png"))
