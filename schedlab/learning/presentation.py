"""Lays out the parts of a lesson as lines for the terminal."""

import re
import shlex
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path

from schedlab.learning.catalog import built_in_names
from schedlab.learning.lesson import Lesson
from schedlab.learning.placeholders import filled
from schedlab.learning.quiz import LETTERS
from schedlab.learning.validation import EXERCISE_FOLDER
from schedlab.learning.verdicts import Runs
from schedlab.sentences import format_figure
from schedlab.terminal import Styled, styled_table

MAX_WIDTH = 100
_NO_BREAK = "\N{NO-BREAK SPACE}"


def paragraphs(text: str, style: str = "") -> Iterator[Styled]:
    """Yield the paragraphs of `text`, wrapped to the terminal's width. An indented paragraph is not wrapped."""
    for paragraph in re.split(r"\n(?:[ \t]*\n)+", text.rstrip().lstrip("\n")):
        if paragraph.startswith(("    ", "\t")):
            yield f"\n{paragraph}", style
        elif paragraph.startswith("- "):
            items = paragraph.removeprefix("- ").split("\n- ")
            yield "\n" + "\n".join(_wrapped(item, "- ") for item in items), style
        else:
            yield f"\n{_wrapped(paragraph)}", style


def question(lesson: Lesson, runs: Runs) -> Iterator[Styled]:
    """Yield all that comes before the prediction."""
    yield lesson.heading, "bold"
    yield from paragraphs(filled(lesson.introduction.text, runs))
    yield from paragraphs(filled(lesson.outline.question, runs), "bold")
    for letter, answer in zip(LETTERS, lesson.outline.answers, strict=False):
        yield _wrapped(filled(answer.text, runs), f"  {letter}) "), ""


def verdict(lesson: Lesson, runs: Runs, prediction: int | None) -> Iterator[Styled]:
    """Yield the right answer. After a wrong prediction, first say why that answer is wrong."""
    answers = lesson.outline.answers
    right = next(index for index, answer in enumerate(answers) if answer.right)
    result = f"The result: {LETTERS[right]}) {filled(answers[right].text, runs)}"
    if prediction == right:
        result = f"Right. {result}"
    elif prediction is not None:
        yield from paragraphs(f"Wrong. {filled(answers[prediction].wrong, runs)}", "bold yellow")
    yield from paragraphs(result, "bold green")


def comparison(lesson: Lesson, runs: Runs) -> Iterator[Styled]:
    """Yield the table of the runs, and say which of them is the control."""
    outline = lesson.outline
    control = outline.control
    rows = [["Run", "What is different", *outline.figures]]
    for name, run in outline.runs.items():
        figures = [format_figure(path, runs[name].value(path)) for path in outline.figures.values()]
        rows.append([f"{name} (control)" if name == control.run else name, run.title, *figures])
    yield "", ""
    yield from styled_table(rows)
    yield from paragraphs(f'For comparison, the control run "{control.run}" removes {control.removes.rstrip(".")}.')


def claim_results(failures: list[str]) -> Iterator[Styled]:
    yield "", ""
    for failure in failures:
        yield f"✗ {failure}", "red"
    if not failures:
        yield "✓ The lab has checked this lesson's claims against these runs.", "green"


def closing(lesson: Lesson, runs: Runs, folder: Path) -> Iterator[Styled]:
    """Yield the exercise, and the commands with which to go on."""
    exercise = lesson.outline.exercise
    yield from paragraphs(f"Try this: {filled(exercise.text, runs)}", "bold")
    command = ["schedlab", "run", str(folder / exercise.run)]
    for setting in exercise.set:
        command += ["--set", setting]
    yield "", ""
    if exercise.story:
        out = str(folder / EXERCISE_FOLDER)
        yield f"    {shlex.join([*command, '--out', out])}", ""
        yield f"    {shlex.join(['schedlab', 'story', out, exercise.story])}", ""
    else:
        yield f"    {shlex.join(command)}", ""

    yield "", ""
    if lesson.outline.moment:
        yield f"Step through it:   {shlex.join(['schedlab', 'learn', lesson.name, '--live'])}", ""
    yield f"Compare the runs:  {shlex.join(['schedlab', 'report', *(str(run.folder) for run in runs.values())])}", ""
    if lesson.number and (next_name := built_in_names().get(lesson.number + 1)):
        yield f"Next lesson:       schedlab learn {next_name}", ""


def _wrapped(text: str, prefix: str = "") -> str:
    """Wrap `text`, but never between a number and its unit."""
    wrapped = textwrap.fill(
        re.sub(r"(?<=\d) (?=(?:ms|s|CPU)\b)", _NO_BREAK, " ".join(text.split())),
        min(MAX_WIDTH, shutil.get_terminal_size((MAX_WIDTH, 0)).columns),
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
        break_long_words=False,
    )
    return wrapped.replace(_NO_BREAK, " ")
