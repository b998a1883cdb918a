"""`schedlab sweep` runs each cell of a grid of settings with several seeds, and writes a row for each run."""

import hashlib
import itertools
import json
import math
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kube_model.objects import Obj
from schedlab.csv_file import write_csv
from schedlab.experiment.load import load_experiment
from schedlab.inputs.errors import InputError
from schedlab.running import folder as files
from schedlab.studies.plot import write_plot
from schedlab.studies.trials import Trial, run_trials
from schedlab.summary.paths import numeric_paths, value_at
from schedlab.summary.summary import blank_summary
from schedlab.timeline.plan import Plan, make_plan
from scheduler_shard.framework.plugin_loader import IMPORT_PATH_FILE

TABLE_FILE = "sweep.csv"
PLOT_FILE = "sweep.svg"
#: This file records a sweep's arguments. A folder that has it can be used again, to resume the sweep.
MARKER_FILE = "sweep.json"
RUNS_FOLDER = "runs"
MAX_RUNS = 100_000

#: A cell of the grid has one value for each varied key.
Cell = dict[str, str]


def parse_axes(vary_options: Sequence[str]) -> dict[str, list[str]]:
    """Return the distinct values of each key in the `--vary` options."""
    axes = {}
    for option in vary_options:
        key, equals, text = option.partition("=")
        values = list(_split_values(text))
        if not equals or not all(values) or key in axes:
            raise InputError(
                f"--vary {option}: write each key once, with its values, as in --vary scheduler.shards=1,2,4."
            )
        axes[key] = list(dict.fromkeys(values))
    return axes


def sweep(
    file: Path,
    *,
    settings: Sequence[str],
    axes: dict[str, list[str]],
    seeds: int,
    out: Path,
    jobs: int | None,
    on_progress: Callable[[int, int], None],
) -> list[Obj]:
    """Run the grid, write the table and the plot, and return the table's rows.

    A run's folder is named by a hash of its experiment and input files, so a finished run is not repeated.
    The modules that a plugin imports are not in that hash.
    """
    grid = _make_grid(axes, seeds)
    # This also checks every cell before anything is written.
    first_seeds = [_plan_cell(file, settings, cell).source.experiment.seed for cell in grid]
    marker = out / MARKER_FILE
    if not marker.exists():
        (files.claim_folder(out) / files.EXPERIMENT).rename(marker)
    arguments = {"file": str(file), "set": settings, "vary": axes, "seeds": seeds}
    marker.write_text(json.dumps(arguments, indent=2) + "\n", "utf-8")

    runs = []
    all_on_sim = True
    ray_address = "local"
    for cell, first_seed in zip(grid, first_seeds, strict=True):
        for seed in range(first_seed, first_seed + seeds):
            plan = _plan_cell(file, settings, cell, f"seed={seed}")
            runs.append((cell, _prepare_run_folder(plan, out / RUNS_FOLDER)))
            experiment = plan.source.experiment
            ray_address = experiment.ray.address
            if experiment.runtime != "sim":
                all_on_sim = False
    if not all_on_sim:  # Runs on the real clock would disturb each other, so they go one at a time.
        jobs = 1
        ray_address = "local"

    unfinished = list(dict.fromkeys(folder for _, folder in runs if not _is_finished(folder)))
    finished_count = len(runs) - len(unfinished)
    try:
        on_progress(finished_count, len(runs))
        trials = [Trial.from_folder(folder) for folder in unfinished]
        for index, summary in run_trials(trials, jobs, ray_address):
            folder = unfinished[index]
            for finding in (*summary["violations"], *summary["hazardFindings"]):
                finding["replay"] = f"schedlab run {shlex.quote(str(folder))}"
            files.write_summary(folder, summary)
            finished_count += 1
            on_progress(finished_count, len(runs))
    finally:
        rows = [_table_row(cell, folder) for cell, folder in runs if _is_finished(folder)]
        _write_table(out / TABLE_FILE, rows)
    write_plot(out / PLOT_FILE, axes, rows)
    return rows


def _make_grid(axes: dict[str, list[str]], seeds: int) -> list[Cell]:
    cell_count = math.prod(len(values) for values in axes.values())
    if cell_count * seeds > MAX_RUNS:
        raise InputError(
            f"--vary: {cell_count:,} combinations with {seeds:,} seeds each are more than {MAX_RUNS:,} runs. "
            "Use fewer values or fewer seeds."
        )
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _plan_cell(file: Path, settings: Sequence[str], cell: Cell, *extra_settings: str) -> Plan:
    cell_settings = [f"{key}={value}" for key, value in cell.items()]
    try:
        return make_plan(load_experiment(file, [*settings, *cell_settings, *extra_settings]))
    except InputError as error:
        # The loader calls every setting --set, but the user gave these keys with --vary.
        message = str(error)
        for key in cell:
            message = message.replace(f"--set {key}=", f"--vary {key}=")
        raise InputError(message) from None


def _prepare_run_folder(plan: Plan, parent: Path) -> Path:
    """Return the folder for this plan's run. If it does not exist, create it with the experiment and its inputs."""
    staging = parent / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    files.write_experiment(staging, plan)
    trial = Trial.from_folder(staging)
    # The import path is left out of the hash, so that a sweep can resume after its folder was moved.
    inputs = {name: data for name, data in trial.inputs.items() if Path(name).name != IMPORT_PATH_FILE}
    folder = parent / hashlib.sha256(repr(trial._replace(inputs=inputs)).encode()).hexdigest()[:12]
    if folder.exists():
        shutil.copytree(staging, folder, dirs_exist_ok=True)  # Only the import path can differ.
        shutil.rmtree(staging)
        return folder
    return staging.rename(folder)


def _is_finished(folder: Path) -> bool:
    return (folder / files.SUMMARY).exists()


def _table_row(cell: Cell, folder: Path) -> Obj:
    summary = json.loads((folder / files.SUMMARY).read_text("utf-8"))
    rejection_paths = [f"kubelet.rejectedBy.{reason}" for reason in summary["kubelet"]["rejectedBy"]]
    paths = [*numeric_paths(blank_summary()), *rejection_paths, "endedBy", "digest"]
    figures = {path: value_at(summary, path) for path in paths if path not in cell}
    expectations_held = all(result["held"] for result in summary["expectations"])
    passed = expectations_held and not summary["violations"] and "error" not in summary
    return cell | figures | {"passed": passed, "run": f"{RUNS_FOLDER}/{folder.name}"}


def _write_table(path: Path, rows: list[Obj]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_csv(path, columns, (dict.fromkeys(columns, 0) | row for row in rows))


def _split_values(text: str) -> Iterator[str]:
    """Split the text at each comma that is not inside brackets or quotes."""
    depth = 0
    open_quote = ""
    start = 0
    for index, character in enumerate(text):
        if open_quote:
            if character == open_quote:
                open_quote = ""
        elif character in "'\"":
            open_quote = character
        elif character in "[{":
            depth += 1
        elif character in "]}":
            depth -= 1
        elif character == "," and depth == 0:
            yield text[start:index].strip()
            start = index + 1
    yield text[start:].strip()
