"""`schedlab find` searches a range of one setting for where the gates start or stop holding."""

import json
from collections.abc import Callable
from pathlib import Path

from kube_model.objects import Obj
from schedlab.inputs.errors import InputError
from schedlab.running.folder import SUMMARY
from schedlab.studies.ranges import Range
from schedlab.studies.search import Search
from schedlab.studies.study import Cell, Study, has_passed, read_summary, replay_command, run_name
from schedlab.timeline.plan import Plan
from schedlab_actors.runtime import RuntimeFailed

#: A folder that has this file can be used again, to resume the search.
REPORT_FILE = "find.json"
MAX_SEEDS = 1000


class Finder:
    """Runs the values that a Search asks for, and keeps find.json current."""

    def __init__(
        self, study: Study, values: Range, on_progress: Callable[[int, int], None], on_result: Callable[[str], None]
    ) -> None:
        """`on_progress` counts the runs of each round, and `on_result` then gets a line about each of its values."""
        self.study = study
        self.search = Search(values)
        #: Maps each value to its entry under `tried` in find.json.
        self.tried: dict[float, Obj] = {}
        self._range = values
        self._on_progress = on_progress
        self._on_result = on_result

    def run(self) -> None:
        """Search to the end.

        An invalid value, or a run that ends in an error, says nothing about the gates. So it raises an error.
        """
        if self.study.seeds > MAX_SEEDS:
            raise InputError(f"--seeds {self.study.seeds}: find takes at most {MAX_SEEDS:,} seeds. Use fewer.")
        values = self.search.next_values()
        for value in values:
            _require_gates(self._plan(value))
        self.study.claim_folder(REPORT_FILE)
        self._write_report(complete=False)
        try:
            while values:
                self._try(values)
                values = self.search.next_values()
        finally:
            self._write_report(complete=not values)

    def _try(self, values: list[float]) -> None:
        for value in values:
            self._plan(value)
        folders = self.study.prepare([self._cell(value) for value in values])
        self.study.run([folder for seeds in folders for folder in seeds], self._on_progress)
        errors = []
        for value, seed_folders in zip(values, folders, strict=True):
            summaries = {folder: read_summary(folder) for folder in seed_folders}
            runs = [_run_entry(folder, summary) for folder, summary in summaries.items()]
            if broken := [folder for folder, summary in summaries.items() if "error" in summary]:
                result = "error"
                errors.append(self._run_error(value, broken[0], summaries[broken[0]]))
                for folder in broken:
                    (folder / SUMMARY).unlink()  # The cause may go away, so a resumed search repeats this run.
            else:
                self.search.results[value] = all(run["passed"] for run in runs)
                result = "passes" if self.search.results[value] else "fails"
            example = next((run for run in runs if not run["passed"]), runs[0])
            self.tried[value] = {"value": value, "result": result, "run": example["run"], "runs": runs}
            self._on_result(f"{self._range.setting(value)}: {result}")
        if errors:
            raise errors[0]

    def _cell(self, value: float) -> Cell:
        return {self._range.key: self._range.kind.write(value)}

    def _plan(self, value: float) -> Plan:
        try:
            return self.study.plan(self._cell(value))
        except InputError as error:
            self.tried[value] = {"value": value, "result": "invalid", "run": None, "runs": [], "error": str(error)}
            if not self._has_valid_end():
                raise
            raise InputError(
                f"{error}\nThe experiment is invalid with {self._range.setting(value)}, so its gates cannot be judged. "
                "Give --vary a range without that value."
            ) from None

    def _has_valid_end(self) -> bool:
        """Return whether the experiment is valid at an end of the range. If not, the range is hardly the cause."""
        for value in (self._range.low, self._range.high):
            try:
                self.study.plan(self._cell(value))
            except InputError:
                continue
            return True
        return False

    def _run_error(self, value: float, folder: Path, summary: Obj) -> Exception:
        error_type = InputError if summary["errorIsBadInput"] else RuntimeFailed
        return error_type(
            f"{summary['error']}\nThe run with {self._range.setting(value)} ended in this error, so its gates cannot "
            f"be judged, and the search stopped. To see it: {replay_command(folder)}"
        )

    def _write_report(self, complete: bool) -> None:
        answer = self._answer() if complete else {"passes": None, "fails": None, "monotonic": None, "boundaries": []}
        report = {
            "key": self._range.key,
            "kind": self._range.kind.name,
            "low": self._range.low,
            "high": self._range.high,
            "set": self.study.settings,
            "seeds": self.study.seeds,
            "complete": complete,
            **answer,
            "tried": [self.tried[value] for value in sorted(self.tried)],
        }
        (self.study.out / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")

    def _answer(self) -> Obj:
        if main := self.search.main_boundary():
            sides: Obj = main._asdict()
        elif self.search.results[self._range.low]:
            sides = {"passes": self._range.low, "fails": None}
        else:
            sides = {"passes": None, "fails": self._range.high}
        boundaries = [boundary._asdict() for boundary in self.search.boundaries()]
        return sides | {"monotonic": len(boundaries) <= 1, "boundaries": boundaries}


def _require_gates(plan: Plan) -> None:
    experiment = plan.source.experiment
    if not experiment.expect and not any(step.action == "expect" for step in experiment.timeline):
        raise InputError(
            f"{plan.source.name} has no gates, so every value would pass. "
            'Add a line under `expect`, such as "pods.unscheduled == 0".'
        )


def _run_entry(folder: Path, summary: Obj) -> Obj:
    entry = {
        "seed": summary["seed"],
        "run": run_name(folder),
        "passed": has_passed(summary),
        "failedGates": [result for result in summary["expectations"] if not result["held"]],
        "violations": list(dict.fromkeys(finding["rule"] for finding in summary["violations"])),
    }
    if "error" in summary:
        return entry | {"failedGates": [], "error": summary["error"]}
    return entry
