"""Reading a lesson.

`lesson.md` has three parts, between lines of `---`: the runs and the question as YAML, the text before the question,
and the explanation. In the explanation, `{RUN.summary.path}` stands for a figure of that run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from kube_model.shapes import nearest
from schedlab.inputs.errors import InputError
from schedlab.terminal import Styled, table

LESSONS = Path(__file__).with_name("lessons")


class Variant(Struct, forbid_unknown_fields=True):
    """One run of the lesson's experiment."""

    title: str
    #: As for `--set`.
    set: list[str] = []
    #: The claims about this run. The first run's are the experiment's own.
    expect: list[str] = []
    #: A pod whose story is shown.
    story: str = ""


class Outline(Struct, forbid_unknown_fields=True):
    title: str
    runs: dict[str, Variant]
    question: str
    #: The run that settles it.
    about: str
    #: Each answer, with the expectation that would make it the right one.
    answers: dict[str, str]
    #: The summary paths to compare, by their labels.
    figures: dict[str, str]
    #: A file of the lesson with an HTTP `Handler`. It is served while the runs go, at `{port}`.
    serve: str = ""


@dataclass(frozen=True)
class Lesson:
    number: int
    name: str
    folder: Path
    outline: Outline
    introduction: str
    explanation: str


def lessons() -> Iterator[Lesson]:
    for file in sorted(LESSONS.glob("*/lesson.md")):
        number, _, name = file.parent.name.partition("-")
        outline, introduction, explanation = file.read_text(encoding="utf-8").removeprefix("---\n").split("\n---\n")
        yield Lesson(
            int(number), name, file.parent, msgspec.yaml.decode(outline, type=Outline), introduction, explanation
        )


def lesson_named(name: str) -> Lesson:
    known = list(lessons())
    for lesson in known:
        if name.lower() in (lesson.name, str(lesson.number), f"{lesson.number:02}", lesson.folder.name):
            return lesson
    meant = nearest(name, [lesson.name for lesson in known])
    raise InputError(
        f'there is no lesson "{name}". ' + (f'Did you mean "{meant}"?' if meant else "`schedlab learn` lists them.")
    )


def contents() -> Iterator[Styled]:
    rows = [[str(lesson.number), lesson.name, lesson.outline.title] for lesson in lessons()]
    yield from ((line, "") for line in table([["", "", ""], *rows])[1:])
    yield "\nEach asks for a prediction, and then runs for a few seconds. Begin with: schedlab learn 1", ""
