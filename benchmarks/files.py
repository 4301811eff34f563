"""The small result files that tables and plots are drawn from."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from training.run_folder import write_whole
from training.summary import to_csv


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Saves rows as CSV."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, to_csv(rows).encode())


def read_rows(path: Path) -> list[dict[str, str]]:
    """Reads what `write_rows` saved."""
    return list(csv.DictReader(path.read_text().splitlines()))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Returns a table as Markdown text."""
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
