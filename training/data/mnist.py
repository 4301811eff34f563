"""MNIST and Fashion-MNIST, from their four idx files."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from training.data.checks import Split, as_dataset, as_split
from training.data.dataset import Dataset
from training.data.streams import open_unpacked, read_array, read_bytes
from training.errors import UserError

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
SUBFOLDERS = {
    "mnist": ("mnist", "MNIST/raw", "MNIST"),
    "fashion_mnist": ("fashion_mnist", "fashion-mnist", "FashionMNIST/raw", "FashionMNIST"),
}
# The two sets share their file names, so only the content tells them apart.
FINGERPRINTS = {
    "mnist": {0xBC61A999, 0x82D36542, 0xBE32C56E, 0xC57D93AE},
    "fashion_mnist": {0x47D0A5F4, 0xD5454716, 0x08991266, 0x84CB6621},
}


def fingerprint(values: np.ndarray) -> int:
    return zlib.crc32(values.ravel()[:1024].tobytes())


def find(name: str, data_dir: Path) -> dict[str, Path]:
    """Maps each of `FILES` to its copy, all from one folder."""
    subfolders = (*SUBFOLDERS[name], ".", "raw")
    found = max((_files_in(data_dir / subfolder) for subfolder in subfolders), key=len)
    if missing := [file for file in FILES if file not in found]:
        raise UserError(
            f"{data_dir}: {name} needs {', '.join(missing)} (gzipped or not) here or in "
            f"{SUBFOLDERS[name][0]}/; leave out --data-dir to download the set"
        )
    return found


def load(name: str, files: Mapping[str, Path]) -> Dataset:
    def read(path: Path, ndim: int) -> np.ndarray:
        values = read_idx(path, ndim)
        for owner, fingerprints in FINGERPRINTS.items():
            if owner != name and fingerprint(values) in fingerprints:
                raise UserError(f"{path}: belongs to {owner}, not {name} (their names are equal)")
        return values

    def split(images: Path, labels: Path) -> Split:
        return as_split(read(images, 3), read(labels, 1), images, labels, max_classes=10)

    paths = [files[file] for file in FILES]
    return as_dataset(split(*paths[:2]), split(*paths[2:]), paths[0].parent)


def read_idx(path: Path, ndim: int) -> np.ndarray:
    with open_unpacked(path) as stream:
        magic = stream.read(4)
        if magic != bytes([0, 0, 8, ndim]):  # 8 stands for uint8.
            content = "labels" if ndim == 1 else "images"
            raise UserError(f"{path}: is not an idx file of {content} (it starts with {magic!r})")
        shape = struct.unpack(f">{ndim}I", read_bytes(stream, 4 * ndim, path))
        return read_array(stream, shape, np.uint8, path)


def _files_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in FILES:
        stem = file.removesuffix(".gz")
        stems = (stem, stem.replace("-idx", ".idx"))
        # Kaggle wraps each file in a folder of the same name.
        for parent in (".", *stems):
            for spelling in (*stems, *(f"{stem}.gz" for stem in stems)):
                if (path := folder / parent / spelling).is_file():
                    found.setdefault(file, path)
    return found
