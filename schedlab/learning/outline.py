"""Defines the outline, which is the YAML part of a lesson.md. docs/lessons.md explains each key."""

import itertools
import json
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from kube_model import shapes
from kube_model.shapes import Problem
from schedlab.experiment.fields import AnyMap, Duration, FieldProblems, Flag, Section, Text, checked, choice
from schedlab.learning.claims import Claim
from schedlab.running.trace_file import EVENT_TYPES
from schedlab.stepping.events import SCHEDULING_EVENTS


def _words(value: Any) -> str:
    """Return text that a student will read. A number is text too, since it can be an answer."""
    words = str(value) if type(value) in (int, float) else shapes.text(value)
    if not words.strip():
        raise ValueError("this is empty. Write some text.")
    return words.strip()


def _setting(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError('this is not a setting. Write PATH=VALUE, and put it in quotes if it contains ": " or ",".')
    return value


def _event_name(value: Any) -> str:
    return shapes.one_of(*sorted(map(str, EVENT_TYPES)))(value)


Words = Annotated[str, *checked(_words, {})]
Settings = list[Annotated[str, *checked(_setting, {})]]
ClaimLine = Annotated[Claim, *checked(Claim.parse, {})]
EventName = Annotated[str, *checked(_event_name, {})]
SchedulingEventName = Annotated[str, *choice(*(event.__name__ for event in SCHEDULING_EVENTS))]


class Run(Section):
    """A run is the lesson's experiment with some settings. The student sees its figures."""

    title: Words
    set: Settings = Field(default_factory=list)
    story: Text = ""


class Control(Section):
    """The control is the run without the cause that the lesson names."""

    run: Text
    removes: Words
    #: This claim holds for the run that it names, and is false for the control run.
    effect: ClaimLine


class Answer(Section):
    text: Words
    #: This claim holds if the answer is the right one, and only then.
    claim: ClaimLine
    right: Flag = False
    #: This is the reason why the answer is wrong.
    wrong: Words = ""

    @model_validator(mode="after")
    def _check_verdict(self) -> Self:
        if self.right and self.wrong:
            raise ValueError("an answer cannot be both right and wrong. Remove one of the two keys.")
        if not self.right and not self.wrong:
            raise ValueError('add "right: true", or add "wrong:" with the reason why this answer is wrong.')
        return self


class Measure(Section):
    """A measure is a figure that comes from a run's trace, for what the summary does not have."""

    count: EventName = ""
    first: EventName = ""
    last: EventName = ""
    score: Text = ""
    pod: Text = ""
    node: Text = ""
    where: AnyMap = Field(default_factory=dict)
    since: Text = ""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if sum(map(bool, (self.count, self.first, self.last, self.score))) != 1:
            raise ValueError("a measure needs exactly one of count, first, last and score.")
        if problems := list(self._problems()):
            raise FieldProblems(problems)
        return self

    @property
    def event(self) -> str:
        return self.count or self.first or self.last

    @property
    def is_time(self) -> bool:
        return bool(self.first or self.last)

    def _problems(self) -> Iterator[Problem]:
        if self.since and not self.is_time:
            yield Problem(("since",), "only first and last give a time. Remove it.")
        if self.score:
            if not self.pod or not self.node:
                yield Problem((), "a score is that of one node for one pod. Add pod and node.")
            if self.where:
                yield Problem(("where",), "a score has no fields. Remove it.")
            return
        fields = EVENT_TYPES[self.event].__struct_fields__
        for key, field in (("pod", "uid"), ("node", "node")):
            if getattr(self, key) and field not in fields:
                yield Problem((key,), f"the event {self.event} names no {key}. Remove it.")
        for key, value in self.where.items():
            if key not in fields:
                yield Problem(("where", key), f"{self.event} has no such field. {shapes.suggest(key, fields)}")
            elif not isinstance(value, str | int | float):
                yield Problem(("where", key), "write one text, number, true or false.")


class Check(Section):
    """A check repeats the runs that its claims name, with more settings. The student does not see it."""

    title: Words
    set: Settings = Field(default_factory=list)
    vary: AnyMap = Field(default_factory=dict)
    claims: list[ClaimLine]

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        problems = [
            Problem(("vary", path), "write a list of values, as in [1s, 5s].")
            for path, values in self.vary.items()
            if not isinstance(values, list) or not values
        ]
        if not self.claims:
            problems.append(Problem(("claims",), "this is empty. Add a claim."))
        if problems:
            raise FieldProblems(problems)
        return self

    def grid(self) -> Iterator[dict[str, str]]:
        """Yield each combination of the values in `vary`, as a map from a path to its setting."""
        for values in itertools.product(*self.vary.values()):
            yield {path: f"{path}={_as_yaml(value)}" for path, value in zip(self.vary, values, strict=True)}


def _as_yaml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class Exercise(Section):
    """The exercise ends the lesson. It is one of the runs with more settings, which the student starts."""

    text: Words
    run: Text
    set: Settings
    story: Text = ""
    #: These say what the student will find. In them, the name of the run stands for the changed run.
    claims: list[ClaimLine] = Field(default_factory=list)


class Moment(Section):
    """The moment is where `--live` opens."""

    run: Text
    at: Duration = 0.0
    event: SchedulingEventName = ""
    pod: Text = ""
    text: Words

    @model_validator(mode="after")
    def _check_pod(self) -> Self:
        if self.pod and not self.event:
            raise FieldProblems([Problem(("pod",), "this selects among events. Add an event, or remove the pod.")])
        return self


class Outline(Section):
    title: Words
    serve: Text = ""
    runs: dict[str, Run]
    control: Control
    measures: dict[str, Measure] = Field(default_factory=dict)
    #: Maps each column heading of the comparison table to a summary path or a measure.
    figures: dict[str, Text]
    question: Words
    answers: list[Answer]
    claims: list[ClaimLine]
    checks: list[Check] = Field(default_factory=list)
    exercise: Exercise = Field(alias="try")
    moment: Moment | None = None
