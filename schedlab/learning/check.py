"""Implements `schedlab learn --check`: tests everything that a lesson says, on several seeds and in all its checks."""

import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from schedlab.learning import verdicts
from schedlab.learning.lesson import Lesson
from schedlab.learning.measures import RunFigures
from schedlab.learning.runs import Case, Runner, Setting, check_cases, claims_at, prepared, settings_at
from schedlab.sentences import counted
from schedlab.terminal import Styled

DEFAULT_SEEDS = 5


@dataclass
class CheckReport:
    seeds: int
    runs: int = 0
    #: A claim counts once for each seed and each combination of settings.
    claims: int = 0
    #: Maps each failure to the commands that repeat its runs.
    failures: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[Styled]:
        for failure, commands in self.failures.items():
            yield f"✗ {failure}", "red"
            yield from ((f"    {command}", "dim") for command in commands)
        scope = f"{counted(self.claims, 'claim')} in {counted(self.runs, 'run')}, on {counted(self.seeds, 'seed')}"
        if self.failures:
            yield f"\nChecked {scope}: {counted(len(self.failures), 'failure')}.", "bold red"
        else:
            yield f"✓ Checked {scope}. All of them held.", "green"


def check_lesson(
    lesson: Lesson, seeds: int = DEFAULT_SEEDS, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> CheckReport:
    """Check the lesson. `on_progress` gets the number of seeds that are done, and the number of all."""
    report = CheckReport(seeds)
    with prepared(lesson) as runner:
        for offset in range(seeds):
            on_progress(offset, seeds)
            with tempfile.TemporaryDirectory(prefix="schedlab-") as scratch:
                checker = _SeedChecker(runner, offset, Path(scratch), report)
                checker.check_claims()
                if offset == 0:  # A student gets only this seed.
                    checker.check_stories()
                    checker.check_counts()
                    checker.check_moment()
        on_progress(seeds, seeds)
        report.warnings = runner.warnings
    return report


class _SeedChecker:
    """Checks a lesson on one seed. Runs with equal settings are played only once."""

    def __init__(self, runner: Runner, seed_offset: int, scratch: Path, report: CheckReport) -> None:
        self._runner = runner
        self._lesson = runner.lesson
        self._seed_offset = seed_offset
        self._scratch = scratch
        self._report = report
        self._played: dict[tuple[str, ...], RunFigures] = {}
        self._runs = {name: self._play(name, ()) for name in self._lesson.outline.runs}
        self._exercise = self._play_exercise()

    def check_claims(self) -> None:
        lesson, runs = self._lesson, self._runs
        outline = lesson.outline
        self._add(verdicts.failed_runs(runs), runs, ())
        self._add(verdicts.empty_figures(lesson, runs), runs, ())
        self._add(verdicts.misjudged_answers(lesson, runs), runs, ())
        self._add(verdicts.control_failures(lesson, runs), runs, ())
        self._report.claims += len(outline.answers) + 1
        self._judge(Case((), claims_at(lesson, ("claims",), outline.claims)), runs)

        for case in check_cases(lesson):
            changed_runs = {name: self._play(name, case.settings) for name in case.runs}
            self._add(verdicts.failed_runs(changed_runs), changed_runs, case.settings)
            self._judge(case, changed_runs)

        exercise = outline.exercise
        tried = {exercise.run: self._exercise}
        self._add(verdicts.failed_runs(tried), tried, self._exercise_settings())
        for place, claim in claims_at(lesson, ("try", "claims"), exercise.claims):
            self._report.claims += 1
            self._add(verdicts.false_claims([(place, claim)], runs | tried), tried, self._exercise_settings())

    def check_stories(self) -> None:
        """Raise an InputError if a story is about something that its run does not have."""
        lesson = self._lesson
        for name, run in lesson.outline.runs.items():
            if run.story:
                verdicts.story_of(self._runs[name], run.story, lesson.locate(("runs", name, "story")))
        if story := lesson.outline.exercise.story:
            verdicts.story_of(self._exercise, story, lesson.locate(("try", "story")))

    def check_counts(self) -> None:
        """Report each count that is 0 in every run. A claim that it is 0 would hold even with a misspelt `where`."""
        runs = [*self._played.values(), self._exercise]
        for name, measure in self._lesson.outline.measures.items():
            if measure.count and not any(run.value(name) for run in runs):
                place = self._lesson.locate(("measures", name))
                self._add([f"{place}: {name} is 0 in every run. Add a run or a check in which it is not"], {}, ())

    def check_moment(self) -> None:
        if not (moment := self._lesson.outline.moment):
            return
        run = self._runner.play(self._runner.plan(moment.run, live=True), self._next_folder(), keep_objects=False)
        place = self._lesson.locate(("moment",))
        end = run.summary["clockSeconds"]
        if moment.at > end:
            self._add([f"{place}: the run ends at {end:g}s, before this moment. Use an earlier time."], {}, ())
        elif moment.event and not any(at > moment.at for at in run.times(moment.event, moment.pod)):
            about = f' about a pod or workload "{moment.pod}"' if moment.pod else ""
            missing = f"from {moment.at:g}s on, the run has no event {moment.event}{about}"
            self._add([f"{place}: {missing}. `schedlab story` shows the events of a pod."], {}, ())

    def _judge(self, case: Case, runs: verdicts.Runs) -> None:
        for place, claim in case.claims:
            self._report.claims += 1
            named = {figure.run: runs[figure.run] for figure in claim.figures()}
            self._add(verdicts.false_claims([(place, claim)], named), named, case.settings)

    def _add(self, failures: Iterable[str], runs: verdicts.Runs, extra: tuple[Setting, ...]) -> None:
        """Report each of `failures`, with its seed and settings, and the commands that repeat `runs`."""
        seed = next(iter((runs or self._runs).values())).summary["seed"]
        context = ", ".join([f"seed {seed}", *(setting.text for setting in extra)])
        for failure in failures:
            commands = [self._command(name, extra, run.summary["seed"]) for name, run in runs.items()]
            self._report.failures[f"{failure} ({context})"] = commands

    def _command(self, run: str, extra: tuple[Setting, ...], seed: int) -> str:
        flags = [word for setting in self._runner.settings(run, extra) for word in ("--set", setting.text)]
        return shlex.join(["schedlab", "run", str(self._lesson.folder), "--seed", str(seed), *flags])

    def _play(self, run: str, extra: tuple[Setting, ...]) -> RunFigures:
        key = tuple(setting.text for setting in self._runner.settings(run, extra))
        if key not in self._played:
            plan = self._runner.plan(run, extra, seed_offset=self._seed_offset)
            self._played[key] = self._runner.play(plan, self._next_folder(), keep_objects=False)
        return self._played[key]

    def _play_exercise(self) -> RunFigures:
        """Play the exercise from the folder of its run, as the command that the student gets does."""
        folder = self._runs[self._lesson.outline.exercise.run].folder
        plan = self._runner.plan_from(folder, list(self._exercise_settings()))
        return self._runner.play(plan, self._next_folder(), keep_objects=False)

    def _exercise_settings(self) -> tuple[Setting, ...]:
        return settings_at(self._lesson, ("try", "set"), self._lesson.outline.exercise.set)

    def _next_folder(self) -> Path:
        self._report.runs += 1
        return self._scratch / str(self._report.runs)
