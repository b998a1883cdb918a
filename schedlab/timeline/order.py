"""Checks how steps refer to each other with `name`, `after` and `heal`, and finds when each can first start."""

import heapq
import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from kube_model.duration import format_duration
from kube_model.shapes import Problem, suggest
from schedlab.experiment.steps import HEAL_ALL, Step

_INDEXED_STEP = re.compile(r"timeline\.([0-9]+)")
#: This stands for the index of the fault that `heal: all` ends.
_EVERY_FAULT = -1
_STARTS, _ENDS = range(2)


def step_reference(index: int) -> str:
    """Return the text with which `heal` refers to a step by its index."""
    return f"timeline.{index}"


class StepOrder:
    def __init__(self, timeline: Sequence[Step]) -> None:
        self._timeline = timeline
        self.index_of: dict[str, int] = {}
        for index, step in enumerate(timeline):
            if step.name:
                self.index_of.setdefault(step.name, index)
        self.has_faults = any(step.fault for step in timeline)
        #: These are the times and indexes of the `heal` steps with a fixed time, in order, by the index of their fault.
        self._fixed_heals: dict[int | None, list[tuple[float, int]]] = {}
        for heal in sorted((step.at, index) for index, step in enumerate(timeline) if step.heal and not step.after):
            self._fixed_heals.setdefault(self._fault_healed_by(heal[1]), []).append(heal)
        #: For each step, this is the length of the chain of steps that it waits for.
        self._chain_lengths = [0] * len(timeline)
        #: No step starts before this time. It is infinite for a step that can never start.
        self.earliest = [math.inf if step.after else step.at for step in timeline]
        self._find_earliest_starts()

    def problems(self) -> Iterator[Problem]:
        for index, step in enumerate(self._timeline):
            for key, message, is_warning in self._problems_of(index, step):
                yield Problem(("timeline", index, key), message, is_warning)

    def healed_step(self, name: str) -> int:
        """Return the index of the step that `heal: name` means. There must be no problems."""
        index = self._find_step(name)
        assert index is not None
        return index

    def planned_heal(self, fault: int, began_at: float) -> float:
        """Return when the first `heal` step that has a fixed time will end a fault, or infinity if none will."""
        return self._first_fixed_heal(fault, (began_at, len(self._timeline)))

    def by_earliest_start(self) -> list[int]:
        """Return the indexes of the steps, each after the one that it waits for. There must be no problems."""
        return sorted(range(len(self._timeline)), key=lambda index: (self.earliest[index], self._chain_lengths[index]))

    def _find_step(self, name: str) -> int | None:
        """Return the index of the step with this name, or else the index in a text like timeline.3."""
        if name in self.index_of:
            return self.index_of[name]
        match = _INDEXED_STEP.fullmatch(name)
        return int(match[1]) if match and int(match[1]) < len(self._timeline) else None

    def _fault_healed_by(self, heal: int) -> int | None:
        name = self._timeline[heal].heal or ""
        return _EVERY_FAULT if name == HEAL_ALL else self._find_step(name)

    def _first_fixed_heal(self, fault: int, not_before: tuple[float, int]) -> float:
        """Return the time of the fault's first `heal` step with a fixed time, from this time and index on."""
        first = math.inf
        for heals in (self._fixed_heals.get(fault, []), self._fixed_heals.get(_EVERY_FAULT, [])):
            if (position := bisect_left(heals, not_before)) < len(heals):
                first = min(first, heals[position][0])
        return first

    def _find_earliest_starts(self) -> None:
        """Go through the starts and ends in order of time. The first end of a step starts those that wait for it."""
        followers = defaultdict(list)
        for index, step in enumerate(self._timeline):
            if step.after in self.index_of:
                followers[self.index_of[step.after]].append(index)
        events = sorted((step.at, _STARTS, index) for index, step in enumerate(self._timeline) if not step.after)
        open_faults: set[int] = set()
        # A `heal` with `after` can start later than its earliest time, so it may also end a fault that begins later.
        healed: set[int | None] = set()
        while followers and events and events[0][0] < math.inf:
            at, change, index = heapq.heappop(events)
            if change == _ENDS:
                for follower in followers.pop(index, ()):
                    self.earliest[follower] = at + self._timeline[follower].at
                    self._chain_lengths[follower] = self._chain_lengths[index] + 1
                    heapq.heappush(events, (self.earliest[follower], _STARTS, follower))
                continue
            step = self._timeline[index]
            heapq.heappush(events, (self._planned_end(index), _ENDS, index))
            ending = set()
            if step.fault and healed.isdisjoint((index, _EVERY_FAULT)):
                open_faults.add(index)
            elif step.fault:
                ending = {index}
            elif step.heal and step.after:
                healed.add(fault := self._fault_healed_by(index))
                ending = set(open_faults) if fault == _EVERY_FAULT else open_faults & {fault}
            for ended in ending:
                open_faults.discard(ended)
                heapq.heappush(events, (at, _ENDS, ended))

    def _planned_end(self, index: int) -> float:
        """Return the earliest end of a step, apart from the `heal` steps that have an `after`."""
        step, start = self._timeline[index], self.earliest[index]
        if step.fault:
            return min(start + step.fault.length_s, self._first_fixed_heal(index, (start, index)))
        if step.load:
            return start + step.load.arrives_for_s
        return start + (step.reclaim.notice if step.reclaim else 0.0)

    def _comes_too_soon(self, heal: int, fault: int) -> bool:
        return not self._timeline[heal].after and (self.earliest[heal], heal) < (self.earliest[fault], fault)

    def _problems_of(self, index: int, step: Step) -> Iterator[tuple[str, str, bool]]:
        """Yield the key that each problem is about, its message, and whether it is only a warning."""
        if step.name and self.index_of[step.name] != index:
            yield "name", f'there is a step "{step.name}" already. Give each its own name.', False
        if step.after and (message := self._unknown(step.after) or self._never_starts(index, step.after)):
            yield "after", message, False
        if step.heal and step.heal != HEAL_ALL:
            if self._find_step(step.heal) is None:
                yield "heal", self._nothing_to_heal(step.heal), False
            else:
                yield from self._heal_problems(index, step.heal)

    def _unknown(self, name: str) -> str:
        if name in self.index_of:
            return ""
        advice = suggest(name, self.index_of) if self.index_of else f'Add "name: {name}" to the step that you mean.'
        return f'no step is named "{name}". {advice}'

    def _nothing_to_heal(self, name: str) -> str:
        if not name.startswith("timeline."):
            return self._unknown(name)
        faults = [step_reference(index) for index, step in enumerate(self._timeline) if step.fault]
        advice = f"Write the index of a fault, as in {faults[-1]}." if faults else "The timeline has no fault."
        return f"there is no step {name}. The first step is {step_reference(0)}. {advice}"

    def _never_starts(self, index: int, after: str) -> str:
        """Say why a step can never start, unless the reason lies with a step that it waits for."""
        if self.earliest[index] < math.inf:
            return ""
        if self.earliest[self.index_of[after]] < math.inf:
            return (
                f'the fault "{after}" never ends, so this step would never start. '
                "Give the fault a `for`, or heal it in a step that does not wait for it."
            )
        if index not in self._cycles:
            return ""
        cycle = " after ".join(self._timeline[each].name or "" for each in (*self._cycles[index], index))
        return f"these steps wait for each other in a cycle: {cycle}. Remove one `after`."

    @cached_property
    def _cycles(self) -> dict[int, list[int]]:
        """Return each cycle of steps that wait for each other, by its lowest index. It begins with that index."""
        cycles = {}
        seen: set[int] = set()
        for first in range(len(self._timeline)):
            chain = []
            index: int | None = first
            while index is not None and index not in seen:
                seen.add(index)
                chain.append(index)
                index = self.index_of.get(self._timeline[index].after or "")
            if index is not None and index in chain:
                cycle = chain[chain.index(index) :]
                lowest = cycle.index(min(cycle))
                cycles[cycle[lowest]] = cycle[lowest:] + cycle[:lowest]
        return cycles

    def _heal_problems(self, index: int, name: str) -> Iterator[tuple[str, str, bool]]:
        target = self.healed_step(name)
        healed = self._timeline[target]
        start = self.earliest[target]
        if not healed.fault:
            yield "heal", f'the step "{name}" is no fault. Name a `fault` step, or write "{HEAL_ALL}".', False
        elif start == math.inf:
            return
        elif self._comes_too_soon(index, target):
            yield "heal", f'"{name}" does not begin before {format_duration(start)}. Heal it later.', False
        elif not healed.after and start + healed.fault.length_s <= self.earliest[index] < math.inf:
            yield "heal", f'"{name}" has ended by itself by then, so this does nothing.', True
