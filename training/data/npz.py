"""Users' own arrays. `np.load` would allocate whatever a header claims, so it is not used."""

import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from training.data.checks import Split, as_dataset, as_images, as_split
from training.data.dataset import Dataset
from training.data.streams import open_unpacked, read_array, reading
from training.errors import UserError

KEYS = ("x_train", "y_train", "x_test", "y_test")


def load_npz(path: Path) -> Dataset:
    with open_unpacked(path) as file, zipfile.ZipFile(file) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if missing := [key for key in KEYS if key not in members]:
            raise UserError(f"{path}: lacks {', '.join(missing)}; it holds {list(members)[:8]}")

        def read(key: str) -> np.ndarray:
            with reading(f"{path}[{key}]"), archive.open(members[key]) as stream:
                return read_npy(stream, f"{path}[{key}]")

        def split(x: str, y: str) -> Split:
            return as_split(read(x), read(y), f"{path}[{x}]", f"{path}[{y}]")

        return as_dataset(split("x_train", "y_train"), split("x_test", "y_test"), path)


def load_images(path: Path) -> np.ndarray:
    """Loads a `.npy` file of images, with the checks and layout of `Dataset.x_test`."""
    with open_unpacked(path) as stream:
        return as_images(read_npy(stream, path), path)


def read_npy(stream: IO[bytes], where: object) -> np.ndarray:
    # NumPy writes later versions only for structured types.
    if stream.read(np.lib.format.MAGIC_LEN) != np.lib.format.magic(1, 0):
        raise UserError(f"{where}: is not a plain array as np.save writes it (.npy format 1.0)")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise UserError(
            f"{where}: holds Python objects, which are never unpickled; "
            "save one numeric array (np.stack), with images of one size"
        )
    if fortran_order:
        return read_array(stream, shape[::-1], dtype, where).T
    return read_array(stream, shape, dtype, where)
