"""Implements `schedlab verify`: prepares the folder, runs the comparisons, and writes verify.json."""

import contextlib
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from kube_model.objects import Obj
from schedlab.inputs.errors import InputError
from schedlab.real.binaries import CONTROLLER_MANAGER, SCHEDULER, find_binary
from schedlab.running import folder as files
from schedlab.studies.trials import map_in_workers
from schedlab.timeline.plan import Plan
from schedlab.verifying.comparison import TOLERANCE_S, TOLERANCE_SHARE, Difference
from schedlab.verifying.playing import duration_to_compare, load_for_model, plan_for_real
from schedlab.verifying.scenarios import random_scenario
from schedlab.verifying.shrinking import shrink
from schedlab.verifying.verdict import Verdict, verify_experiment

REPORT_FILE = "verify.json"
FAILURE_FILE = "failure.yaml"


def verify_file(plan: Plan, out: Path | None, on_start: Callable[[float], None]) -> Obj:
    """Verify one experiment, and return the report. `on_start` gets the time that one real run will take."""
    report = _new_report()
    with tempfile.TemporaryDirectory(prefix="schedlab-") as scratch:
        files.write_experiment(Path(scratch), plan)
        duration_s = duration_to_compare(load_for_model(Path(scratch)))
    folder = files.claim_folder(out)
    files.write_experiment(folder, plan)
    plan_for_real(folder, duration_s)
    on_start(duration_s)
    return _write(folder, report | _as_json(verify_experiment(folder)))


def verify_random(
    count: int, seed: int, *, out: Path | None, jobs: int, shrinks: bool, on_progress: Callable[[int], None]
) -> Obj:
    """Verify `count` generated scenarios, shrink the first that differs, and return the report.

    `on_progress` gets the number of scenarios that are done.
    """
    report: Obj = _new_report() | {"seed": seed, "scenarios": [], "failure": None}
    folder = files.claim_folder(out, holds_runs=True)
    scenarios = [random_scenario(seed, index) for index in range(count)]
    folders = [_with_scenario(folder / f"scenario-{index}", scenario) for index, scenario in enumerate(scenarios)]
    first_failure = None
    try:
        with contextlib.closing(map_in_workers(verify_experiment, folders, jobs)) as verdicts:
            for scenario, its_folder, verdict in zip(scenarios, folders, verdicts, strict=True):
                report["scenarios"].append({"folder": str(its_folder), **_as_json(verdict)})
                on_progress(len(report["scenarios"]))
                if verdict.differences and not first_failure:
                    first_failure = scenario, verdict.differences[0]
        if first_failure:
            scenario, difference = first_failure
            if shrinks:
                print("A scenario differs. Making it smaller takes some minutes.", file=sys.stderr)
                scenario, difference = shrink(scenario, difference, partial(_check, folder, jobs, difference.key))
            (folder / FAILURE_FILE).write_text(files.as_yaml(scenario), encoding="utf-8")
            report["failure"] = {
                "file": str(folder / FAILURE_FILE),
                "steps": len(scenario["timeline"]),
                "stepsAtFirst": len(first_failure[0]["timeline"]),
                "difference": difference._asdict(),
            }
    finally:
        report = _write(folder, report | {"agree": first_failure is None and len(report["scenarios"]) == count})
    return report


def _new_report() -> Obj:
    """Begin a report. This raises InputError if a binary is missing, before anything is written."""
    return {
        "real": {name: find_binary(name).version for name in (SCHEDULER, CONTROLLER_MANAGER)},
        "tolerance": {"seconds": TOLERANCE_S, "share": TOLERANCE_SHARE},
    }


def _check(folder: Path, jobs: int, key: tuple[str, str], scenarios: Sequence[Obj]) -> list[Difference | None]:
    scratch = folder / "shrinking"
    folders = [_with_scenario(scratch / str(index), scenario) for index, scenario in enumerate(scenarios)]
    try:
        results = list(map_in_workers(_differences_if_valid, folders, jobs))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return [next((difference for difference in found if difference.key == key), None) for found in results]


def _differences_if_valid(folder: Path) -> list[Difference]:
    """Return a scenario's differences. One that has lost a step on which another depends is invalid, and has none."""
    try:
        return verify_experiment(folder).differences
    except InputError:
        return []


def _with_scenario(folder: Path, scenario: Obj) -> Path:
    folder.mkdir(parents=True)
    (folder / files.EXPERIMENT).write_text(files.as_yaml(scenario), encoding="utf-8")
    return folder


def _as_json(verdict: Verdict) -> Obj:
    return {
        "agree": not verdict.differences,
        "seconds": verdict.duration_s,
        "tries": verdict.tries,
        "modelRuns": verdict.model_runs,
        "differences": [difference._asdict() for difference in verdict.differences],
        "undecided": [difference._asdict() for difference in verdict.undecided],
        "unconfirmed": [difference._asdict() for difference in verdict.unconfirmed],
    }


def _write(folder: Path, report: Obj) -> Obj:
    report = {"folder": str(folder), **report}
    (folder / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return report
