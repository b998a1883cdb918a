"""Gives a lesson: shows its text, asks for a prediction, plays its runs and explains their figures."""

import contextlib
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from schedlab.inputs.errors import InputError
from schedlab.learning import presentation, verdicts
from schedlab.learning.lesson import Lesson
from schedlab.learning.placeholders import filled, placeholders
from schedlab.learning.quiz import Quit, Quiz
from schedlab.learning.runs import Runner, claims_at, prepared
from schedlab.running.folder import claim_folder
from schedlab.terminal import printable, show, warn


def teach(lesson: Lesson, out: Path | None, *, asks: bool) -> bool:
    """Give the lesson, and return False if one of its claims failed. With `asks`, it waits for the student."""
    quiz = Quiz(asks=asks)
    with contextlib.suppress(Quit), prepared(lesson) as runner, _folder_for_runs(out) as folder:
        warn(runner.warnings)
        _show_question(runner)
        prediction = quiz.prediction(len(lesson.outline.answers))
        runs = _play(runner, lesson.outline.runs, folder)
        return _explain(lesson, runs, folder, quiz, prediction)
    return True


def _show_question(runner: Runner) -> None:
    """Show the introduction and the question. The runs whose figures they quote are played first, and not kept."""
    lesson = runner.lesson
    quoted = {figure.run for passage in lesson.passages_before_prediction() for _, figure in placeholders(passage.text)}
    with tempfile.TemporaryDirectory(prefix="schedlab-") as scratch:
        show(presentation.question(lesson, _play(runner, sorted(quoted), Path(scratch))))


def _explain(lesson: Lesson, runs: verdicts.Runs, folder: Path, quiz: Quiz, prediction: int | None) -> bool:
    if errors := [*verdicts.misjudged_answers(lesson, runs), *verdicts.empty_figures(lesson, runs)]:
        raise InputError(*errors)
    stories = {
        name: verdicts.story_of(runs[name], run.story, lesson.locate(("runs", name, "story")))
        for name, run in lesson.outline.runs.items()
        if run.story
    }
    show(presentation.verdict(lesson, runs, prediction))

    for name, story in stories.items():
        run = lesson.outline.runs[name]
        quiz.pause(printable(f'the story of "{run.story}" in the run "{name}"'))
        command = shlex.join(["schedlab", "story", str(runs[name].folder), run.story])
        show([(f'\nThe run "{name}": {run.title}', "bold"), (f"$ {command}", "dim"), *story])
    quiz.pause("all the runs and the explanation")

    claims = claims_at(lesson, ("claims",), lesson.outline.claims)
    failures = [
        *verdicts.control_failures(lesson, runs),
        *verdicts.false_claims(claims, runs),
        *verdicts.failed_runs(runs),
    ]
    show(presentation.comparison(lesson, runs))
    show(presentation.paragraphs(filled(lesson.explanation.text, runs)))
    show(presentation.claim_results(failures))
    show(presentation.closing(lesson, runs, folder))
    return not failures


def _play(runner: Runner, names: Iterable[str], folder: Path) -> verdicts.Runs:
    runs = {}
    for name in names:
        _show_progress(f"Running {name}…")
        try:
            runs[name] = runner.play(runner.plan(name), folder / name)
        finally:
            _show_progress("")
    return runs


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}\r", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _folder_for_runs(out: Path | None) -> Iterator[Path]:
    """Claim the folder for the lesson's runs. If no run was started in it, remove what the claim created."""
    target = out or Path("runs", "new")
    new_parents = [parent for parent in target.parents if not parent.exists()]
    existed = bool(out and out.exists())
    folder = claim_folder(out, holds_runs=True)
    markers = list(folder.iterdir())
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):  # Another command may be using a parent by now.
            if list(folder.iterdir()) == markers:
                for marker in markers:
                    marker.unlink()
                for created in [] if existed else [folder, *new_parents]:
                    created.rmdir()
