"""What the terminal shows: a progress bar, a line for each epoch and a sweep's table."""

import math
from typing import Any

from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from training import devices
from training.run_folder import EpochMetrics
from training.settings import Settings


class Display(Progress):
    """A progress bar over all steps. Silent in every process of a cluster but the first."""

    def __init__(self, steps: int, name_runs: bool) -> None:
        console = Console(quiet=not devices.is_writer(), highlight=False, soft_wrap=True)
        super().__init__(console=console, transient=True, refresh_per_second=2)
        self._bar = self.add_task("Training", total=steps)
        self._name_runs = name_runs

    def count(self, runs: int, steps: int) -> None:
        """Moves the bar on by `steps` steps of each of `runs` runs."""
        self.advance(self._bar, runs * steps)

    def epoch(self, settings: Settings, row: EpochMetrics) -> None:
        name = f"{settings.label} seed={settings.seed}  " if self._name_runs else ""
        self.console.print(
            f"{name}epoch {row.epoch}/{settings.epochs}  train loss {row.train_loss:.4f}  "
            f"test loss {row.test_loss:.4f}  accuracy {row.test_accuracy:.2%}  "
            f"conflict rate {row.conflict_rate:.2f}  scale {row.lr_scale:.3g}  {row.seconds:.1f} s"
            + ("  [red]diverged[/]" if row.diverged else "")
        )

    def summary(self, rows: list[dict[str, Any]]) -> None:
        def cell(row: dict[str, Any], name: str, style: str) -> str:
            values = (row[name], row[f"{name}_std"])
            return " ± ".join(format(x, style) for x in values if not math.isnan(x)) or "-"

        table = Table("Run", "Seeds", "Diverged", "Test loss", "Test accuracy")
        for row in rows:
            scores = cell(row, "test_loss", ".4f"), cell(row, "test_accuracy", ".2%")
            table.add_row(row["run"], str(row["seeds"]), str(row["diverged"]), *scores)
        self.console.print(table)
