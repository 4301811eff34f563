"""Trains an image classifier, or a sweep of them. See docs/training.md."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from training import cli
from training.data import load_dataset
from training.errors import UserError
from training.settings import MODELS, OPTIMIZERS, combine

_DATASETS = "digits, mnist, fashion_mnist, cifar10, FILE.npz or tfds:NAME."


def main(
    dataset: Annotated[str, Option(help=_DATASETS)] = "digits",
    data_dir: Annotated[Path | None, Option(help="Read the data here; no download.")] = None,
    model: Annotated[str, Option(help=f"{', '.join(MODELS)}.")] = "mlp",
    optimizer: Annotated[
        list[str] | None, Option(help=f"{', '.join(OPTIMIZERS)}.", show_default="adagcr")
    ] = None,
    lr: Annotated[list[str] | None, Option(show_default="by optimizer")] = None,
    seed: Annotated[list[str] | None, Option(show_default="0")] = None,
    batch_size: int = 32,
    epochs: int = 10,
    momentum: Annotated[float | None, Option(help="For adagcr, sgd and auto-sgd.")] = None,
    weight_decay: Annotated[float, Option(help="Decoupled for the AdamWs, else L2.")] = 0.0,
    smoothing: Annotated[float | None, Option(help="adagcr: 0 is the paper's rule.")] = None,
    min_scale: Annotated[float | None, Option(help="adagcr: the scale's floor.")] = None,
    groups: Annotated[str | None, Option(help="adagcr: a scale for each layer or leaf.")] = None,
    augment: Annotated[bool, Option("--augment", help="Crop and flip at random.")] = False,
    bf16: Annotated[bool, Option("--bf16", help="Compute in bfloat16.")] = False,
    out: Annotated[Path | None, Option(show_default="runs/DATE-TIME")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with what is in --out.")] = False,
    checkpoint_seconds: Annotated[int, Option(min=0, help="Least time between saves.")] = 30,
    distributed: Annotated[bool, Option("--distributed", help="Detect the cluster.")] = False,
    coordinator: Annotated[str | None, Option(help="HOST:PORT of process 0.")] = None,
    num_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Train a model. Several values of --optimizer, --lr or --seed (a,b,c) make a sweep."""
    runs = combine(
        _split("--optimizer", optimizer or ["adagcr"], str),
        _split("--lr", lr or [], float),
        _split("--seed", seed or ["0"], int),
        dataset=dataset,
        model=model,
        batch_size=batch_size,
        epochs=epochs,
        momentum=momentum,
        weight_decay=weight_decay,
        smoothing=smoothing,
        min_scale=min_scale,
        groups=groups,
        augment=augment,
        bf16=bf16,
    )
    data = load_dataset(dataset, data_dir)
    # Imported late, so that --help and mistakes do not wait for JAX.
    from training import devices
    from training.sweep import run_sweep

    in_cluster = devices.join_cluster(distributed, coordinator, num_processes, process_id)
    if out is None and (resume or in_cluster):
        raise UserError(f"{'--resume' if resume else 'a run on several processes'} needs --out")
    out = out.expanduser() if out else Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}")
    histories = run_sweep(runs, data, out, resume=resume, checkpoint_seconds=checkpoint_seconds)
    if all(history[-1].diverged for history in histories.values()):
        advice = "; try a lower --lr" if runs[0].lr else ""
        raise UserError(f"training diverged{advice}. The metrics are in {out}")
    if devices.is_writer():
        print(f"Results are in {out}")


def _split[T](option: str, values: list[str], parse: Callable[[str], T]) -> list[T]:
    try:
        return [parse(part.strip()) for value in values for part in value.split(",")]
    except ValueError as error:
        raise UserError(f"{option} takes values separated by commas: {error}") from error


if __name__ == "__main__":
    cli.run(main)
