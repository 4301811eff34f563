"""Reading bytes from files whose headers may be wrong."""

import gzip
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np
import numpy.typing as npt

from training.errors import UserError

MAX_BYTES = 64 * 2**30
CHUNK_BYTES = 2**20


def first_line(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200]


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turns a failure to read into one line that starts with `where`."""
    try:
        yield
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(f"{where}: does not fit in memory") from error
    except Exception as error:  # Decoders raise a dozen unrelated types on damaged input.
        is_system_error = getattr(error, "errno", None)
        cause = "cannot be read" if is_system_error else "is cut, damaged or in another format"
        raise UserError(f"{where}: {cause} ({first_line(error)})") from error


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file that may be gzipped. Goes by content: browsers unpack and keep the `.gz`."""
    with reading(path), path.open("rb") as file:
        start = file.peek(2)[:2]
        if not start:
            raise UserError(f"{path}: is empty")
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if start == b"\x1f\x8b" else file


def check_size(size: int, where: object) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{where}: claims {size:,} bytes, over the limit of {MAX_BYTES >> 30} GiB")


def read_bytes(stream: IO[bytes], size: int, where: object) -> bytearray:
    """Reads exactly `size` bytes. Memory follows the bytes that exist, not the claim."""
    check_size(size, where)
    data = bytearray()
    while len(data) < size:
        chunk = stream.read(min(CHUNK_BYTES, size - len(data)))
        if not chunk:
            raise UserError(f"{where}: is cut short ({size - len(data):,} or more bytes missing)")
        data += chunk
    return data


def read_array(
    stream: IO[bytes], shape: Sequence[int], dtype: npt.DTypeLike, where: object
) -> np.ndarray:
    """Reads the rest of `stream` as an array."""
    data = read_bytes(stream, math.prod(shape) * np.dtype(dtype).itemsize, where)
    if stream.read(1):  # Reaching the end also makes gzip and zip check their CRC.
        raise UserError(f"{where}: holds more data than its header says")
    return np.frombuffer(data, dtype).reshape(shape)
