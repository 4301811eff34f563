"""Training curves."""

import io
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from training.run_folder import write_whole
from training.summary import Curves

_TITLES = {
    "train_loss": "Training loss",
    "test_loss": "Test loss",
    "test_accuracy": "Test accuracy",
    "conflict_rate": "Conflict rate",
    "lr_scale": "Learning-rate scale",
}


class _PlainLogLabels(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def draw_metric(axes: Axes, curves: Curves, name: str) -> None:
    """Draws each label's mean over seeds by epoch, and a band from the lowest to the highest."""
    for index, (label, histories) in enumerate(curves.items()):
        values = np.ma.masked_all((len(histories), max(map(len, histories))))
        for seed_values, history in zip(values, histories, strict=True):
            finite = [getattr(row, name) for row in history if not row.diverged]
            seed_values[: len(finite)] = finite
        if diverged := sum(history[-1].diverged for history in histories):
            label = f"{label} ({diverged} of {len(histories)} diverged)"
        epochs = np.arange(1, values.shape[1] + 1)
        color, dashes = f"C{index % 10}", ("-", "--", ":", "-.")[index // 10 % 4]
        axes.plot(epochs, values.mean(0), dashes, marker=".", color=color, label=label)
        axes.fill_between(epochs, values.min(0), values.max(0), color=color, alpha=0.2, lw=0)
    if name.endswith("loss") and any(np.ma.any(line.get_ydata()) for line in axes.lines):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(_PlainLogLabels())
        axes.yaxis.set_minor_formatter(_PlainLogLabels(minor_thresholds=(2, 0.5)))
    if name == "conflict_rate":
        axes.axhline(0.5, color="grey", linestyle=":")
    axes.set(title=_TITLES[name], xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)


def plot_curves(curves: Curves, path: Path) -> None:
    """Saves a panel for each metric, and the legend in the sixth."""
    figure = Figure(figsize=(12, 6.5))
    # Fixed margins: a computed layout doubles the time, which a sweep pays for each run.
    figure.subplots_adjust(0.06, 0.08, 0.98, 0.94, wspace=0.25, hspace=0.38)
    *panels, corner = figure.subplots(2, 3).flat
    for axes, name in zip(panels, _TITLES, strict=True):
        draw_metric(axes, curves, name)
    corner.axis("off")
    handles, labels = panels[0].get_legend_handles_labels()
    corner.legend(handles, labels, loc="center", frameon=False, ncols=1 + len(labels) // 15)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    """Saves a figure as PNG."""
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    write_whole(path, content.getvalue())
