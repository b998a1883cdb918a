"""Makes a scenario that shows a difference smaller, for as long as it still shows one of the same kind."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kube_model.objects import Obj, dig
from schedlab.verifying.comparison import Difference, tolerance_s

#: These parts of a pod's spec are always kept.
_REQUIRED = ("containers", "restartPolicy")

#: A simplification is the path of something to remove from a scenario.
_Path = tuple[str | int, ...]
#: This verifies several scenarios at once. For each, it returns the sought difference, or None if it is absent.
Check = Callable[[Sequence[Obj]], list[Difference | None]]


def shrink(scenario: Obj, difference: Difference, check: Check) -> tuple[Obj, Difference]:
    """Return a smaller scenario, with the difference that it shows."""
    shorter = _ending_after(scenario, difference)
    if shorter != scenario and (found := check([shorter])[0]):
        scenario, difference = shorter, found
    for removable in (_steps, _pod_fields):
        paths = list(removable(scenario))
        results = check([_without(scenario, [path]) for path in paths])
        unneeded = [path for path, found in zip(paths, results, strict=True) if found]
        # Two parts can each be unneeded, although one of them must stay. So try to remove ever shorter lists of them.
        candidates = [_without(scenario, unneeded[:count]) for count in range(len(unneeded), 0, -1)]
        for candidate, found in zip(candidates, check(candidates), strict=True):
            if found:
                scenario, difference = candidate, found
                break
    return scenario, difference


def _ending_after(scenario: Obj, difference: Difference) -> Obj:
    duration = min(scenario["duration"], math.ceil(difference.at + 4 * tolerance_s(difference.at)))
    return scenario | {"duration": duration, "timeline": [s for s in scenario["timeline"] if s["at"] < duration]}


def _steps(scenario: Obj) -> Iterator[_Path]:
    for index in reversed(range(len(scenario["timeline"]))):
        yield "timeline", index


def _pod_fields(scenario: Obj) -> Iterator[_Path]:
    for index, step in enumerate(scenario["timeline"]):
        inside = ("apply", "spec") if dig(step, "apply", "kind") == "Pod" else ("apply", "spec", "template", "spec")
        for name in dig(step, *inside, default=()):
            if name not in _REQUIRED:
                yield "timeline", index, *inside, name


def _without(scenario: Obj, paths: Sequence[_Path]) -> Obj:
    """Return a copy of the scenario without the parts at `paths`. Later items of a list must come first."""
    scenario = copy.deepcopy(scenario)
    for *parents, last in paths:
        parent: Any = scenario
        for step in parents:
            parent = parent[step]
        del parent[last]
    return scenario
