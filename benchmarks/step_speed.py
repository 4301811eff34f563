"""Times one optimizer step, with donated buffers, beside its rivals."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from optax import contrib
from typer import Option

import optax_gcr as gcr
from benchmarks.files import markdown_table
from benchmarks.timing import hardware, race, seconds
from models import MLP, ResNet18
from optax_gcr._plan import MIN_STEPS
from training import cli


def _shapes(model: Any, *image: int) -> optax.Params:
    return jax.eval_shape(model.init, jax.random.key(0), jnp.zeros((1, *image)))["params"]


TREES: dict[str, Callable[[], optax.Params]] = {
    "resnet18": lambda: _shapes(ResNet18(10), 32, 32, 3),
    "tiny": lambda: _shapes(MLP(10, (32,)), 8, 8, 1),
    "1000_leaves": lambda: [jax.ShapeDtypeStruct((32, 32), jnp.float32)] * 1000,
}
OPTIMIZERS: dict[str, Callable[[int], optax.GradientTransformation]] = {
    "sgd": lambda _: optax.sgd(0.1),
    "momentum sgd": lambda _: optax.sgd(0.1, 0.9),
    "schedule_free_sgd": lambda _: contrib.schedule_free_sgd(0.1),
    "adagcr": lambda _: gcr.adagcr(0.1, 10),
    "with_gcr(sgd)": lambda _: gcr.with_gcr(optax.sgd(0.1), 10),
    "auto_sgd": gcr.auto_sgd,
    "adamw": lambda _: optax.adamw(1e-3),
    "prodigy": lambda _: contrib.prodigy(),
    "mechanize(adamw)": lambda _: contrib.mechanize(optax.adamw(1.0)),
    "auto_adamw": gcr.auto_adamw,
    "auto_adamw(outer_momentum=False)": partial(gcr.auto_adamw, outer_momentum=False),
    "auto_gcr(adamw)": partial(gcr.auto_gcr, optax.adamw(1.0)),
}


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


class _WholeRun:
    """A compiled step, called over a whole run from a new state, so that every phase counts."""

    def __init__(self, name: str, steps: int, params: Any, grads: Any) -> None:
        optimizer = OPTIMIZERS[name](steps)

        def step(params: Any, state: Any, grads: Any) -> tuple[Any, Any]:
            updates, state = optimizer.update(grads, state, params)
            return optax.apply_updates(params, updates), state

        self._start = jax.device_get((params, optimizer.init(params)))
        self._grads, self._steps = grads, steps
        self._step = jax.jit(step, donate_argnums=(0, 1))
        self.state_bytes = _bytes(self._start[1])
        self.compile_seconds = seconds(lambda: self._step(*self.prepare(), grads[0]))

    def prepare(self) -> Any:
        return jax.block_until_ready(jax.tree.map(jnp.array, self._start))

    def __call__(self, carry: Any) -> Any:
        for index in range(self._steps):
            carry = self._step(*carry, self._grads[index % 2])
        return carry


def _memory_bandwidth() -> float:
    """Returns the bytes a second that adding 1 to a large array in place reads and writes."""
    add, arrays = jax.jit(lambda x: x + 1, donate_argnums=0), [jnp.zeros(2**27)]

    def work() -> jax.Array:
        arrays[0] = add(arrays[0])
        return arrays[0]

    return 2 * _bytes(arrays) / race({"add": work}, rounds=9)["add"]


def _table(shapes: optax.Params, names: list[str], steps: int, rounds: int) -> str:
    rng = np.random.default_rng(0)
    params, gradient = (
        jax.tree.map(lambda x: jnp.asarray(rng.standard_normal(x.shape, np.float32)), shapes)
        for _ in range(2)
    )
    # They cancel, as noise does. One steady gradient would drive `auto_*`'s rate to its limit.
    grads = gradient, jax.tree.map(jnp.negative, gradient)
    runs = {name: _WholeRun(name, steps, params, grads) for name in names}
    times = np.median(
        [[seconds(partial(run, run.prepare())) for run in runs.values()] for _ in range(rounds)],
        axis=0,
    )
    size = optax.tree.size(params)
    rows = [
        [
            name,
            f"{1e3 * time / steps:.3g}",
            f"{run.compile_seconds:.1f}",
            f"{run.state_bytes / size:.1f}",
        ]
        for (name, run), time in zip(runs.items(), times, strict=True)
    ]
    return markdown_table(["Optimizer", "Step, ms", "Compile, s", "State, bytes a parameter"], rows)


def main(
    tree: Annotated[list[str] | None, Option(help=", ".join(TREES), show_default="all")] = None,
    optimizer: Annotated[list[str] | None, Option(show_default="all")] = None,
    steps: Annotated[int, Option(min=MIN_STEPS, help="In a run.")] = 50,
    rounds: Annotated[int, Option(min=1)] = 5,
) -> None:
    """Time optimizer steps: the median over rounds of the mean over a whole run."""
    cli.check_known("--tree", tree or [], TREES)
    cli.check_known("--optimizer", optimizer or [], OPTIMIZERS)
    print(f"{hardware()}; memory bandwidth {_memory_bandwidth() / 1e9:.0f} GB/s")
    for name in tree or TREES:
        print(f"\n{name}\n")
        print(_table(TREES[name](), optimizer or list(OPTIMIZERS), steps, rounds), flush=True)


if __name__ == "__main__":
    cli.run(main)
