"""Implements `schedlab export`: writes a run's tables as CSV files."""

import filecmp
import os
import tempfile
from pathlib import Path

from schedlab.analysis.tables import TABLES, open_whole_run, read_tables
from schedlab.csv_file import write_csv
from schedlab.inputs.errors import InputError


def export_tables(folder: Path, out: Path) -> tuple[list[Path], list[str]]:
    """Write each table of the run in `folder` to NAME.csv in `out`, and return the paths and any warnings.

    If `out` has one of these files with other contents, no file is written.
    """
    run = open_whole_run(folder)
    tables = read_tables(run, list(TABLES))
    paths = {name: out / f"{name}.csv" for name in tables}
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out) as scratch:
            for name, table in tables.items():
                write_csv(Path(scratch, name), table.columns(), table.rows())
                _check_nothing_is_lost(paths[name], Path(scratch, name))
            for name, path in paths.items():
                Path(scratch, name).replace(path)
    except OSError as error:
        raise InputError(
            f"--out {out}: the tables cannot be written ({error.strerror}). Name another folder."
        ) from None
    return list(paths.values()), run.incompleteness()


def _check_nothing_is_lost(path: Path, new: Path) -> None:
    if os.path.lexists(path) and not (path.is_file() and filecmp.cmp(path, new, shallow=False)):
        raise InputError(
            f"{path} already exists with other contents, and an export never overwrites anything. "
            "Nothing was written. Remove the file, or name another folder with --out."
        )
