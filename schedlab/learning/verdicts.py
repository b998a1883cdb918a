"""Judges the runs that a student sees. Each function yields one message for each failure."""

from collections.abc import Iterable, Iterator, Mapping

from schedlab.analysis.stored_run import StoredRun
from schedlab.analysis.story_command import story_lines
from schedlab.inputs.errors import InputError
from schedlab.learning.claims import Claim
from schedlab.learning.lesson import Lesson
from schedlab.learning.measures import RunFigures
from schedlab.sentences import describe_expectation
from schedlab.terminal import Styled

Runs = Mapping[str, RunFigures]


def false_claims(claims: Iterable[tuple[str, Claim]], runs: Runs) -> Iterator[str]:
    """Judge claims, each of which comes with its `file:line`."""
    for place, claim in claims:
        if failure := claim.failure(runs):
            yield f"{place}: {failure}"


def failed_runs(runs: Runs) -> Iterator[str]:
    """Yield each broken invariant, and each `expect` line of the experiment itself that failed."""
    for name, run in runs.items():
        for violation in run.summary["violations"]:
            yield f"{name}: {violation['message']}"
        for result in run.summary["expectations"]:
            if not result["held"]:
                yield f"{name}: expected {describe_expectation(result)}"


def misjudged_answers(lesson: Lesson, runs: Runs) -> Iterator[str]:
    for index, answer in enumerate(lesson.outline.answers):
        place = lesson.locate(("answers", index, "claim"))
        failure = answer.claim.failure(runs)
        if answer.right and failure:
            yield f"{place}: this answer is marked right, and claims {failure}. Change the answer or the run."
        if answer.wrong and not failure:
            yield f"{place}: this answer is marked wrong, but {answer.claim.line} holds. Change the answer or the run."


def control_failures(lesson: Lesson, runs: Runs) -> Iterator[str]:
    """Check that the lesson's effect is there, and that the control run does not have it."""
    control = lesson.outline.control
    place = lesson.locate(("control", "effect"))
    yield from false_claims([(place, control.effect)], runs)
    if not control.effect.failure({control.effect.left.run: runs[control.run]}):
        yield f'{place}: the control run "{control.run}" has this effect too, so it does not remove the cause'


def empty_figures(lesson: Lesson, runs: Runs) -> Iterator[str]:
    """Yield each placeholder without a value, and each measure of a pod that no run has."""
    for place, figure in lesson.placeholders():
        if runs[figure.run].value(figure.path) is None:
            yield f"{place}: {{{figure}}} has no value, because the run had nothing to measure. Use another figure."
    for name, measure in lesson.outline.measures.items():
        if measure.pod and not any(run.has_pod(measure.pod) for run in runs.values()):
            place = lesson.locate(("measures", name, "pod"))
            yield f'{place}: no run has a pod or workload "{measure.pod}". Use its whole name, as in web-0.'


def story_of(run: RunFigures, name: str, place: str) -> list[Styled]:
    """Return the story of `name`. If the run has no such thing, raise an InputError that names `place`."""
    try:
        return list(story_lines(StoredRun(run.folder), name))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
