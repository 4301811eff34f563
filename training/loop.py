"""The epoch loop: trains runs side by side and keeps each one's folder up to date."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import jax

from training import devices
from training.checkpoints import Checkpoints
from training.classification import build_model, classification_task, evaluation_batch_size
from training.data import Dataset
from training.display import Display
from training.optimizers import build_optimizer, read_metrics
from training.plots import plot_curves
from training.run_folder import EpochMetrics, RunFolder
from training.settings import Settings
from training.trainer import RunState, Trainer, shuffled_batches


@dataclass
class _Run:
    settings: Settings
    folder: RunFolder
    checkpoints: Checkpoints
    history: list[EpochMetrics]

    @property
    def ended(self) -> bool:
        history = self.history
        return len(history) == self.settings.epochs or bool(history and history[-1].diverged)


def build_trainer(settings: Settings, data: Dataset) -> Trainer:
    """Returns the trainer for every run that differs from `settings` in rate and seed alone."""
    model = build_model(settings, data.num_classes)
    task = classification_task(model, (data.x_train, data.y_train), settings.augment)
    steps_per_epoch = len(data.x_train) // settings.batch_size
    return Trainer(task, partial(build_optimizer, settings, steps_per_epoch))


def train_runs(
    runs: Sequence[tuple[Settings, RunFolder]],
    data: Dataset,
    display: Display,
    checkpoint_seconds: int,
) -> dict[Settings, list[EpochMetrics]]:
    """Takes runs that differ in rate and seed alone from their latest checkpoints to their ends."""
    trainer = build_trainer(runs[0][0], data)
    test_data = trainer.place((data.x_test, data.y_test))
    histories = {}
    for members in trainer.in_groups(runs):
        with ExitStack() as stack:
            group, states = [], []
            for settings, folder in members:
                checkpoints = Checkpoints(folder.path, checkpoint_seconds)
                stack.enter_context(closing(checkpoints))
                epoch, state = checkpoints.restore(trainer.init(settings.lr or 0, settings.seed))
                # Later rows are trained again, since their state was not saved.
                history = folder.read_metrics(epoch) if epoch else []
                group.append(_Run(settings, folder, checkpoints, history))
                states.append(state)
                histories[settings] = history
                display.count(epoch, len(data.x_train) // settings.batch_size)
            devices.wait_for_all("restored")
            for run, state in zip(group, states, strict=True):
                run.folder.write_metrics(run.history)
                if run.ended:  # its weights were removed
                    run.folder.write_weights(jax.device_get(state.variables))
            _train_group(trainer, group, states, len(data.x_train), test_data, display)
    return histories


def _train_group(
    trainer: Trainer,
    runs: list[_Run],
    states: list[RunState],
    examples: int,
    test_data: tuple[jax.Array, jax.Array],
    display: Display,
) -> None:
    batch_size = runs[0].settings.batch_size
    test_batch_size = evaluation_batch_size(runs[0].settings, test_data[0].shape[1:])
    while not all(run.ended for run in runs):
        # A run that has ended stays in the group, ignored: dropping it would recompile.
        live = [not run.ended for run in runs]
        started = time.perf_counter()
        batches = [
            shuffled_batches(examples, batch_size, run.settings.seed, len(run.history))
            for run in runs
        ]
        states, losses = trainer.train(states, batches, partial(display.count, sum(live)))
        seconds = time.perf_counter() - started
        for run, state, loss, is_live in zip(runs, states, losses, live, strict=True):
            if is_live:
                scores = trainer.evaluate(state.variables, test_data, test_batch_size)
                metrics = jax.device_get(read_metrics(state.opt_state))
                row = EpochMetrics(
                    epoch=len(run.history) + 1,
                    train_loss=float(loss),
                    test_loss=scores["loss"],
                    test_accuracy=scores["accuracy"],
                    conflict_rate=float(metrics["conflict_rate"]),
                    lr_scale=float(metrics["lr_scale"]),
                    seconds=round(seconds, 3),
                )
                _record(run, row, state)
                display.epoch(run.settings, row)


def _record(run: _Run, row: EpochMetrics, state: RunState) -> None:
    """Writes a checkpoint only after all that it implies, so a kill leaves a valid folder."""
    run.history.append(row)
    run.folder.append_metrics(row)
    if not run.ended:
        run.checkpoints.save(row.epoch, state)
        return
    if devices.is_writer():
        plot_curves({run.settings.label: [run.history]}, run.folder.path / "curves.png")
    if not row.diverged:
        run.folder.write_weights(jax.device_get(state.variables))
        run.checkpoints.save(row.epoch, state, force=True)
