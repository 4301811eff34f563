"""Image-classification data as NumPy arrays. See docs/data.md."""

from pathlib import Path

from training.data import cifar, mnist
from training.data.dataset import Dataset
from training.data.digits import load_digits
from training.data.download import fetch
from training.data.npz import load_images, load_npz
from training.data.prepared import load_prepared
from training.data.streams import reading
from training.errors import UserError

__all__ = ["Dataset", "load_dataset", "load_images"]

_PUBLISHED = {"mnist": mnist, "fashion_mnist": mnist, "cifar10": cifar}


def load_dataset(name: str, data_dir: Path | None = None) -> Dataset:
    """Loads `digits`, `mnist`, `fashion_mnist`, `cifar10`, `FILE.npz` or `tfds:NAME`."""
    if name == "digits":
        return load_digits()
    if data_dir is not None:
        with reading(data_dir):
            data_dir = data_dir.expanduser()
            if not data_dir.is_dir():
                raise UserError(f"{data_dir}: no such folder")
    if name.startswith("tfds:"):
        return load_prepared(name.removeprefix("tfds:"), data_dir)
    if name.lower().endswith(".npz"):
        return load_npz((data_dir or Path()) / Path(name).expanduser())
    if name not in _PUBLISHED:
        choices = ", ".join(["digits", *_PUBLISHED, "FILE.npz"])
        raise UserError(f"unknown data set {name!r}: choose {choices} or tfds:NAME")
    source = _PUBLISHED[name]
    if data_dir is None:
        return source.load(name, fetch(name))
    with reading(data_dir):
        return source.load(name, source.find(name, data_dir))
