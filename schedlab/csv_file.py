"""Writes CSV files in which a spreadsheet takes text as text, and never as a formula."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

#: Some spreadsheets also start a formula at the full-width forms of = + - and @.
_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write these columns of the rows, under a line of headings. A value that is None or absent gives an empty cell."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        for row in rows:
            writer.writerow(_cell(row.get(column)) for column in columns)


def _cell(value: object) -> object:
    """Return the value for a cell. Text that a spreadsheet would run as a formula gets a leading quote."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and _FORMULA_START.match(value) and not _NEGATIVE_NUMBER.fullmatch(value):
        return f"'{value}"
    return value
