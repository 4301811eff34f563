"""Makes new workloads out of old ones, with settings that nobody chose."""

import random
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.regret.workload import Workload

_BATCH_SIZES = (4, 8, 16, 32, 64, 128, 256)
_LENGTHS = (100, 200, 400, 800, 1500, 3000, 6000, 15_000, 40_000, 100_000)
_FULL_BATCH = 900  # or more: such a workload is about its batch, and keeps it


def redraw(workloads: Sequence[Workload], rng: random.Random) -> list[Workload]:
    """Gives each a random base, length, batch size and weight decay, and a name of its own."""
    drawn: dict[str, Workload] = {}
    for old in workloads:
        while (new := _draw(old, rng)).name in drawn:
            continue
        drawn[new.name] = new
    return list(drawn.values())


def _draw(old: Workload, rng: random.Random) -> Workload:
    # At most twice the old steps and examples, so that a run still takes seconds.
    most_examples = 2 * old.steps * old.batch_size
    sizes = [old.batch_size] if old.batch_size >= _FULL_BATCH else _BATCH_SIZES
    steps = rng.choice([n for n in _LENGTHS if n <= 2 * old.steps])
    size = rng.choice([n for n in sizes if n * steps <= most_examples])
    new = replace(old, base=rng.choice(("sgd", "momentum", "adamw", "adamw")))
    return replace(
        new,
        name=f"{old.name}_as_{new.base}_{size}x{steps}",
        batch_size=size,
        steps=steps,
        weight_decay=rng.choice((0, 0.01, 0.1) if new.base == "adamw" else (0, 1e-4)),
    )
