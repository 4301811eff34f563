"""Command line for the regret benchmark."""

from pathlib import Path
from typing import Annotated

import jax
from typer import Option

from benchmarks.regret.methods import METHODS
from benchmarks.regret.report import write_report
from benchmarks.regret.runner import Results, run_method
from benchmarks.regret.suites import (
    DESIGN,
    LARGE,
    PRETRAINED,
    PRETRAINED_SET_ASIDE,
    SET_ASIDE,
    draw_workloads,
)
from optax_gcr import __version__
from training import cli

SUITES = {
    "Set-aside workloads": SET_ASIDE,
    "Design workloads": DESIGN,
    "Set-aside pretrained models": PRETRAINED_SET_ASIDE,
    "Design pretrained models": PRETRAINED,
    "Large workloads": LARGE,
}
_DEFAULT_OUT = Path(f"runs/regret-{__version__}")  # another release's runs had another rule


def main(
    data_dir: Annotated[
        Path, Option(help="Holds MNIST, Fashion-MNIST, CIFAR-10 and tinyshakespeare.txt.")
    ] = Path("data"),
    out: Annotated[Path, Option(help="Calling again goes on.")] = _DEFAULT_OUT,
    workload: Annotated[list[str] | None, Option(show_default="all the small ones")] = None,
    method: Annotated[list[str] | None, Option(show_default="all")] = None,
    seeds: Annotated[int, Option(min=1)] = 3,
    draw: Annotated[
        int | None, Option(min=0, help="Run the workloads that this seed draws.")
    ] = None,
) -> None:
    """Compare untuned optimizers with a tuned sweep of the learning rate."""
    suites, usual = SUITES, DESIGN + SET_ASIDE
    if draw is not None:
        usual = draw_workloads(draw)
        suites = {f"Draw {draw}": usual}
        out /= f"draw-{draw}"  # two draws can give one name to different weight decays
    workloads = {w.name: w for suite in suites.values() for w in suite}
    names = workload or [w.name for w in usual]
    cli.check_known("--workload", names, workloads)
    cli.check_known("--method", method or [], METHODS)
    results = Results(out / "runs.csv", seeds)
    for name in names:
        problem = workloads[name].build(data_dir)
        for method_name in dict.fromkeys(["tuned", *(method or METHODS)]):
            print(f"{name}: {method_name}", flush=True)
            run_method(workloads[name], problem, method_name, results)
        jax.clear_caches()
    print(write_report(results, suites, out))


if __name__ == "__main__":
    cli.run(main)
