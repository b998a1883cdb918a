"""`sweep` and `find` run one experiment with many settings. Both keep each run in a folder, so that they can resume."""

import contextlib
import hashlib
import json
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from kube_model.objects import Obj
from schedlab.experiment.load import parse_experiment
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File, read_file
from schedlab.running import folder as files
from schedlab.running.ray_cluster import check_ray_cluster
from schedlab.studies.trials import Trial, run_trials
from schedlab.summary.known_differences import known_differences_in
from schedlab.timeline.plan import Plan, make_plan
from scheduler_shard.framework.plugin_loader import IMPORT_PATH_FILE

RUNS_FOLDER = "runs"
#: Checking and preparing this many runs takes several seconds.
MANY_RUNS = 500

#: A cell has one value for each varied key. A value is YAML, as for `--set`.
Cell = dict[str, str]


class Study:
    """Plans and runs cells, each with the same number of seeds."""

    def __init__(
        self,
        experiment: Path | File,
        *,
        settings: Sequence[str],
        seeds: int,
        out: Path,
        jobs: int | None,
        warn: Callable[[list[str]], None],
        on_slow_start: Callable[[int, int, str], None] = lambda done, total, what: None,
    ) -> None:
        """Prepare a study in the folder `out`, and write nothing yet. `warn` gets each warning only once.

        `on_slow_start` gets the progress of the work before the first run, if there are many runs.
        """
        # The experiment is read once, so that an edit during the study changes none of its runs.
        if isinstance(experiment, File):
            self.file, self._folder = experiment, Path()
        else:
            path = experiment / files.EXPERIMENT if (experiment / files.EXPERIMENT).is_file() else experiment
            self.file, self._folder = read_file(path), path.parent
        self.settings = settings
        self.seeds = seeds
        self.out = out
        self._jobs = jobs
        self._warn = warn
        self._on_slow_start = on_slow_start
        self._warnings: set[str] = set()
        self._ray_address = "local"
        self._all_on_sim = True

    def plan(self, cell: Cell, *more_settings: str) -> Plan:
        """Return the plan of a cell, or raise InputError."""
        cell_settings = [f"{key}={value}" for key, value in cell.items()]
        try:
            plan = make_plan(
                parse_experiment(self.file, self._folder, [*self.settings, *cell_settings, *more_settings])
            )
        except InputError as error:
            raise InputError(_naming_vary(str(error), cell)) from None
        check_ray_cluster(plan)
        plan.source.warnings[:] = [_naming_vary(warning, cell) for warning in plan.source.warnings]
        return plan

    def check(self, cells: Sequence[Cell]) -> None:
        """Raise InputError if a cell is invalid."""
        for done, cell in enumerate(cells, start=1):
            self.plan(cell)
            self._show_start(done, len(cells), "combinations checked")

    def _show_start(self, done: int, total: int, what: str) -> None:
        if total >= MANY_RUNS:
            self._on_slow_start(done, total, what)

    def claim_folder(self, marker_name: str) -> None:
        """Take a new or empty folder, or else one that has this file from an earlier study of the same kind."""
        marker = self.out / marker_name
        if not marker.exists():
            (files.claim_folder(self.out) / files.EXPERIMENT).rename(marker)

    def prepare(self, cells: Sequence[Cell]) -> list[list[Path]]:
        """Return the run folders of each cell, one for each seed. Create those that do not exist."""
        folders: list[list[Path]] = []
        warnings = []
        for cell in cells:
            first = self.plan(cell)
            experiment = first.source.experiment
            folders.append([])
            for offset in range(self.seeds):
                plan = self.plan(cell, f"seed={experiment.seed + offset}") if offset else first
                folders[-1].append(self._run_folder(plan))
                done = (len(folders) - 1) * self.seeds + offset + 1
                self._show_start(done, len(cells) * self.seeds, "runs prepared")
            warnings += first.source.warnings
            self._ray_address = experiment.ray.address
            if experiment.runtime != "sim" or experiment.has_real_components:
                self._all_on_sim = False
        self._warn_once(warnings)
        return folders

    def run(self, folders: Sequence[Path], on_progress: Callable[[int, int], None]) -> None:
        """Run each prepared folder that is not finished. `on_progress` gets the finished count and the total."""
        unfinished = list(dict.fromkeys(folder for folder in folders if not is_finished(folder)))
        finished_count = len(folders) - len(unfinished)
        on_progress(finished_count, len(folders))
        trials = [Trial.from_folder(folder) for folder in unfinished]
        # Runs on the real clock would disturb each other, so they go one at a time.
        results = run_trials(trials, self._jobs, self._ray_address) if self._all_on_sim else run_trials(trials, jobs=1)
        with contextlib.closing(results):
            for index, summary in results:
                folder = unfinished[index]
                for finding in (*summary["violations"], *summary["hazardFindings"]):
                    finding["replay"] = replay_command(folder)
                files.write_summary(folder, summary)
                finished_count += 1
                on_progress(finished_count, len(folders))
        self._warn_once([warning for folder in folders for warning in known_differences_in(read_summary(folder))])

    def _warn_once(self, warnings: Sequence[str]) -> None:
        new = [warning for warning in dict.fromkeys(warnings) if warning not in self._warnings]
        self._warnings.update(new)
        self._warn(new)

    def _run_folder(self, plan: Plan) -> Path:
        """Return the folder for this plan's run. If it does not exist, create it with the experiment and its inputs.

        Its name is a hash of those files, so a finished run is not repeated. The modules that a plugin imports are not
        in the hash.
        """
        parent = self.out / RUNS_FOLDER
        staging = parent / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        files.write_experiment(staging, plan)
        trial = Trial.from_folder(staging)
        # The import path is left out of the hash, so that a study can resume after its folder was moved.
        inputs = {name: data for name, data in trial.inputs.items() if Path(name).name != IMPORT_PATH_FILE}
        folder = parent / hashlib.sha256(repr(trial._replace(inputs=inputs)).encode()).hexdigest()[:12]
        if folder.exists():
            shutil.copytree(staging, folder, dirs_exist_ok=True)  # Only the import path can differ.
            shutil.rmtree(staging)
            return folder
        return staging.rename(folder)


def is_finished(folder: Path) -> bool:
    return (folder / files.SUMMARY).exists()


def read_summary(folder: Path) -> Obj:
    path = folder / files.SUMMARY
    try:
        summary: Obj = json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged. Delete it, and give the command again to repeat that run.") from None
    return summary


def has_passed(summary: Obj) -> bool:
    gates_held = all(result["held"] for result in summary["expectations"])
    return gates_held and not summary["violations"] and "error" not in summary


def run_name(folder: Path) -> str:
    """Return the path of a run's folder within the study's folder."""
    return f"{RUNS_FOLDER}/{folder.name}"


def replay_command(folder: Path) -> str:
    return f"schedlab run {shlex.quote(str(folder))}"


def _naming_vary(message: str, cell: Cell) -> str:
    """Correct a message of the loader, which calls every setting --set. The user gave these keys with --vary."""
    for key in cell:
        message = message.replace(f"--set {key}=", f"--vary {key}=")
    return message
