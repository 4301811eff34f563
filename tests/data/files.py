"""Tiny data sets, written in each publisher's format."""

import gzip
import io
import struct
import tarfile

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from training.errors import UserError

KEYS = ("x_train", "y_train", "x_test", "y_test")
quick = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)


def arrays(shape=(6, 5, 1), seed=0):
    images = np.random.default_rng(seed).integers(0, 256, (14, *shape), np.uint8)
    labels = np.arange(14, dtype=np.int32) % 3
    return dict(zip(KEYS, (images[:10], labels[:10], images[10:], labels[10:]), strict=True))


def idx(values):
    header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
    return header + values.astype(np.uint8).tobytes()


def mnist_files(data):
    """Maps each unpacked file's name to its bytes."""
    files = {}
    for prefix, split in [("train", "train"), ("t10k", "test")]:
        files[f"{prefix}-images-idx3-ubyte"] = idx(data[f"x_{split}"][..., 0])
        files[f"{prefix}-labels-idx1-ubyte"] = idx(data[f"y_{split}"])
    return files


def gzipped(files):
    return {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in files.items()}


def cifar_files(data):
    def records(split):
        pairs = zip(data[f"x_{split}"], data[f"y_{split}"], strict=True)
        return [bytes([y]) + b"".join(x[..., c].tobytes() for c in range(3)) for x, y in pairs]

    train = records("train")
    files = {f"data_batch_{i + 1}.bin": b"".join(train[2 * i : 2 * i + 2]) for i in range(5)}
    return files | {"test_batch.bin": b"".join(records("test"))}


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in sorted(files.items(), reverse=True):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def tfrecord(records):
    return b"".join(struct.pack("<QI", len(record), 0) + record + bytes(4) for record in records)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def cuts(content):
    return st.integers(0, len(content) - 1).map(lambda size: content[:size])


def flips(content):
    def flip(at, mask):
        return content[:at] + bytes([content[at] ^ mask]) + content[at + 1 :]

    return st.builds(flip, st.integers(0, len(content) - 1), st.integers(1, 255))


def assert_holds(dataset, data):
    for key, expected in data.items():
        np.testing.assert_array_equal(getattr(dataset, key), expected, strict=True)


def refusal(function, *args):
    """The one line with which the call is refused."""
    with pytest.raises(UserError) as raised:
        function(*args)
    (line,) = str(raised.value).splitlines()
    return line


def assert_intact_or_refused(load, data, path):
    try:
        dataset = load()
    except UserError as error:
        (line,) = str(error).splitlines()
        assert str(path) in line
    else:
        assert_holds(dataset, data)
