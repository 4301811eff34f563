"""The files of one run, other than its checkpoints. docs/runs.md gives the format."""

import csv
import json
import math
import os
import platform
import zlib
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import serialization

import optax_gcr
from training import devices
from training.classification import input_range
from training.data import Dataset
from training.errors import UserError
from training.settings import Settings, flag
from training.trainer import Variables

FORMAT_VERSION = 1
_PARTIAL = ".partial"


class EpochMetrics(NamedTuple):
    """One row of metrics.csv."""

    epoch: int
    train_loss: float
    test_loss: float
    test_accuracy: float
    conflict_rate: float
    lr_scale: float
    seconds: float

    @property
    def diverged(self) -> bool:
        return not math.isfinite(self.train_loss + self.test_loss)


def describe_data(data: Dataset) -> dict[str, Any]:
    """Returns what a model needs to know of its data, and enough to notice a change in it."""
    checksum = 0
    for array in (data.x_train, data.y_train, data.x_test, data.y_test):
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return {
        "image_shape": list(data.x_train.shape[1:]),
        "input_range": input_range(data.x_train),
        "num_classes": data.num_classes,
        "train_examples": len(data.x_train),
        "test_examples": len(data.x_test),
        "crc32": checksum,
    }


def has_contents(path: Path) -> bool:
    """Says whether anything is at `path` but an empty folder or an interrupted first write."""
    if not path.is_dir():
        return path.exists()
    return any(entry.name not in (".lock", f"config.json{_PARTIAL}") for entry in path.iterdir())


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file so that a kill leaves either the old one or the new one."""
    partial = path.with_name(path.name + _PARTIAL)
    _write_through(partial, "wb", content)
    partial.replace(path)


def _write_through(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _csv_line(row: EpochMetrics) -> bytes:
    return (",".join(f"{value:.9g}" for value in row) + "\n").encode()


class RunFolder:
    """Reads and writes one run's folder. Only the first process of a cluster writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._config = path / "config.json"
        self._metrics = path / "metrics.csv"
        self._weights = path / "weights.msgpack"

    @property
    def started(self) -> bool:
        return self._config.exists()

    @property
    def finished(self) -> bool:
        return self._weights.exists()

    @property
    def diverged(self) -> bool:
        """Whether the last row says so. A row that a full disk cut short does not."""
        if not self._metrics.exists():
            return False
        *rows, _unfinished = self._metrics.read_text("utf-8-sig").split("\n")
        return bool(rows) and not {"nan", "inf"}.isdisjoint(rows[-1].split(",")[1:3])

    def read_config(self) -> tuple[Settings, dict[str, Any]]:
        """Returns the run's settings and the description of its data."""
        if not self.started:
            raise UserError(f"{self.path} is not a run folder: it has no config.json")
        try:
            config = json.loads(self._config.read_bytes())
            if config["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{self._config} has format {config['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}: upgrade optax-gcr"
                )
            return Settings(**config["settings"]), dict(config["data"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._config} is damaged: {error!r}") from error

    def check_matches(self, settings: Settings, data: dict[str, Any]) -> None:
        """Refuses to go on with a run under other settings or on other data."""
        saved_settings, saved_data = self.read_config()
        differences = [
            f"{flag(name)} was {old} and is now {getattr(settings, name)}"
            for name, old in asdict(saved_settings).items()
            if old != getattr(settings, name)
        ] or [
            f"the data's {name} was {old} and is now {data.get(name)}"
            for name, old in saved_data.items()
            if old != data.get(name)
        ]
        if differences:
            raise UserError(f"cannot resume {self.path}: {'; '.join(differences)}")

    def write_config(self, settings: Settings, data: dict[str, Any]) -> None:
        packages = ("jax", "optax", "flax", "orbax-checkpoint", "numpy")
        config = {
            "format_version": FORMAT_VERSION,
            "settings": asdict(settings),
            "data": data,
            "versions": {"python": platform.python_version(), "optax-gcr": optax_gcr.__version__}
            | {p: version(p) for p in packages},
            "device": devices.describe(),
        }
        self._write(self._config, (json.dumps(config, indent=2) + "\n").encode())

    def read_metrics(self, epochs: int | None = None) -> list[EpochMetrics]:
        """Returns every row, or the first `epochs` whatever follows them."""
        try:
            header, *rows = csv.reader(self._metrics.read_text("utf-8-sig").splitlines())
            rows = [row for row in rows if "".join(row).strip()][:epochs]
            if tuple(header) != EpochMetrics._fields:
                raise ValueError(f"line 1 must be {','.join(EpochMetrics._fields)}")
            metrics = [EpochMetrics(int(row[0]), *map(float, row[1:])) for row in rows]
            last = epochs or max(len(rows), 1)
            if [row.epoch for row in metrics] != list(range(1, last + 1)):
                raise ValueError(f"it must have a row for each epoch from 1 to {last}")
        except (ValueError, TypeError, csv.Error) as error:
            raise UserError(f"{self._metrics} is not as train.py wrote it: {error}") from error
        return metrics

    def write_metrics(self, rows: list[EpochMetrics]) -> None:
        header = ",".join(EpochMetrics._fields) + "\n"
        self._write(self._metrics, header.encode() + b"".join(map(_csv_line, rows)))

    def append_metrics(self, row: EpochMetrics) -> None:
        if devices.is_writer():
            _write_through(self._metrics, "ab", _csv_line(row))

    def read_weights(self) -> Variables:
        if not self.finished:
            raise UserError(f"{self.path} has no weights.msgpack: the run did not finish")
        try:
            return serialization.msgpack_restore(self._weights.read_bytes())
        except ValueError as error:
            raise UserError(f"{self._weights} is damaged: {error}") from error

    def write_weights(self, variables: Variables) -> None:
        self._write(self._weights, serialization.msgpack_serialize(variables))

    def _write(self, path: Path, content: bytes) -> None:
        if devices.is_writer():
            self.path.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)
