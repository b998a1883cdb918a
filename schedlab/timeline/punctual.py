"""Starts the actions that come to the cluster from outside: faults, their ends, and reclaims.

Each asks the API server for its targets. If no answer comes in time, it starts on those that the trace last showed.
"""

import asyncio
from collections.abc import Awaitable, Callable

from kube_model.api import Patch
from kube_model.client import Client
from kube_model.held import HELD
from schedlab.timeline.actions import HealFaults, InjectFault, KillRayNode, Punctual, ReclaimNodes, Target
from schedlab.timeline.components import LEADER
from schedlab.timeline.faults import FaultInjector
from schedlab.timeline.order import step_reference
from schedlab.timeline.progress import StepProgress, Work
from schedlab.timeline.reclaim import reclaim
from schedlab.timeline.targets import Targets


class PunctualSteps:
    def __init__(
        self,
        client: Client,
        injector: FaultInjector,
        targets: Targets,
        progress: StepProgress,
        *,
        list_nodes: Callable[[Target], Awaitable[list[str]]],
        on_busy: Callable[[float], None],
    ) -> None:
        self._client = client
        self._ctx = client.ctx
        self._injector = injector
        self._targets = targets
        self._progress = progress
        self._list_nodes = list_nodes
        self._on_busy = on_busy
        self._started: set[int] = set()
        #: These tasks ask the API server for the targets of a step.
        self._look_ups: dict[int, asyncio.Task[list[str]]] = {}

    async def look_up_and_start(self, step: int, action: Punctual) -> None:
        if step not in self._started:
            self._look_ups[step] = self._ctx.spawn(self._look_up(action))
            await asyncio.wait([self._look_ups[step]])
            look_up = self._look_ups.pop(step)
            if step not in self._started:
                self._start(step, action, look_up.result())

    def start_now(self, step: int, action: Punctual) -> None:
        """Start the action without the API server, unless it has started."""
        if step not in self._started:
            if look_up := self._look_ups.get(step):
                look_up.cancel()
            self._start(step, action, self._last_known(action))

    async def _look_up(self, action: Punctual) -> list[str]:
        """Return the names from which the action picks. Ask the API server for nodes and for the leader."""
        target = _target_of(action)
        if target and target.is_nodes:
            return await self._list_nodes(target)
        await self._ctx.sleep(0)  # This lets the requests of earlier steps go out first.
        return await self._injector.leader() if target and target.label == LEADER else self._last_known(action)

    def _last_known(self, action: Punctual) -> list[str]:
        target = _target_of(action)
        if target is None:
            return []
        if target.is_nodes:
            return self._targets.last_known_nodes(target)
        if target.label == LEADER:
            return list(filter(None, [self._targets.last_known_leader()]))
        return self._injector.shards if target.label == "scheduler" else [target.label]

    def _start(self, step: int, action: Punctual, candidates: list[str]) -> None:
        self._started.add(step)
        injector = self._injector
        work: Work = None
        match action:
            case InjectFault(target, fault):
                # The fault of a whole zone or pool also waits for its nodes to come.
                names = self._targets.pick(step, target, candidates) if candidates or not target.group else []
                work = injector.begin(step, fault, target, names)
                if self._progress.name_of(step) and fault.lasts:
                    self._on_busy(self._ctx.now() + fault.lasts)
            case HealFaults(None, held):
                injector.heal_all()
                change = {"metadata": {"annotations": {HELD: None}}}
                for kind, key in held:
                    self._ctx.spawn(self._client.call_with_retry(Patch(kind, key, change)))
            case HealFaults(int(fault_step)) if fault_step in self._started:
                injector.heal(fault_step)
            case HealFaults(int(fault_step)):
                name = self._progress.name_of(fault_step) or step_reference(fault_step)
                self._progress.refuse(step, f'the fault "{name}" had not begun')
            case ReclaimNodes(target, notice_s):
                nodes = self._targets.pick(step, target, candidates)
                self._on_busy(self._ctx.now() + notice_s)
                work = self._ctx.spawn(
                    reclaim(self._client, injector, self._targets, step=step, nodes=nodes, notice_s=notice_s)
                )
            case KillRayNode(index):
                work = self._ctx.spawn(self._kill_ray_node(step, index))
        self._progress.follow(step, work)

    async def _kill_ray_node(self, step: int, index: int) -> None:
        if problem := await self._injector.kill_ray_node(step, index):
            self._progress.refuse(step, problem)


def _target_of(action: Punctual) -> Target | None:
    return action.target if isinstance(action, InjectFault | ReclaimNodes) else None
