"""Sums up a sweep over its seeds."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from training.run_folder import EpochMetrics
from training.settings import Settings

Curves = Mapping[str, list[list[EpochMetrics]]]  # for each label, each seed's history


def by_label(histories: Mapping[Settings, list[EpochMetrics]]) -> Curves:
    """Gathers the seeds of each optimizer and rate."""
    curves = defaultdict(list)
    for settings, history in histories.items():
        curves[settings.label].append(history)
    return curves


def summarise(curves: Curves) -> list[dict[str, Any]]:
    """Returns a row for each label: final means and deviations over the seeds that finished."""
    rows = []
    for label, histories in curves.items():
        finals = [history[-1] for history in histories if not history[-1].diverged]
        row = {"run": label, "seeds": len(histories), "diverged": len(histories) - len(finals)}
        for name in ("test_loss", "test_accuracy"):
            values = [getattr(final, name) for final in finals]
            row[name] = float(np.mean(values)) if values else np.nan
            row[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
        rows.append(row)
    return rows


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Returns rows as CSV text, with six significant digits."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({k: f"{v:.6g}" if isinstance(v, float) else v for k, v in row.items()})
    return text.getvalue()
