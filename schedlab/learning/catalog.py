"""Finds a lesson: a built-in one by its name or number, or a teacher's own by its path."""

import os
from collections.abc import Iterator
from pathlib import Path

from kube_model.shapes import nearest
from schedlab.inputs.errors import InputError
from schedlab.learning.lesson import LESSON_FILE, Lesson, read_lesson
from schedlab.learning.validation import validate
from schedlab.terminal import Styled, table

LESSONS = Path(__file__).with_name("lessons")


def built_in_names() -> dict[int, str]:
    """Return the name of each built-in lesson by its number. A lesson's folder is called NUMBER-NAME."""
    folders = sorted(file.parent.name.split("-", 1) for file in LESSONS.glob(f"*/{LESSON_FILE}"))
    return {int(number): name for number, name in folders}


def find_lesson(wanted: str) -> Lesson:
    """Return the validated lesson with this name, number or path. A built-in lesson wins over a path."""
    lesson = _read_named(wanted)
    validate(lesson)
    return lesson


def contents() -> Iterator[Styled]:
    """Yield the lines of the list of lessons."""
    rows = [[str(number), name, _read_named(name).outline.title] for number, name in built_in_names().items()]
    yield from ((line, "") for line in table([["", "", ""], *rows])[1:])
    yield "\nEach lesson asks for a prediction, and then runs for a few seconds. Begin with: schedlab learn 1", ""
    yield "To give a lesson of your own: schedlab learn FOLDER", ""


def _read_named(wanted: str) -> Lesson:
    names = built_in_names()
    for number, name in names.items():
        folder = f"{number:02}-{name}"
        if wanted.lower() in (name, str(number), f"{number:02}", folder):
            return read_lesson(LESSONS / folder / LESSON_FILE, name, number)

    path = Path(wanted)
    if os.path.isdir(wanted):
        return read_lesson(path / LESSON_FILE, wanted)
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"{wanted} is not a lesson. Name the lesson's folder, or its {LESSON_FILE}.")
    if os.path.exists(wanted) or path.suffix or os.sep in wanted:
        return read_lesson(path, wanted)
    suggestion = nearest(wanted, names.values())
    advice = f'Did you mean "{suggestion}"?' if suggestion else "`schedlab learn` lists the lessons."
    raise InputError(f'there is no lesson "{wanted}". {advice}')
