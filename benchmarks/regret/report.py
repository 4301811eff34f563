"""Turns the file of runs into a table and a plot of regret."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.files import markdown_table
from benchmarks.regret.methods import METHODS
from benchmarks.regret.runner import Results
from benchmarks.regret.workload import Workload
from training.plots import save

_COMPARED = [name for name, method in METHODS.items() if method.reference != name]


def final_losses(results: Results, workload: str, method: str) -> list[float]:
    """Returns each seed's test loss at the rate that validation chose. Empty if never run."""
    losses = results.complete(workload, method, "test")
    return losses[results.best_rung(workload, method)] if losses else []


def regret(results: Results, workload: str, method: str) -> float:
    """Returns the mean test loss over that of the method's reference, minus 1."""
    ours = final_losses(results, workload, method)
    reference = final_losses(results, workload, METHODS[method].reference)
    return float(np.mean(ours) / np.mean(reference) - 1) if ours and reference else np.nan


def _percent(value: float) -> str:
    return "" if np.isnan(value) else "diverged" if np.isinf(value) else f"{value:+.1%}"


def _mean_and_spread(losses: Sequence[float]) -> str:
    return f"{np.mean(losses):.4g} ± {np.std(losses):.2g}"


def _summary(results: Results, workloads: Sequence[Workload]) -> str:
    bases = np.array([w.base for w in workloads])
    regrets = {m: np.array([regret(results, w.name, m) for w in workloads]) for m in _COMPARED}
    rows = [
        [
            m,
            *map(_percent, (np.median(r), np.maximum(r, 0).mean(), r.max())),
            f"{np.sum(r > 0.1)} of {len(r)}",
            *(_percent(np.median(r[bases == base])) for base in np.unique(bases)),
        ]
        for m, r in regrets.items()
        if not np.isnan(r).any()
    ]
    header = ["Method", "Median", "Mean, wins as 0", "Worst", "Above +10%"]
    return markdown_table([*header, *(f"Median, {base}" for base in np.unique(bases))], rows)


def _methods_run(results: Results, workloads: Sequence[str]) -> list[str]:
    return [m for m in _COMPARED if any(final_losses(results, w, m) for w in workloads)]


def _details(results: Results, workloads: Sequence[str]) -> str:
    methods = _methods_run(results, workloads)
    rows = [
        [
            workload,
            f"{10 ** (results.best_rung(workload, 'tuned') / 2):.2g}",
            _mean_and_spread(final_losses(results, workload, "tuned")),
            *(_percent(regret(results, workload, method)) for method in methods),
        ]
        for workload in workloads
    ]
    return markdown_table(["Workload", "Tuned rate", "Tuned loss", *methods], rows)


def write_report(results: Results, suites: Mapping[str, Sequence[Workload]], folder: Path) -> str:
    """Saves and returns the tables of each suite's finished workloads, and saves the plot."""
    suites = {
        suite: done
        for suite, workloads in suites.items()
        if (done := [w for w in workloads if final_losses(results, w.name, "tuned")])
    }
    text = "# Regret\n\nWritten by `python -m benchmarks.regret` from `runs.csv`.\n"
    for suite, workloads in suites.items():
        details = _details(results, [w.name for w in workloads])
        text += f"\n## {suite}\n\n{_summary(results, workloads)}\n{details}"
    if len(suites) > 1:
        text += f"\n## All workloads\n\n{_summary(results, [*chain(*suites.values())])}"
    (folder / "table.md").write_text(text, "utf-8")
    save(_plot(results, suites), folder / "regret.png")
    return text


def _plot(results: Results, suites: Mapping[str, Sequence[Workload]]) -> Figure:
    """Returns a panel for each suite, with a row for each method that has been run on it."""
    methods = [name for name in _COMPARED if METHODS[name].reference == "tuned"]
    shown = {
        suite: [m for m in _methods_run(results, [w.name for w in workloads]) if m in methods]
        for suite, workloads in suites.items()
    }
    heights = [len(names) + 1 for names in shown.values()]
    figure = Figure(figsize=(9, 0.8 + 0.3 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(suites), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (suite, workloads) in zip(panels, suites.items(), strict=True):
        for row, method in enumerate(shown[suite]):
            values = np.minimum([100 * regret(results, w.name, method) for w in workloads], 1000)
            color = f"C{methods.index(method)}"
            axes.plot(values, np.full(len(values), row), "o", color=color, alpha=0.5)
            axes.plot(np.median(values), row, "k|", markersize=16)
        axes.axvline(0, color="grey", linewidth=1)
        axes.set_yticks(range(len(shown[suite])), shown[suite])
        axes.set(title=suite, ylim=(len(shown[suite]) - 0.4, -0.6))
    panels[-1].set_xscale("symlog", linthresh=10)
    ticks = {-10: "-10", 0: "0", 10: "10", 100: "100", 1000: "≥1000"}
    panels[-1].set_xticks(list(ticks), list(ticks.values()))
    panels[-1].set_xlabel("Regret in %: a dot for each workload, a bar at the median")
    return figure
