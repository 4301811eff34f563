"""Runs methods on workloads, and keeps every result so that a later call goes on from there."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.files import read_rows, write_rows
from benchmarks.regret.methods import METHODS
from benchmarks.regret.workload import Problem, Workload, draw_batches
from training.errors import UserError
from training.trainer import Task, Trainer, Variables

# Rates are 10 ** (rung / 2). The search for the best one starts here.
_FIRST_RUNG = {"sgd": -1, "momentum": -2, "adamw": -4}
_RUNGS = range(-20, 9)


class Results:
    """The file of all runs: one row for each workload, method, rate and seed."""

    def __init__(self, path: Path, seeds: int) -> None:
        self.path, self.seeds = path, range(seeds)
        self._rows: list[dict[str, str]] = []
        self._by_method: dict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
        self._keep(read_rows(path) if path.exists() else [])

    def _keep(self, rows: Sequence[dict[str, str]]) -> None:
        self._rows += rows
        for row in rows:
            self._by_method[row["workload"], row["method"]].append(row)

    def add(self, rows: Sequence[dict[str, str]]) -> None:
        """Saves rows. They are text, so that a resumed call sees the same, rounded, values."""
        self._keep(rows)
        write_rows(self.path, self._rows)

    def losses(self, workload: str, method: str, split: str) -> dict[int, dict[int, float]]:
        """Returns the losses by rung and seed. A diverged run's is infinite."""
        losses: dict[int, dict[int, float]] = defaultdict(dict)
        for row in self._by_method[workload, method]:
            if int(row["seed"]) in self.seeds:
                rung = round(2 * math.log10(float(row["lr"] or 1)))
                loss = float(row[f"{split}_loss"])
                losses[rung][int(row["seed"])] = loss if math.isfinite(loss) else math.inf
        return losses

    def complete(self, workload: str, method: str, split: str) -> dict[int, list[float]]:
        """Returns the losses of the rungs that have every seed."""
        losses = self.losses(workload, method, split)
        return {rung: [*x.values()] for rung, x in losses.items() if len(x) == len(self.seeds)}

    def mean_validation_losses(self, workload: str, method: str) -> dict[int, float]:
        losses = self.complete(workload, method, "validation")
        return {rung: float(np.mean(losses[rung])) for rung in sorted(losses)}

    def best_rung(self, workload: str, method: str) -> int:
        """Returns the rung with the lowest mean validation loss, and of equals the lowest."""
        losses = self.mean_validation_losses(workload, method)
        return min(losses, key=losses.__getitem__)


def missing_rungs(losses: Mapping[int, float]) -> list[int]:
    """Returns the rungs to add to a sorted grid, until its best rate is well inside it."""
    lowest, highest, best = min(losses), max(losses), min(losses.values())
    # Rates that kill the network all end near one loss, and a dip among them is not the best rate.
    reaches_too_cold = 1.01 * best < losses[lowest] < math.inf
    reaches_too_cold |= lowest == _RUNGS[0] and best < math.inf  # no rate trains it by 1%
    reaches_too_hot = min(losses, key=losses.__getitem__) != highest
    return [lowest - 1] * (not reaches_too_cold) + [highest + 1] * (not reaches_too_hot)


def _with_params(variables: Variables, params: Any, workload: Workload, task: Task) -> Variables:
    """Puts averaged parameters in, and brings any batch-norm statistics in line with them."""
    variables = {**variables, "params": params}
    if "batch_stats" in variables:
        loss = jax.jit(task.loss)
        for step, rows in enumerate(draw_batches(task, workload.batch_size, 50, seed=0)):
            batch = tuple(array[rows] for array in task.train_data)
            variables |= loss(variables, batch, jax.random.key(step))[1]
    return variables


def run_method(workload: Workload, problem: Problem, name: str, results: Results) -> None:
    """Runs one method with every seed, and a tuned one on a grid of rates."""
    method = METHODS[name]
    trainer = Trainer(problem.task, partial(method.build, workload))
    held_out = trainer.place({"validation": problem.validation, "test": problem.test})

    def run(rungs: Sequence[int]) -> None:
        done = results.losses(workload.name, name, "test")
        pending = [
            (10 ** (r / 2), seed) for r in rungs for seed in results.seeds if seed not in done[r]
        ]
        for group in trainer.in_groups(pending):
            states, _ = trainer.train(
                [trainer.init(lr, seed) for lr, seed in group],
                [
                    draw_batches(problem.task, workload.batch_size, workload.steps, s)
                    for _, s in group
                ],
            )
            rows = []
            for (lr, seed), state in zip(group, states, strict=True):
                variables = state.variables
                if method.final_params is not None:
                    params = method.final_params(state.opt_state, variables["params"])
                    variables = _with_params(variables, params, workload, problem.task)
                row = {"workload": workload.name, "method": name}
                row |= {"lr": f"{lr:.3g}" if method.tuned else "", "seed": str(seed)}
                for split, data in held_out.items():
                    scores = trainer.evaluate(variables, data, 500)
                    row[f"{split}_loss"] = f"{scores['loss']:.6g}"
                rows.append(row)
            results.add(rows)

    if not method.tuned:
        run([0])
        return
    first = _FIRST_RUNG[workload.base] if workload.first_rung is None else workload.first_rung
    if name != "tuned":
        first = results.best_rung(workload.name, "tuned")
    rungs = [first - 1, first, first + 1]
    while rungs:
        if not set(rungs) <= set(_RUNGS):
            raise UserError(f"{name} has no best rate on {workload.name}")
        run(rungs)
        rungs = missing_rungs(results.mean_validation_losses(workload.name, name))
