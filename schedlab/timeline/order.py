"""Checks how steps refer to each other with `name`, `after` and `heal`, and finds when each can first start."""

import math
import re
from collections.abc import Iterator, Sequence

from kube_model.duration import format_duration
from kube_model.shapes import Problem, suggest
from schedlab.experiment.steps import HEAL_ALL, Step

_INDEXED_STEP = re.compile(r"timeline\.([0-9]+)")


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
        self._heals = [index for index, step in enumerate(timeline) if step.heal]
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
        heals = [self._timeline[heal] for heal in self._heals if self._is_healed_by(heal, fault)]
        return min((heal.at for heal in heals if not heal.after and heal.at > began_at), default=math.inf)

    def by_earliest_start(self) -> list[int]:
        """Return the indexes of the steps, each after the one that it waits for. There must be no problems."""

        def waits(index: int) -> int:
            count = 0
            while after := self._timeline[index].after:
                count, index = count + 1, self.index_of[after]
            return count

        return sorted(range(len(self._timeline)), key=lambda index: (self.earliest[index], waits(index)))

    def _find_step(self, name: str) -> int | None:
        """Return the index of the step with this name, or else the index in a text like timeline.3."""
        if name in self.index_of:
            return self.index_of[name]
        match = _INDEXED_STEP.fullmatch(name)
        return int(match[1]) if match and int(match[1]) < len(self._timeline) else None

    def _is_healed_by(self, heal: int, fault: int) -> bool:
        name = self._timeline[heal].heal or ""
        return name == HEAL_ALL or self._find_step(name) == fault

    def _find_earliest_starts(self) -> None:
        waiting = [(index, step) for index, step in enumerate(self._timeline) if step.after in self.index_of]
        has_changed = True
        while has_changed:
            has_changed = False
            for index, step in waiting:
                start = self._earliest_end(self.index_of[step.after or ""]) + step.at
                if start < self.earliest[index]:
                    self.earliest[index] = start
                    has_changed = True

    def _earliest_end(self, index: int) -> float:
        step, start = self._timeline[index], self.earliest[index]
        if step.fault:
            heals = [heal for heal in self._heals if self._is_healed_by(heal, index)]
            healed_at = [max(start, self.earliest[heal]) for heal in heals if not self._comes_too_soon(heal, index)]
            return min([start + step.fault.length_s, *healed_at])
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
        chain = [after]
        while (next_name := self._timeline[self.index_of[chain[-1]]].after) in self.index_of and next_name not in chain:
            chain.append(next_name or "")
        if self.index_of[chain[-1]] != index or index != min(map(self.index_of.__getitem__, chain)):
            return ""
        cycle = " after ".join([chain[-1], *chain])
        return f"these steps wait for each other in a cycle: {cycle}. Remove one `after`."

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
