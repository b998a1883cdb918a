"""Checks that the parts of a lesson agree with each other. Nothing runs, and none of the teacher's code is loaded."""

import math
import re
from collections.abc import Iterator

from kube_model.shapes import Path, Problem, nearest, suggest
from schedlab.inputs.errors import InputError
from schedlab.learning.claims import Figure
from schedlab.learning.lesson import Lesson
from schedlab.learning.outline import Outline
from schedlab.learning.placeholders import broken_placeholders, placeholders
from schedlab.learning.quiz import LETTERS
from schedlab.running.folder import EXPERIMENT
from schedlab.summary.paths import check_path
from schedlab.summary.summary import blank_summary

#: The run of the lesson's exercise goes into a folder with this name, beside the other runs.
EXERCISE_FOLDER = "try"
PORT = "{port}"
MAX_COMBINATIONS = 100


def validate(lesson: Lesson) -> None:
    """Raise an InputError that lists the lesson's problems, if it has any."""
    outline = lesson.outline
    _raise_for(lesson, [*_run_problems(outline), *_measure_problems(outline)], [])
    problems = [
        *_file_problems(lesson),
        *_reference_problems(outline),
        *_answer_problems(outline),
        *_claim_problems(lesson),
        *_setting_problems(outline),
        *_misplaced_placeholders(outline),
    ]
    _raise_for(lesson, problems, list(_placeholder_errors(lesson)))


def _raise_for(lesson: Lesson, problems: list[Problem], other_errors: list[str]) -> None:
    if errors := [*(f"{lesson.locate(problem.path)}: {problem}" for problem in problems), *other_errors]:
        raise InputError(*errors)


def _file_problems(lesson: Lesson) -> Iterator[Problem]:
    if not (lesson.folder / EXPERIMENT).is_file():
        advice = "Write the lesson's experiment there. `schedlab init` gives an example."
        yield Problem(("runs",), f"the runs need {lesson.folder / EXPERIMENT}, which does not exist. {advice}")


def _run_problems(outline: Outline) -> Iterator[Problem]:
    if len(outline.runs) < 2:
        yield Problem(("runs",), "a lesson needs a run that shows the effect, and a control run. Add a run.")
    first_with_settings: dict[tuple[str, ...], str] = {}
    for name, run in outline.runs.items():
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
            advice = "Use up to 40 lower-case letters, digits, - and _, and begin with a letter."
            yield Problem(("runs", name), f"a run's name is also the name of its folder. {advice}")
        elif name == EXERCISE_FOLDER:
            yield Problem(("runs", name), "the exercise uses the folder with this name. Choose another name.")
        if (other := first_with_settings.setdefault(tuple(run.set), name)) != name:
            yield Problem(("runs", name), f'this run is the same as "{other}". Give it other settings under "set".')


def _measure_problems(outline: Outline) -> Iterator[Problem]:
    earlier_times: list[str] = []
    for name, measure in outline.measures.items():
        path = ("measures", name)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
            yield Problem(path, "use only letters and digits in the name of a measure.")
        elif name in blank_summary():
            yield Problem(path, "the summary already has this name. Choose another one.")
        elif measure.is_time != name.endswith("Seconds"):
            yield Problem(path, 'the name of a time must end in "Seconds", and no other name may. Rename it.')
        if measure.since and measure.since not in earlier_times:
            advice = suggest(measure.since, earlier_times)
            yield Problem((*path, "since"), f'no time above this one is called "{measure.since}". {advice}')
        if measure.is_time:
            earlier_times.append(name)


def _reference_problems(outline: Outline) -> Iterator[Problem]:
    references = {"control": outline.control.run, "try": outline.exercise.run}
    if outline.moment:
        references["moment"] = outline.moment.run
    for key, name in references.items():
        if name not in outline.runs:
            yield Problem((key, "run"), _unknown_run(outline, name))
    if not outline.figures:
        yield Problem(("figures",), "the table has no columns. Add one, as in {Pending: pods.pending}.")
    for heading, path in outline.figures.items():
        if message := _path_error(outline, path, allows_wildcard=False):
            yield Problem(("figures", heading), message)


