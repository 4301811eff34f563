"""Image-classification data as NumPy arrays. See docs/data.md."""

from pathlib import Path

import numpy as np

from training.data.dataset import Dataset
from training.data.digits import load_digits
from training.errors import UserError

__all__ = ["Dataset", "load_dataset", "load_images"]


def load_dataset(name: str, data_dir: Path | None = None) -> Dataset:
    if name == "digits":
        return load_digits()
    raise UserError(f"unknown data set {name!r}")


def load_images(path: Path) -> np.ndarray:
    return np.load(path)
