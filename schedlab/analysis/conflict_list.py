"""Chooses the conflicts that a page lists, and groups them by the latest step that began before them."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from kube_model.objects import Obj
from schedlab.analysis.history import Conflict, History

MAX_CONFLICTS = 500
MAX_GROUPS = 50
#: A group has this many rows even if the groups before it have used up MAX_CONFLICTS.
MIN_ROWS = 3


def listed_conflicts(history: History, *, newest_first: bool = False) -> list[Conflict]:
    """Return the first conflicts or the newest ones, and a few of each further group."""
    conflicts = history.conflicts
    listed: list[Conflict] = []
    for steps_begun in _listed_groups(history, newest_first):
        start = bisect_left(conflicts, steps_begun, key=attrgetter("steps_begun"))
        end = bisect_right(conflicts, steps_begun, key=attrgetter("steps_begun"))
        count = min(end - start, max(MIN_ROWS, MAX_CONFLICTS - len(listed)))
        listed += reversed(conflicts[end - count : end]) if newest_first else conflicts[start : start + count]
    return listed


def conflict_groups(history: History, *, newest_first: bool = False) -> list[Obj]:
    """Return the groups of the listed conflicts. A group's `id` is the `steps_begun` of its conflicts."""
    groups = []
    for steps_begun in _listed_groups(history, newest_first):
        step = history.steps.changes[steps_begun - 1]._asdict() if steps_begun else None
        groups.append({"id": steps_begun, "count": history.conflict_counts[steps_begun], "step": step})
    return groups


def _listed_groups(history: History, newest_first: bool) -> list[int]:
    return sorted(history.conflict_counts, reverse=newest_first)[:MAX_GROUPS]
