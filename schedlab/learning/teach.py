"""Gives a lesson: shows its text, asks for a prediction, runs its experiments and explains their figures."""

import contextlib
import re
import runpy
import shlex
import shutil
import sys
import textwrap
import threading
from collections.abc import Iterator
from http.server import ThreadingHTTPServer
from pathlib import Path

from kube_model.objects import Obj
from schedlab.analysis.stored_run import StoredRun
from schedlab.analysis.story_command import story_lines
from schedlab.experiment.expectations import Expectation
from schedlab.experiment.load import load_experiment
from schedlab.learning.lesson import Lesson, Outline, lessons
from schedlab.running.folder import claim_folder
from schedlab.sentences import format_figure
from schedlab.session import Outcome, Session
from schedlab.summary.paths import value_at
from schedlab.terminal import Styled, show, styled_table
from schedlab.timeline.plan import make_plan

LETTERS = "abcdef"
MAX_WIDTH = 100


def teach(lesson: Lesson, out: Path | None, ask_for_prediction: bool) -> bool:
    """Give the lesson, and return whether all its claims held."""
    outline = lesson.outline
    folder = claim_folder(out, holds_runs=True)
    show([(f"Lesson {lesson.number}: {outline.title}", "bold"), *_paragraphs(lesson.introduction)])
    show((text, "bold") for text, _ in _paragraphs(outline.question))
    show((f"  {letter}) {answer}", "") for letter, answer in zip(LETTERS, outline.answers, strict=False))
    prediction = _ask_for_prediction(LETTERS[: len(outline.answers)]) if ask_for_prediction else None
    with _lesson_server(lesson) as port:
        outcomes = {name: _run_variant(lesson, name, folder / name, port) for name in outline.runs}
    summaries = {name: outcome.summary for name, outcome in outcomes.items()}
    show(_right_answer(outline, summaries[outline.about], prediction))
    for name, variant in outline.runs.items():
        if variant.story:
            show([("", ""), (f"$ schedlab story {shlex.quote(str(folder / name))} {variant.story}", "dim")])
            show(story_lines(StoredRun(folder / name), variant.story))
    show(_comparison(outline, summaries))
    show(_paragraphs(_fill_in_figures(lesson.explanation, summaries)))
    show(_claim_results(summaries))
    show(_next_steps(lesson, outcomes))
    return all(outcome.passed for outcome in outcomes.values())


def _fill_in_figures(text: str, summaries: dict[str, Obj]) -> str:
    """Replace each `{RUN.summary.path}` in `text` with that figure of that run."""

    def figure(placeholder: re.Match[str]) -> str:
        run, path = placeholder.groups()
        return format_figure(path, value_at(summaries[run], path))

    return re.sub(r"\{(\w+)\.([\w.]+)\}", figure, text)


def _ask_for_prediction(letters: str) -> int | None:
    """Return the index of the answer that the user chose, or None if the user skipped the question."""
    while True:
        try:
            typed = input(f"\nYour prediction ({letters[0]} to {letters[-1]}, or Enter to skip): ").strip(" )").lower()
        except EOFError:
            print()
            return None
        if not typed:
            return None
        if len(typed) == 1 and typed in letters:
            return letters.index(typed)


def _run_variant(lesson: Lesson, name: str, folder: Path, port: int) -> Outcome:
    variant = lesson.outline.runs[name]
    if sys.stderr.isatty():
        print(f"\r\x1b[KRunning: {variant.title}…\r", end="", file=sys.stderr, flush=True)
    settings = [setting.replace("{port}", str(port)) for setting in variant.set]
    if variant.expect:
        settings.append(f"expect=[{', '.join(variant.expect)}]")
    outcome = Session(make_plan(load_experiment(lesson.folder, settings)), folder).finish()
    if sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
    if outcome.error:
        raise outcome.error
    return outcome


@contextlib.contextmanager
def _lesson_server(lesson: Lesson) -> Iterator[int]:
    """Run the lesson's HTTP server on loopback and yield its port, or yield 0 if the lesson has no server."""
    if not lesson.outline.serve:
        yield 0
        return
    handler = runpy.run_path(str(lesson.folder / lesson.outline.serve))["Handler"]
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _right_answer(outline: Outline, summary: Obj, prediction: int | None) -> Iterator[Styled]:
    """Yield the answer whose claim holds in `summary`, and say whether the prediction was right."""
    for index, (answer, claim) in enumerate(outline.answers.items()):
        if not Expectation.parse(claim).check(summary)["held"]:
            continue
        text = f"The result: {LETTERS[index]}) {answer}"
        if prediction is None:
            yield f"\n{text}", "bold green"
        elif prediction == index:
            yield f"\nRight. {text}", "bold green"
        else:
            yield f"\nWrong. {text}", "bold yellow"


def _comparison(outline: Outline, summaries: dict[str, Obj]) -> Iterator[Styled]:
    rows = [["Run", "", *outline.figures]]
    for name, variant in outline.runs.items():
        figures = [format_figure(path, value_at(summaries[name], path)) for path in outline.figures.values()]
        rows.append([name, variant.title, *figures])
    yield "", ""
    yield from styled_table(rows)


def _claim_results(summaries: dict[str, Obj]) -> Iterator[Styled]:
    """Yield each failed claim and each violated invariant, or one line that says that all claims held."""
    claims = [(name, claim) for name, summary in summaries.items() for claim in summary["expectations"]]
    failures = [
        f"{name}: expected {claim['expect']}, but the value is {claim['value']}"
        for name, claim in claims
        if not claim["held"]
    ]
    for name, summary in summaries.items():
        failures += [f"{name}: {violation['message']}" for violation in summary["violations"]]
    yield "", ""
    for failure in failures:
        yield f"✗ {failure}", "red"
    if not failures:
        yield f"✓ All {len(claims)} claims of this lesson held.", "green"


def _next_steps(lesson: Lesson, outcomes: dict[str, Outcome]) -> Iterator[Styled]:
    folders = [shlex.quote(str(outcome.folder)) for outcome in outcomes.values()]
    yield f"Compare the runs:  schedlab report {' '.join(folders)}", ""
    yield f"Change a run:      edit {folders[0]}/experiment.yaml, and then: schedlab run {folders[0]}", ""
    if next_lesson := next((other for other in lessons() if other.number == lesson.number + 1), None):
        yield f"Next lesson:       schedlab learn {next_lesson.name}", ""


def _paragraphs(text: str) -> Iterator[Styled]:
    """Yield the paragraphs of `text`, wrapped to the terminal's width. An indented paragraph is not wrapped."""
    width = min(MAX_WIDTH, shutil.get_terminal_size((MAX_WIDTH, 0)).columns)
    for paragraph in text.strip("\n").split("\n\n"):
        if paragraph.startswith("    "):
            yield f"\n{paragraph}", ""
        else:
            yield "\n" + textwrap.fill(" ".join(paragraph.split()), width, break_on_hyphens=False), ""
