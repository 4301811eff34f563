"""What a workload is, and the pieces that workloads are built from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from training.data import load_dataset
from training.trainer import Batch, Task, Trainer, Variables, count_examples, shuffled_batches

HELD_OUT_EXAMPLES = 5000


@dataclass(frozen=True)
class Problem:
    """A task, the data that rates are chosen on, and the data that results are reported on."""

    task: Task
    validation: Batch
    test: Batch


@dataclass(frozen=True)
class Workload:
    """A problem, built from the data folder, and all that is fixed about its training."""

    name: str
    build: Callable[[Path], Problem]
    base: Literal["sgd", "momentum", "adamw"]
    batch_size: int
    steps: int
    weight_decay: float = 0.0
    first_rung: int | None = None  # where the grid of rates starts, if not at the base's usual rate


def draw_batches(task: Task, batch_size: int, steps: int, seed: int) -> np.ndarray:
    """Returns the example indices of a whole run: shuffled epochs, one after another."""
    examples = count_examples(task.train_data)
    epochs = range(-(-steps // (examples // batch_size)))
    return np.concatenate([shuffled_batches(examples, batch_size, seed, e) for e in epochs])[:steps]


def split(data: Batch, held_out: int = HELD_OUT_EXAMPLES) -> list[Batch]:
    """Cuts validation and test data from the end."""
    parts = (slice(-2 * held_out), slice(-2 * held_out, -held_out), slice(-held_out, None))
    return [jax.tree.map(lambda x, part=part: x[part], data) for part in parts]


def problem(model: nn.Module, losses: Callable[..., jax.Array], parts: list[Batch]) -> Problem:
    """Returns a problem from `losses(apply, batch, key)`, which gives each example's loss.

    A batch is a tuple, and its first member has the shape of the model's input.
    """
    train, validation, test = parts

    def init(key: jax.Array) -> Variables:
        return dict(model.init(key, train[0][:1]))

    def loss(variables: Variables, batch: Batch, key: jax.Array) -> tuple[jax.Array, Variables]:
        return losses(model.bind(variables), batch, key).mean(), {}

    def score(variables: Variables, batch: Batch) -> dict[str, jax.Array]:
        return {"loss": losses(model.bind(variables), batch, jax.random.key(0))}

    return Problem(Task(init, loss, score, train), validation, test)


def cross_entropy(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
    """Returns each example's cross-entropy, averaged over its positions if it has any."""
    inputs, labels = batch
    losses = optax.softmax_cross_entropy_with_integer_labels(apply(inputs), labels)
    return losses.reshape(len(labels), -1).mean(axis=1)


def squared_error(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
    """Returns each example's mean squared error."""
    inputs, targets = batch
    return jnp.square(apply(inputs) - targets).mean(axis=1)


def own_loss(apply: Any, batch: Batch, key: jax.Array) -> jax.Array:
    """Returns the output of a model that computes each example's loss itself."""
    return apply(batch[0])


def fine_tuning(source: Problem, target: Problem) -> Problem:
    """Returns `target`, started from the same model trained on `source`."""
    trainer = Trainer(source.task, optax.adam)
    batches = draw_batches(source.task, 64, 3000, seed=0)
    (state,), _ = trainer.train([trainer.init(2e-3, seed=0)], [batches])
    trained = jax.device_get(state.variables)
    return replace(target, task=replace(target.task, init=lambda key: trained))


@cache
def images(name: str, data_dir: Path, shrink: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a set's training images in [0, 1], `shrink` times smaller a side, and labels."""
    data = load_dataset(name, data_dir)
    count, height, width, channels = data.x_train.shape
    blocks = data.x_train.reshape(
        count, height // shrink, shrink, width // shrink, shrink, channels
    )
    return blocks.mean(axis=(2, 4), dtype=np.float32) / 255, data.y_train


def read_text(data_dir: Path) -> str:
    """Returns Tiny Shakespeare."""
    return (data_dir / "tinyshakespeare.txt").read_text("utf-8-sig")


def cut_into_rows(tokens: np.ndarray, length: int) -> np.ndarray:
    """Returns consecutive passages of `length` tokens. A last, short one is dropped."""
    return tokens[: len(tokens) - len(tokens) % length].reshape(-1, length)


def characters(data_dir: Path, length: int) -> tuple[int, list[Batch]]:
    """Returns the alphabet's size, and the text's passages with their next characters."""
    alphabet, tokens = np.unique(list(read_text(data_dir)), return_inverse=True)
    rows = cut_into_rows(tokens, length + 1)
    rows = np.random.default_rng(0).permutation(rows).astype(np.int32)
    return len(alphabet), split((rows[:, :-1], rows[:, 1:]), held_out=len(rows) // 40)
