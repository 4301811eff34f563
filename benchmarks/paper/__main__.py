"""Command line for the paper's figures."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from benchmarks.paper import comparisons, epoch_length, geometry
from benchmarks.paper.comparisons import compare, contestants
from training import cli
from training.data import load_dataset


def main(
    size: Annotated[
        Literal["quick", "reduced", "full"],
        Option(
            help="quick: digits only. reduced: Figure 6 cut to an hour of CPU. full: for a GPU."
        ),
    ] = "reduced",
    data_dir: Annotated[Path | None, Option(help="Holds MNIST and CIFAR-10.")] = None,
    out: Annotated[Path, Option(help="For the runs. Calling again goes on.")] = Path("runs/paper"),
    results: Annotated[Path | None, Option(show_default="OUT/results")] = None,
    redraw: Annotated[bool, Option("--redraw", help="Only plot what is in --results.")] = False,
) -> None:
    """Reproduce the paper's Figures 3 to 6, and test its open questions."""
    results = results or out / "results"
    if not redraw:
        _run_experiments(size, data_dir, out, results)
    geometry.figure3(results)
    geometry.figure4(results)
    comparisons.report(results / "figure5.csv")
    comparisons.report(results / "figure6.csv")
    epoch_length.report(results / "epoch_length.csv")
    print(f"Results are in {results}")


def _run_experiments(size: str, data_dir: Path | None, out: Path, results: Path) -> None:
    quick = size == "quick"
    mnist_name, cifar_name = ("digits", "digits") if quick else ("mnist", "cifar10")
    mnist, cifar = load_dataset(mnist_name, data_dir), load_dataset(cifar_name, data_dir)
    seeds = [0] if quick else [0, 1, 2]

    settings = (
        [(0.2, 32, 3)] if quick else [(0.01, 32, 12), (0.05, 32, 12), (0.2, 32, 12), (0.2, 8, 6)]
    )
    panels = [
        contestants(lr, seeds, False, dataset=mnist_name, batch_size=batch_size, epochs=epochs)
        for lr, batch_size, epochs in settings
    ]
    compare(panels, mnist, out / f"figure5_{mnist_name}", results / "figure5.csv")
    epoch_length.measure(mnist, 6, seeds, results / "epoch_length.csv")

    panels = [
        contestants(
            lr,
            seeds if size == "full" else [0],
            True,
            dataset=cifar_name,
            model="mlp" if quick else "resnet18",
            batch_size=256,
            epochs={"quick": 2, "reduced": 4, "full": 30}[size],
        )
        for lr in ([0.5] if quick else [0.1, 0.5])
    ]
    compare(panels, cifar, out / f"figure6_{size}", results / "figure6.csv")


if __name__ == "__main__":
    cli.run(main)
