"""Compiled training and evaluation of one or more runs of a task."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import optax
from jax.sharding import NamedSharding, PartitionSpec

from training import devices

type Variables = dict[str, Any]  # Linen collections: "params", and any that training updates
type Batch = Any  # a tree of arrays whose first axis runs over examples

# Few enough to show progress. With one, allocating XLA's scratch memory takes a fifth of the time.
_SLOW_STEPS_A_CALL = 15
_CPU_GROUP_BYTES = 2**31  # a model too large to fit twice keeps the cores busy by itself


@dataclass(frozen=True)
class Task:
    """A model, its loss and its training data."""

    init: Callable[[jax.Array], Variables]
    # Returns the batch's mean loss and the collections that the step updated.
    loss: Callable[[Variables, Batch, jax.Array], tuple[jax.Array, Variables]]
    # Returns named values, one for each example.
    score: Callable[[Variables, Batch], dict[str, jax.Array]]
    train_data: Batch
    has_convolutions: bool = False


class RunState(NamedTuple):
    """All that a run needs to go on. The rate and seed are arrays, so runs share a compilation."""

    variables: Variables
    opt_state: optax.OptState
    lr: jax.Array
    seed: jax.Array
    step: jax.Array


def count_examples(data: Batch) -> int:
    """Returns the length of the examples' axis."""
    return len(jax.tree.leaves(data)[0])


def shuffled_batches(examples: int, batch_size: int, seed: int, epoch: int) -> np.ndarray:
    """Returns an epoch's example indices, a row a step. A last, short batch is dropped."""
    order = np.random.default_rng([seed, epoch]).permutation(examples).astype(np.int32)
    return order[: examples - examples % batch_size].reshape(-1, batch_size)


class Trainer:
    """Trains runs that differ only in rate and seed, data-parallel over all devices."""

    def __init__(
        self,
        task: Task,
        make_optimizer: Callable[[jax.Array], optax.GradientTransformation],
    ) -> None:
        self._task = task
        self._make_optimizer = lambda lr: optax.with_extra_args_support(make_optimizer(lr))
        self._mesh = devices.all_devices()
        self._on_cpu = jax.default_backend() == "cpu"
        self._data = self.place(task.train_data)
        jit = partial(jax.jit, out_shardings=NamedSharding(self._mesh, PartitionSpec()))
        self._init = jit(self._new_state)
        self._train = jit(self._train_runs, donate_argnums=0)
        self._score = jit(
            lambda variables, data, rows: task.score(variables, self._take(data, rows))
        )

    def place(self, data: Batch) -> Batch:
        """Puts a copy of the data on every device."""
        return devices.replicate(data, self._mesh)

    def init(self, lr: float, seed: int) -> RunState:
        """Returns the state of a new run."""
        return self._init(np.float32(lr), np.uint32(seed))

    def in_groups[T](self, runs: Sequence[T]) -> list[Sequence[T]]:
        """Splits runs into the groups that `train` takes fastest, within memory."""
        width = 1  # with convolutions, or over several CPU devices, one run fills the machine
        if runs and not self._task.has_convolutions and (self._mesh.size == 1 or not self._on_cpu):
            state = jax.tree.leaves(jax.eval_shape(self._new_state, np.float32(0), np.uint32(0)))
            # Stacking, gradients and updates each take up to a copy; the rest is for activations.
            run_bytes = 8 * sum(leaf.size * leaf.dtype.itemsize for leaf in state)
            room = _CPU_GROUP_BYTES if self._on_cpu else devices.free_bytes()
            width = int(np.clip(room // run_bytes, 1, joblib.cpu_count() if self._on_cpu else 64))
        return [runs[start : start + width] for start in range(0, len(runs), width)]

    def train(
        self,
        states: Sequence[RunState],
        batches: Sequence[np.ndarray],
        on_steps: Callable[[int], None] = lambda steps: None,
    ) -> tuple[list[RunState], np.ndarray]:
        """Takes a step on each row of each run's `batches`, and gives the old states' memory away.

        Returns the new states and each run's mean loss. Nothing waits on the host in between.
        """
        if self._on_cpu and len(states) > 1:
            # A core for each run keeps its weights in that core's cache, which `vmap` would not.
            with ThreadPoolExecutor(len(states)) as pool:
                ends = list(pool.map(lambda s, rows: self.train([s], [rows]), states, batches))
            on_steps(len(batches[0]))
            return [state for (state,), _ in ends], np.concatenate([loss for _, loss in ends])
        states, rows = list(states), np.stack(batches)
        steps = rows.shape[1]
        is_slow = self._task.has_convolutions and self._on_cpu
        cuts = range(_SLOW_STEPS_A_CALL, steps, _SLOW_STEPS_A_CALL) if is_slow else []
        losses = []
        for chunk in np.split(rows, cuts, axis=1):
            states, loss = self._train(states, self._data, chunk)
            losses.append(loss)
            on_steps(chunk.shape[1])
        return list(states), np.sum(jax.device_get(losses), axis=0) / steps

    def evaluate(self, variables: Variables, data: Batch, batch_size: int) -> dict[str, float]:
        """Returns the mean of each score over every example of `data`, which `place` gave."""
        examples = count_examples(data)
        steps = -(-examples // batch_size)
        # The last batch is filled up with repeats, which are cut off again below.
        batches = np.resize(np.arange(examples, dtype=np.int32), (steps, -(-examples // steps)))
        scores = jax.device_get([self._score(variables, data, rows) for rows in batches])
        return jax.tree.map(
            lambda *parts: float(np.concatenate(parts)[:examples].mean(dtype=np.float64)), *scores
        )

    def _new_state(self, lr: jax.Array, seed: jax.Array) -> RunState:
        variables = self._task.init(jax.random.key(seed))
        opt_state = self._make_optimizer(lr).init(variables["params"])
        return RunState(variables, opt_state, lr, seed, jnp.zeros((), jnp.int32))

    def _take(self, data: Batch, rows: jax.Array) -> Batch:
        return devices.split_examples(jax.tree.map(lambda x: x[rows], data), self._mesh)

    def _step(self, data: Batch, state: RunState, rows: jax.Array) -> tuple[RunState, jax.Array]:
        batch = self._take(data, rows)
        key = jax.random.fold_in(jax.random.key(state.seed), state.step)

        def loss_of(params: optax.Params) -> tuple[jax.Array, Variables]:
            return self._task.loss({**state.variables, "params": params}, batch, key)

        params = state.variables["params"]
        (loss, updated), grads = jax.value_and_grad(loss_of, has_aux=True)(params)
        optimizer = self._make_optimizer(state.lr)
        updates, opt_state = optimizer.update(grads, state.opt_state, params, value=loss)
        variables = {**state.variables, **updated, "params": optax.apply_updates(params, updates)}
        return state._replace(variables=variables, opt_state=opt_state, step=state.step + 1), loss

    def _train_runs(
        self, states: list[RunState], data: Batch, rows: jax.Array
    ) -> tuple[list[RunState], jax.Array]:
        def train_run(state: RunState, rows: jax.Array) -> tuple[RunState, jax.Array]:
            state, losses = jax.lax.scan(partial(self._step, data), state, rows)
            return state, losses.sum()

        if len(states) == 1:
            state, loss = train_run(states[0], rows[0])
            return [state], loss[None]
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
        stacked, losses = jax.vmap(train_run)(stacked, rows)
        return [jax.tree.map(lambda x, i=i: x[i], stacked) for i in range(len(states))], losses
