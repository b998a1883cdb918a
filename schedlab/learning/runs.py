"""Plans and plays a lesson's runs. An error in a setting names the line of lesson.md that has the setting."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path as FilePath

from kube_model.shapes import Path
from schedlab.experiment.expectations import Expectation
from schedlab.experiment.load import load_experiment
from schedlab.inputs.errors import InputError
from schedlab.learning.claims import Claim
from schedlab.learning.lesson import Lesson
from schedlab.learning.measures import RunFigures
from schedlab.learning.server import lesson_server
from schedlab.learning.validation import PORT
from schedlab.live.opening import Opening
from schedlab.running.folder import EXPERIMENT
from schedlab.session import Session
from schedlab.timeline.plan import Plan, make_plan

_FIGURE_PLACE = "figure"


@dataclass(frozen=True)
class Setting:
    #: This is written as for `--set`.
    text: str
    #: This is the `file:line` of the setting in lesson.md.
    place: str


@dataclass(frozen=True)
class Case:
    """A case has claims, and the settings to add to each run that they name. A check has one for each combination."""

    settings: tuple[Setting, ...]
    #: Each claim comes with its `file:line`.
    claims: list[tuple[str, Claim]]

    @property
    def runs(self) -> list[str]:
        return list(dict.fromkeys(figure.run for _, claim in self.claims for figure in claim.figures()))


def settings_at(lesson: Lesson, path: Path, texts: Iterable[str]) -> tuple[Setting, ...]:
    return tuple(Setting(text, lesson.locate((*path, index))) for index, text in enumerate(texts))


def claims_at(lesson: Lesson, path: Path, claims: Iterable[Claim]) -> list[tuple[str, Claim]]:
    return [(lesson.locate((*path, index)), claim) for index, claim in enumerate(claims)]


def check_cases(lesson: Lesson) -> Iterator[Case]:
    """Yield a case for each combination of values in each of the lesson's checks."""
    for index, check in enumerate(lesson.outline.checks):
        path = ("checks", index)
        fixed = settings_at(lesson, (*path, "set"), check.set)
        for combination in check.grid():
            varied = [Setting(text, lesson.locate((*path, "vary", key))) for key, text in combination.items()]
            yield Case((*fixed, *varied), claims_at(lesson, (*path, "claims"), check.claims))


class Runner:
    """Plans and plays the runs of one lesson, while the lesson's server is up."""

    def __init__(self, lesson: Lesson, port: int) -> None:
        self.lesson = lesson
        #: These are the warnings of every plan so far, each once.
        self.warnings: list[str] = []
        self._port = port

    def settings(self, run: str, extra: Iterable[Setting] = ()) -> list[Setting]:
        return [*settings_at(self.lesson, ("runs", run, "set"), self.lesson.outline.runs[run].set), *extra]

    def plan(self, run: str, extra: Iterable[Setting] = (), *, seed_offset: int = 0, live: bool = False) -> Plan:
        """Plan the run with its own settings and then `extra`. `seed_offset` is added to the experiment's seed."""
        return self.plan_from(self.lesson.folder, self.settings(run, extra), seed_offset=seed_offset, live=live)

    def plan_from(self, folder: FilePath, settings: list[Setting], *, seed_offset: int = 0, live: bool = False) -> Plan:
        """Plan the experiment in `folder`, which is the lesson's folder or that of a finished run."""
        with_port = [replace(each, text=each.text.replace(PORT, str(self._port))) for each in settings]
        try:
            source = load_experiment(folder / EXPERIMENT, [setting.text for setting in with_port])
            experiment = source.experiment.model_copy(update={"seed": source.experiment.seed + seed_offset})
            plan = make_plan(replace(source, experiment=experiment), live=live)
        except InputError as error:
            raise InputError(*(_with_places(line, with_port) for line in str(error).split("\n"))) from None
        warnings = [_with_places(warning, with_port) for warning in source.warnings]
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))
        return plan

    def play(self, plan: Plan, folder: FilePath, *, keep_objects: bool = True) -> RunFigures:
        outcome = Session(plan, folder, paced=False, keep_objects=keep_objects).finish()
        if outcome.error:
            raise outcome.error
        return RunFigures(self.lesson, outcome)

    def validate(self) -> None:
        """Plan everything that the lesson can run, so that a bad setting is found before the first run."""
        outline = self.lesson.outline
        plans = {name: self.plan(name) for name in outline.runs}
        all_plans = list(plans.values())
        for case in check_cases(self.lesson):
            all_plans += [self.plan(name, case.settings) for name in case.runs]
        exercise = outline.exercise
        all_plans.append(self.plan(exercise.run, settings_at(self.lesson, ("try", "set"), exercise.set)))
        self._check_names_in_figures(all_plans)

    def _check_names_in_figures(self, plans: list[Plan]) -> None:
        """Refuse a figure about a pool, zone or workload that no run has. Such a figure would silently be 0."""
        lesson = self.lesson
        places = {figure.path: place for place, figure in lesson.placeholders()}
        places |= {figure.path: lesson.locate(path) for path, claim in lesson.claims() for figure in claim.figures()}
        places |= {path: lesson.locate(("figures", heading)) for heading, path in lesson.outline.figures.items()}
        unknown = dict.fromkeys(path for path in places if path not in lesson.outline.measures)
        messages: dict[str, str] = {}
        for plan in plans:
            messages = _unknown_names(plan, list(unknown))
            if not (unknown := dict.fromkeys(messages)):
                return
        raise InputError(*(f"{places[path]}: {path}: {message}" for path, message in messages.items()))


@contextlib.contextmanager
def prepared(lesson: Lesson) -> Iterator[Runner]:
    """Start the lesson's server, check all its settings, and yield its runner."""
    with lesson_server(lesson) as port:
        runner = Runner(lesson, port)
        runner.validate()
        yield runner


def opening_of(lesson: Lesson) -> tuple[str, Opening]:
    """Return the name of the run that `--live` shows, and where the live view opens."""
    if not (moment := lesson.outline.moment):
        raise InputError(f'{lesson.locate(())}: --live needs to know where to pause. Add "moment" to the outline.')
    text = " ".join(moment.text.split())
    return moment.run, Opening(at=moment.at, event=moment.event, pod=moment.pod, title=lesson.heading, text=text)


def _with_places(message: str, settings: list[Setting]) -> str:
    """Replace the `--set` at the start of `message` with the place of that setting in lesson.md."""
    for setting in reversed(settings):
        if message.startswith(prefix := f"--set {setting.text}:"):
            return f"{setting.place}:{message.removeprefix(prefix)}"
    return message


def _unknown_names(plan: Plan, paths: list[str]) -> dict[str, str]:
    """Return the planner's warning for each of `paths` that names something that this plan does not have."""
    source = plan.source
    experiment = source.experiment.model_copy(update={"expect": [Expectation(path, "==", "0") for path in paths]})

    def locate(path: Path) -> str:
        return _FIGURE_PLACE if path[:1] == ("expect",) else source.locate(path)

    warnings = make_plan(replace(source, experiment=experiment, locate=locate, warnings=[])).source.warnings
    matches = (re.fullmatch(rf"{_FIGURE_PLACE}: expect\[(\d+)\]: (.*)", warning) for warning in warnings)
    return {paths[int(match[1])]: match[2] for match in matches if match}
