"""CIFAR-10, from its binary archive or the batches unpacked from it."""

import pickle
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from training.data.checks import Split, as_dataset, as_split
from training.data.dataset import Dataset
from training.data.streams import CHUNK_BYTES, check_size, open_unpacked, read_bytes, reading
from training.errors import UserError

ARCHIVE = "cifar-10-binary.tar.gz"
BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
RECORD = np.dtype([("label", np.uint8), ("image", np.uint8, (3, 32, 32))])
PYTHON_FILES = ("cifar-10-python.tar.gz", "cifar-10-batches-py", "data_batch_1")
PYTHON_VERSION = (
    "is CIFAR-10's Python version, which is never unpickled; "
    f"download https://www.cs.toronto.edu/~kriz/{ARCHIVE}"
)


def find(name: str, data_dir: Path) -> dict[str, Path]:
    """Maps either `ARCHIVE` or each of `BATCHES` to its copy."""
    roots = (data_dir / name, data_dir)
    subfolders = ("cifar-10-batches-bin", "cifar-10-binary/cifar-10-batches-bin", ".")
    folder = max(
        (root / subfolder for root in roots for subfolder in subfolders),
        key=lambda folder: sum((folder / batch).is_file() for batch in BATCHES),
    )
    missing = [batch for batch in BATCHES if not (folder / batch).is_file()]
    if not missing:
        return {batch: folder / batch for batch in BATCHES}
    for path in (root / file for root in roots for file in (ARCHIVE, ARCHIVE.removesuffix(".gz"))):
        if path.is_file():
            return {ARCHIVE: path}
    if len(missing) < len(BATCHES):
        raise UserError(f"{folder}: lacks {', '.join(missing)}")
    for path in (root / file for root in roots for file in PYTHON_FILES):
        if path.exists():
            raise UserError(f"{path}: {PYTHON_VERSION}")
    raise UserError(
        f"{data_dir}: {name} needs {ARCHIVE} or its unpacked folder here or in {name}/; "
        "leave out --data-dir to download the set"
    )


def load(name: str, files: Mapping[str, Path]) -> Dataset:
    if ARCHIVE in files:
        where, batches = files[ARCHIVE], _read_archive(files[ARCHIVE])
    else:
        where, batches = files[BATCHES[0]].parent, [_read_file(files[file]) for file in BATCHES]
    *train, test = batches
    images, labels = zip(*train, strict=True)
    return as_dataset((np.concatenate(images), np.concatenate(labels)), test, where)


def _read_file(path: Path) -> Split:
    with reading(path), path.open("rb") as stream:
        return _read_batch(stream, path.stat().st_size, path)


def _read_archive(path: Path) -> list[Split]:
    batches = {}
    with open_unpacked(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            file = PurePosixPath(member.name).name
            check_size(member.size, f"{path}[{member.name!r}]")
            if f"{file}.bin" in BATCHES:
                raise UserError(f"{path}: {PYTHON_VERSION}")
            if file in BATCHES and not member.issparse() and (batch := archive.extractfile(member)):
                batches[file] = _read_batch(batch, member.size, f"{path}[{file}]")
        while stream.read(CHUNK_BYTES):  # gzip checks its CRC at the end, which tar stops short of.
            pass
    if missing := [batch for batch in BATCHES if batch not in batches]:
        raise UserError(f"{path}: lacks {', '.join(missing)}")
    return [batches[batch] for batch in BATCHES]


def _read_batch(stream: IO[bytes], size: int, where: object) -> Split:
    data = read_bytes(stream, size, where)
    if data.startswith(pickle.PROTO):
        raise UserError(f"{where}: {PYTHON_VERSION}")
    if size % RECORD.itemsize:
        raise UserError(f"{where}: is cut short or not a CIFAR-10 batch ({size:,} bytes)")
    records = np.frombuffer(data, RECORD)
    return as_split(records["image"], records["label"], where, where, max_classes=10)
