"""Trains one run or many into a folder, going on from where an earlier call stopped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import jax.numpy as jnp

from training import devices
from training.data import Dataset
from training.display import Display
from training.errors import UserError
from training.loop import train_runs
from training.optimizers import build_optimizer
from training.plots import plot_curves
from training.run_folder import EpochMetrics, RunFolder, describe_data, has_contents, write_whole
from training.settings import Settings
from training.summary import by_label, summarise, to_csv


def run_sweep(
    runs: Sequence[Settings],
    data: Dataset,
    out: Path,
    *,
    resume: bool = False,
    checkpoint_seconds: int = 30,
) -> dict[Settings, list[EpochMetrics]]:
    """Trains `runs` and returns their metrics. A single run's folder is `out` itself."""
    for settings in runs:
        _check_fits(settings, data)
    folders = {s: RunFolder(out if len(runs) == 1 else out / _folder_name(s)) for s in runs}
    description = describe_data(data)
    _check_folders(folders, description, out, resume)
    pending = [s for s, folder in folders.items() if not (folder.finished or folder.diverged)]
    histories = {s: folders[s].read_metrics() for s in runs if s not in pending}
    devices.wait_for_all("checked")

    steps = sum(s.epochs * (len(data.x_train) // s.batch_size) for s in pending)
    with _locked(out), Display(steps, name_runs=len(runs) > 1) as display:
        alike = defaultdict(list)
        for settings in pending:
            if not folders[settings].started:
                folders[settings].write_config(settings, description)
            alike[replace(settings, lr=None, seed=0)].append((settings, folders[settings]))
        for group in alike.values():
            histories |= train_runs(group, data, display, checkpoint_seconds)

        histories = {settings: histories[settings] for settings in runs}
        if len(runs) > 1 and devices.is_writer():
            curves = by_label(histories)
            summary = summarise(curves)
            write_whole(out / "summary.csv", to_csv(summary).encode())
            plot_curves(curves, out / "comparison.png")
            display.summary(summary)
    return histories


def _folder_name(settings: Settings) -> str:
    return f"{settings.label} seed={settings.seed}".replace("=", "").replace(" ", "_")


def _check_fits(settings: Settings, data: Dataset) -> None:
    examples = len(data.x_train)
    if settings.batch_size > examples:
        raise UserError(
            f"{settings.dataset}: --batch-size {settings.batch_size} is more than its "
            f"{examples} training examples"
        )
    build_optimizer(settings, examples // settings.batch_size, jnp.ones(()))


def _check_folders(
    folders: dict[Settings, RunFolder], description: dict[str, Any], out: Path, resume: bool
) -> None:
    if not has_contents(out):
        return
    if not resume:
        raise UserError(f"{out} exists already: choose another --out, or add --resume to go on")
    holds_sweep = out.is_dir() and any(RunFolder(path).started for path in out.iterdir())
    if len(folders) == 1 and holds_sweep:
        raise UserError(f"cannot resume {out}: it holds a sweep, and these options give one run")
    if len(folders) > 1 and RunFolder(out).started:
        raise UserError(f"cannot resume {out}: it holds one run, and these options give a sweep")
    for settings, folder in folders.items():
        if has_contents(folder.path):
            folder.check_matches(settings, description)
    if len(folders) > 1 and not any(folder.path.exists() for folder in folders.values()):
        raise UserError(f"cannot resume {out}: it holds none of these optimizers, rates and seeds")


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Keeps a second `train.py` out of the folder. The system frees the lock after a kill."""
    if not devices.is_writer():
        yield
        return
    try:
        lock = filelock.FileLock(out / ".lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise UserError(f"{out} is in use by another train.py") from error
    with lock:
        yield
