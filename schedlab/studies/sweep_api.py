"""The public function that runs a sweep from Python."""

import contextlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.python_values import plain_value
from schedlab.inputs.yaml_reader import read_value
from schedlab.studies import sweep as sweeping
from schedlab.studies.study import Study


def sweep(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    plot: str | Iterable[str] = (),
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """Run every combination of the values in `vary` with each seed, and return the rows of sweep.csv.

    The experiment is a path or a dict, as for `run`. A varied key has the value that was passed, and a figure that a
    run lacks is None. Without `out`, no files are kept, and `run` is None in each row. Bad input raises InputError.
    """
    axes = {key: _values_by_text(key, values) for key, values in (vary or {}).items()}
    flags = [f"{key}={_as_yaml(plain_value(value, key))}" for key, value in (settings or {}).items()]
    with contextlib.nullcontext(out) if out else tempfile.TemporaryDirectory(prefix="schedlab-") as folder:
        study = Study(
            _file_of(experiment),
            settings=flags,
            seeds=_positive_count("seeds", seeds),
            out=Path(folder),
            jobs=None if jobs is None else _positive_count("jobs", jobs),
            warn=lambda warnings: None,
        )
        result = sweeping.sweep(
            study,
            axes={key: list(values) for key, values in axes.items()},
            figures=[plot] if isinstance(plot, str) else list(plot),
            on_progress=lambda done, total: None,
        )
    for row in result.table.rows:
        row.update({key: values[row[key]] for key, values in axes.items()})
        if not out:
            row["run"] = None
    return result.table.rows


def _file_of(experiment: str | os.PathLike[str] | Mapping[str, Any]) -> Path | File:
    if isinstance(experiment, Mapping):
        return File("the experiment", json.dumps(plain_value(experiment, "experiment"), indent=1).encode())
    return Path(experiment)


def _values_by_text(key: str, values: Iterable[Any]) -> dict[str, Any]:
    """Return the distinct values of a varied key, by their text in sweep.csv."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    given = list(itertools.islice(values, sweeping.MAX_RUNS + 1)) if is_list else []
    if len(given) > sweeping.MAX_RUNS:
        raise InputError(f"vary: {key} has more values than the limit of {sweeping.MAX_RUNS:,} runs. Use fewer.")
    plain_values = plain_value(given, key)
    if not plain_values:
        raise InputError(f'vary: give {key} a list of values, as in {{"scheduler.shards": [1, 2, 4]}}.')
    return {_as_yaml(value): value for value in plain_values}


def _as_yaml(value: Any) -> str:
    """Return the value as a person would write it after `--vary`. Text gets quotes only if it needs them."""
    with contextlib.suppress(InputError):
        if isinstance(value, str) and value and read_value(value, "") == value:
            return value
    return json.dumps(value)


def _positive_count(name: str, value: Any) -> int:
    count = plain_value(value, name)
    if type(count) is not int or count < 1:
        raise InputError(f"{name}: {value!r} is not a count. Pass a whole number of at least 1.")
    return count
