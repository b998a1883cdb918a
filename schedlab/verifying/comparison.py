"""Compares one run of the model with one run of the real components."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from kube_model.duration import format_duration
from schedlab.verifying.observation import EXISTING, NODES, NOT_WOKEN, Curve, Observation, Wait

#: Two runs agree on a time if they differ by no more than TOLERANCE_S plus TOLERANCE_SHARE of that time.
TOLERANCE_S = 1.5
TOLERANCE_SHARE = 0.02
LEAST_AVAILABLE = "the least number of available pods"
MOST_EXISTING = "the greatest number of pods"


class Difference(NamedTuple):
    at: float
    subject: str
    #: This says what was compared. Together with the subject, it identifies the difference in another try.
    aspect: str
    #: These two say what each side did.
    model: str
    real: str

    @property
    def key(self) -> tuple[str, str]:
        return self.subject, self.aspect

    def is_like(self, other: "Difference") -> bool:
        """Return whether both are about the same thing at about the same time."""
        is_about_whole_run = self.aspect == MOST_EXISTING
        return self.key == other.key and (is_about_whole_run or abs(self.at - other.at) <= tolerance_s(self.at))


def tolerance_s(at: float) -> float:
    return TOLERANCE_S + TOLERANCE_SHARE * at


def differences(model: Observation, real: Observation) -> Iterator[Difference]:
    end = min(model.ended_at, real.ended_at)
    for subject in dict.fromkeys([*real.curves, *model.curves]):
        yield from _compare_curves(subject, model.curves.get(subject, {}), real.curves.get(subject, {}), end)
    for subject in dict.fromkeys([*real.waits, *model.waits]):
        yield from _compare_waits(subject, model.waits.get(subject, []), real.waits.get(subject, []), end)
    for subject in dict.fromkeys([*real.facts, *model.facts]):
        ours, theirs = model.facts.get(subject, {}), real.facts.get(subject, {})
        for aspect in dict.fromkeys([*theirs, *ours]):
            if ours.get(aspect) != theirs.get(aspect):
                yield Difference(real.ended_at, subject, aspect, ours.get(aspect, "none"), theirs.get(aspect, "none"))


# Counts over time.


def _compare_curves(subject: str, model: dict[str, Curve], real: dict[str, Curve], end: float) -> Iterator[Difference]:
    noun = "nodes" if subject == NODES else "pods"
    for name in dict.fromkeys([*real, *model]):
        ours, theirs = model.get(name, []), real.get(name, [])
        aspect = f"the number of {noun} {name}"
        for at, count, others in _unmatched_counts(ours, theirs, end):
            yield Difference(at, subject, aspect, count, others)
        for at, count, others in _unmatched_counts(theirs, ours, end):
            yield Difference(at, subject, aspect, others, count)
    if subject != NODES:
        (our_at, our_most), (their_at, their_most) = (_peak(side.get(EXISTING, []), end) for side in (model, real))
        if our_most != their_most:
            at = our_at if our_most > their_most else their_at
            yield Difference(at, subject, MOST_EXISTING, str(our_most), str(their_most))


def _unmatched_counts(curve: Curve, other: Curve, end: float) -> Iterator[tuple[float, str, str]]:
    """Yield each count of `curve` that `other` does not reach within the tolerance: its time, and both in words."""
    times = [at for at, _ in other]
    counts = [0, *(count for _, count in other)]
    for at, count in curve:
        slack_s = tolerance_s(at)
        if at + slack_s > end:
            break
        nearby = counts[bisect.bisect_right(times, at - slack_s) : bisect.bisect_right(times, at + slack_s) + 1]
        low, high = min(nearby), max(nearby)
        if not low <= count <= high:
            span = f"from {format_duration(max(0.0, at - slack_s))} to {format_duration(at + slack_s)}"
            yield at, str(count), f"{low} {span}" if low == high else f"between {low} and {high} {span}"


def _peak(curve: Curve, end: float) -> tuple[float, int]:
    return max((point for point in curve if point[0] <= end), key=lambda point: point[1], default=(0.0, 0))


# Waits.


def _compare_waits(subject: str, model: list[Wait], real: list[Wait], end: float) -> Iterator[Difference]:
    """Compare the waits that are longer than the tolerance. Which shorter ones occur depends on races."""
    aspect = "why a pod waited, and what woke it"
    for wait in _unmatched_waits(model, real, end):
        yield Difference(wait.began, subject, aspect, _describe(wait), _describe_nearest(real, wait))
    for wait in _unmatched_waits(real, model, end):
        yield Difference(wait.began, subject, aspect, _describe_nearest(model, wait), _describe(wait))


def _unmatched_waits(waits: list[Wait], others: list[Wait], end: float) -> Iterator[Wait]:
    def is_like(wait: Wait, other: Wait) -> bool:
        slack_s = tolerance_s(wait.ended)
        if wait.ended + slack_s > end:  # The other run may have ended before the wake-up.
            return wait.message == other.message and other.ended + 2 * slack_s > end
        return (wait.message, wait.cause) == (other.message, other.cause) and abs(wait.ended - other.ended) <= slack_s

    long_waits = (wait for wait in waits if min(wait.ended, end) - wait.began > tolerance_s(wait.ended))
    return (wait for wait in long_waits if not any(is_like(wait, other) for other in others))


def _describe(wait: Wait) -> str:
    ending = "and nothing woke it" if wait.cause == NOT_WOKEN else f"when {wait.cause} woke it"
    return (
        f"a pod waited from {format_duration(wait.began)} until {format_duration(wait.ended)}, {ending}: {wait.message}"
    )


def _describe_nearest(waits: list[Wait], to: Wait) -> str:
    """Describe the wait that overlaps `to` for the longest time."""
    if not waits:
        return "no pod waited"
    return _describe(max(waits, key=lambda wait: min(wait.ended, to.ended) - max(wait.began, to.began)))