def _answer_problems(outline: Outline) -> Iterator[Problem]:
    answers = outline.answers
    if len(answers) < 2:
        yield Problem(("answers",), "a question needs at least 2 answers. Add one.")
    if len(answers) > len(LETTERS):
        yield Problem(("answers", len(LETTERS)), f"a question can have at most {len(LETTERS)} answers. Remove some.")
    right = [index for index, answer in enumerate(answers) if answer.right]
    if not right:
        yield Problem(("answers",), 'no answer is right. Give one of them "right: true" in place of "wrong".')
    for index in right[1:]:
        yield Problem(("answers", index, "right"), 'only one answer can be right. Give the others "wrong".')


def _claim_problems(lesson: Lesson) -> Iterator[Problem]:
    outline = lesson.outline
    for path, claim in lesson.claims():
        for figure in claim.figures():
            if message := _figure_error(outline, figure, allows_wildcard=True):
                yield Problem(path, message)
    effect = outline.control.effect
    if effect.right or effect.left.run == outline.control.run:
        yield Problem(("control", "effect"), "compare a figure of a run that has the cause with a number.")
    claimed = {figure.run for _, claim in lesson.claims() for figure in claim.figures()}
    for name in outline.runs:
        if name not in claimed and name != outline.control.run:
            yield Problem(("runs", name), 'no claim is about this run. Add one under "claims".')


def _setting_problems(outline: Outline) -> Iterator[Problem]:
    lists: dict[Path, list[str]] = {("runs", name, "set"): run.set for name, run in outline.runs.items()}
    for index, check in enumerate(outline.checks):
        lists["checks", index, "set"] = check.set
        if math.prod(map(len, check.vary.values())) > MAX_COMBINATIONS:
            advice = "Use fewer values, or `schedlab sweep`."
            yield Problem(("checks", index, "vary"), f"this has more than {MAX_COMBINATIONS} combinations. {advice}")
    for path, settings in lists.items():
        for index, setting in enumerate(settings):
            if PORT in setting and not outline.serve:
                yield Problem((*path, index), f'{PORT} is the port of the lesson\'s server. Add "serve".')

    exercise = outline.exercise
    if not exercise.set:
        yield Problem(("try", "set"), "this is empty. Add the setting that the student will try.")
    base = outline.runs[exercise.run].set if exercise.run in outline.runs else []
    if any(PORT in setting for setting in [*base, *exercise.set]):
        yield Problem(("try",), f"the lesson's server has stopped when the student tries this. Do not use {PORT}.")


def _misplaced_placeholders(outline: Outline) -> Iterator[Problem]:
    texts: dict[Path, str] = {("title",): outline.title, ("control", "removes"): outline.control.removes}
    texts |= {("runs", name, "title"): run.title for name, run in outline.runs.items()}
    if outline.moment:
        texts["moment", "text"] = outline.moment.text
    for path, text in texts.items():
        for _, figure in placeholders(text):
            yield Problem(path, f"this text cannot have a placeholder. Remove {{{figure}}}.")


def _placeholder_errors(lesson: Lesson) -> Iterator[str]:
    for place, figure in lesson.placeholders():
        if message := _figure_error(lesson.outline, figure, allows_wildcard=False):
            literal = "" if figure.run in lesson.outline.runs else f" For plain braces, write {{{{{figure}}}}}."
            yield f"{place}: {{{figure}}}: {message}{literal}"
    for passage in lesson.passages():
        for offset, text in broken_placeholders(passage.text, lesson.outline.runs):
            yield f'{passage.place(offset)}: "{text}" is not a placeholder. Write {{RUN.FIGURE}}, with both braces.'


def _figure_error(outline: Outline, figure: Figure, *, allows_wildcard: bool) -> str:
    if figure.run in outline.runs:
        return _path_error(outline, figure.path, allows_wildcard=allows_wildcard)
    if figure.run in blank_summary() and outline.runs:
        return f'"{figure}" names no run. Put one before it, as in {next(iter(outline.runs))}.{figure}.'
    return _unknown_run(outline, figure.run)


def _path_error(outline: Outline, path: str, *, allows_wildcard: bool) -> str:
    if path in outline.measures:
        return ""
    if "*" in path and not allows_wildcard:
        return f'"{path}" can match several numbers. Write a name in place of the *.'
    try:
        check_path(path)
    except ValueError as error:
        measure = nearest(path, outline.measures)
        return f'there is no figure "{path}". Did you mean "{measure}"?' if measure else str(error)
    return ""


def _unknown_run(outline: Outline, name: str) -> str:
    return f'there is no run "{name}". {suggest(name, outline.runs)}'
