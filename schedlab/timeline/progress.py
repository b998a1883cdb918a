"""Follows when each step begins and ends, and traces that."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from kube_model.trace import StepBegan, StepEnded, StepRefused
from schedlab.timeline.actions import ScheduledAction
from schedlab.timeline.plan import Plan
from schedlab_actors.context import Context

#: An action that is not yet done has some work under way.
Work = asyncio.Future[Any] | None


class StepProgress:
    """Only a step with a name has an end. It ends when all its actions are done."""

    def __init__(self, ctx: Context, plan: Plan) -> None:
        self._ctx = ctx
        self._plan = plan
        self._timeline = plan.source.experiment.timeline
        self._begun: set[int] = set()
        self._actions_left: Counter[int] = Counter()
        #: These are indexed by the name of a step.
        self.ended_at: dict[str, float] = {}
        self._has_ended: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def name_of(self, step: int) -> str:
        return self._timeline[step].name or ""

    def add(self, actions: Iterable[ScheduledAction]) -> None:
        self._actions_left.update(scheduled.step for scheduled in actions if self.name_of(scheduled.step))

    def begin(self, step: int) -> None:
        if step not in self._begun:
            self._begun.add(step)
            self._ctx.emit(StepBegan(step, self._plan.descriptions[step], self.name_of(step)))

    def refuse(self, step: int, message: str) -> None:
        self._ctx.emit(StepRefused(step, message))

    def give_up(self, step: int, obstacle: str) -> None:
        self.refuse(step, f"{self._plan.descriptions[step]} did not finish, because {obstacle}")

    def refuse_steps_that_still_wait(self) -> None:
        """Report the first step that waits for each step that has not ended. Call this when the run ends."""
        waiting = {
            step.after: index
            for index, step in reversed(list(enumerate(self._timeline)))
            if step.after and index not in self._begun
        }
        for name, index in reversed(waiting.items()):
            why = "before its time" if name in self.ended_at else f"before the step {name}"
            self.refuse(index, f"{self._plan.descriptions[index]} never began, because the run ended {why}")

    def follow(self, step: int, work: Work) -> None:
        """Count one action of a step as done, when its `work` is done."""
        if step not in self._actions_left:
            return
        if work is None:
            self._on_action_done(step)
        else:
            work.add_done_callback(lambda _: self._on_action_done(step))

    async def wait_for_end(self, name: str) -> float:
        await self._has_ended[name].wait()
        return self.ended_at[name]

    def _on_action_done(self, step: int) -> None:
        self._actions_left[step] -= 1
        if not self._actions_left[step]:
            name = self.name_of(step)
            self._ctx.emit(StepEnded(step))
            self.ended_at[name] = self._ctx.now()
            self._has_ended[name].set()
