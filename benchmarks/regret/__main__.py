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
    MEDIUM,
    PRETRAINED,
    PRETRAINED_SET_ASIDE,
    SET_ASIDE,
    SUITES,
    draw_workloads,
)
from optax_gcr import __version__
from training import cli

_GROUPS = {"medium": MEDIUM, "pretrained": PRETRAINED + PRETRAINED_SET_ASIDE, "large": LARGE}
_DEFAULT_OUT = Path(f"runs/regret-{__version__}")  # another release's runs had another rule


def main(
    data_dir: Annotated[
        Path, Option(help="Holds MNIST, Fashion-MNIST, CIFAR-10 and tinyshakespeare.txt.")
    ] = Path("data"),
    out: Annotated[Path, Option(help="Calling again goes on.")] = _DEFAULT_OUT,
    workload: Annotated[
        list[str] | None,
        Option(help=f"A name, or one of {', '.join(_GROUPS)}.", show_default="all the small ones"),
    ] = None,
    method: Annotated[list[str] | None, Option(show_default="all")] = None,
    seeds: Annotated[int, Option(min=1)] = 3,
    draw: Annotated[
        int | None, Option(min=0, help="Run the workloads that this seed draws.")
    ] = None,
) -> None:
    """Compare untuned optimizers with a tuned sweep of the learning rate."""
    suites, usual, groups = SUITES, DESIGN + SET_ASIDE, _GROUPS
    if draw is not None:
        usual = draw_workloads(draw)
        suites, groups = {f"Draw {draw}": usual}, {}
        out /= f"draw-{draw}"  # two draws can give one name to different weight decays
    known = groups | {w.name: [w] for suite in suites.values() for w in suite}
    cli.check_known("--workload", workload or [], known)
    cli.check_known("--method", method or [], METHODS)
    results = Results(out / "runs.csv", seeds)
    for chosen in [w for name in workload for w in known[name]] if workload else usual:
        problem = chosen.build(data_dir)
        for method_name in dict.fromkeys(["tuned", *(method or METHODS)]):
            print(f"{chosen.name}: {method_name}", flush=True)
            run_method(chosen, problem, method_name, results)
        jax.clear_caches()
    print(write_report(results, suites, out))


if __name__ == "__main__":
    cli.run(main)
