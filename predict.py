"""Classifies images with a finished run. See docs/runs.md."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from training import cli
from training.data import load_images
from training.predictor import Predictor


def main(
    run: Annotated[Path, Argument(help="A run folder.")],
    images: Annotated[Path, Argument(help="A .npy file of images.")],
) -> None:
    """Print each image's most likely class and its probability, as CSV."""
    probabilities = Predictor(run).probabilities(load_images(images))
    print("image,label,probability")
    for index, row in enumerate(probabilities):
        print(f"{index},{row.argmax()},{row.max():.4f}")


if __name__ == "__main__":
    cli.run(main)
