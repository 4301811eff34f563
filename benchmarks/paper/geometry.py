"""Figures 3 and 4: where gradients conflict, and what AdaGCR does about it."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import optax_gcr as gcr
from benchmarks.files import write_rows
from training.plots import save


def opposed_share(points: np.ndarray, position: np.ndarray) -> float:
    """Returns the chance that two of the points lie in opposed directions from `position`."""
    directions = points - position
    return float((directions @ directions.T < 0).mean())


def figure3(results: Path) -> None:
    """Maps the conflict rate around a uniform point set and one that is denser in a corner."""
    uniform = np.random.default_rng(0).uniform(size=(300, 2))
    axis = np.linspace(-0.5, 1.5, 61)
    figure, rows = Figure(figsize=(10, 4), layout="constrained"), []
    point_sets = {"uniform": uniform, "denser in a corner": uniform**2}
    for axes, (name, points) in zip(figure.subplots(1, 2), point_sets.items(), strict=True):
        rates = np.array([[opposed_share(points, np.array([x, y])) for x in axis] for y in axis])
        centre = points.mean(axis=0)
        rows.append(
            {
                "points": name,
                "at_centre_of_mass": opposed_share(points, centre),
                "highest": rates.max(),
                "highest_on_border": np.max([rates[[0, -1]], rates.T[[0, -1]]]),
            }
        )
        image = axes.contourf(axis, axis, rates, levels=np.linspace(0, 0.55, 12))
        axes.scatter(*points.T, s=3, color="white")
        axes.scatter(*centre, marker="x", color="red", label="centre of mass")
        axes.set(title=name.capitalize(), aspect="equal")
        axes.legend()
    figure.colorbar(image, ax=figure.axes, label="Chance of opposed directions")
    write_rows(results / "figure3.csv", rows)
    save(figure, results / "figure3.png")


def figure4(results: Path) -> None:
    """Plots the scale that the library applies after epochs with a given conflict rate."""
    steps, epochs = 40, 21

    def scales(flips: jax.Array, smoothing: float | None) -> jax.Array:
        optimizer = gcr.adagcr(1.0, steps, smoothing=smoothing)
        # The gradient changes sign on `flips` steps of each epoch, after one step to start from.
        signs = jnp.where(jnp.arange(steps * epochs) % steps < flips, -1.0, 1.0).cumprod()
        start = optimizer.init(0.0)._replace(previous_update=jnp.float32(-1))
        _, updates = jax.lax.scan(lambda s, g: optimizer.update(g, s)[::-1], start, signs)
        return jnp.abs(updates[::steps])

    flips = jnp.arange(steps + 1)
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(flips / steps, jax.vmap(lambda n: scales(n, 0.0)[1])(flips))
    left.set(title="Decay function (smoothing=0)", xlabel="Conflict rate", ylabel="Next scale")
    for count in (4, 12, 20):
        right.plot(scales(jnp.array(count), None), label=f"conflict rate {count / steps}")
    right.set(title="Running mean (default)", xlabel="Epochs done", ylabel="Scale", ylim=(0, 1.05))
    right.set_xticks(range(0, epochs, 5))
    right.legend()
    results.mkdir(parents=True, exist_ok=True)
    save(figure, results / "figure4.png")
