"""Carries out the timeline's steps. It calls the API server as an administrator with no rate limit."""

import asyncio
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kube_model.api import ARRIVALS, ApiError, Patch, Request
from kube_model.client import RETRY_AFTER_S, Client
from kube_model.objects import Obj, key_of
from kube_model.trace import StepBegan, StepRefused
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.timeline import synthetic
from schedlab.timeline.actions import (
    CheckExpectations,
    DrainNodes,
    InjectFault,
    NodeTarget,
    PatchNodes,
    ScheduledAction,
    Send,
    StartArrivals,
)
from schedlab.timeline.arrivals import ArrivalsClient
from schedlab.timeline.drain import Drain
from schedlab.timeline.faults import FaultInjector, RealComponent, pick_at_random
from schedlab.timeline.plan import Plan
from schedlab_actors.context import Actor, Context
from schedlab_actors.runtime import Runtime

TIMELINE = "timeline"
#: The step index of a request that is not in the timeline.
NO_STEP = -1


class TimelineRunner(Actor):
    def __init__(
        self,
        ctx: Context,
        plan: Plan,
        runtime: Runtime,
        on_expect: Callable[[int], None],
        real_components: Mapping[str, RealComponent],
    ) -> None:
        """`on_expect` is called with the index of each `expect` step, at the time of the step."""
        super().__init__(ctx)
        self._on_expect = on_expect
        self._plan = plan
        self.runtime = runtime
        self._client = Client(ctx)
        self.fault_injector = FaultInjector(
            self._client, runtime, plan.source.experiment, plan.kubelet_hosts, real_components
        )
        self._retry_lock = asyncio.Lock()
        self._unanswered: dict[asyncio.Task[None], None] = {}
        #: The drains that are under way, by the index of their step.
        self.drains: dict[int, Drain] = {}

    async def play(self, actions: list[ScheduledAction]) -> None:
        """Perform each action at its time. Requests do not wait for earlier replies, so latency delays no step."""
        for scheduled in actions:
            if type(scheduled.action) is CheckExpectations:
                # A timer is on time even if an earlier step is still waiting for the API server.
                self.ctx.call_at(scheduled.at, self._on_expect, scheduled.step)
        begun: set[int] = set()
        for scheduled in actions:
            if scheduled.at > self.ctx.now():
                await self.ctx.sleep_until(scheduled.at)
            if scheduled.step not in begun:
                begun.add(scheduled.step)
                self.ctx.emit(StepBegan(scheduled.step, self._plan.descriptions[scheduled.step]))
            await self._perform(scheduled)

    async def _perform(self, scheduled: ScheduledAction) -> None:
        match scheduled.action:
            case Send():
                task = self.ctx.spawn(self._send(scheduled.step, scheduled.action))
                self._unanswered[task] = None
                task.add_done_callback(self._unanswered.pop)
            case StartArrivals(load, templates):
                objects = synthetic.draw(load, templates, self._plan.source.experiment.seed)
                arguments = scheduled.step, scheduled.at, objects, list(self._unanswered)
                name = f"{ARRIVALS}/{load.name}"
                self.ctx.start_local_actor(name, lambda ctx: ArrivalsClient(ctx, *arguments), self.ctx.link)
            case PatchNodes(target, patch):
                await self._patch_nodes(scheduled.step, target, patch)
            case DrainNodes(target, timeout_s):
                names = await self._patch_nodes(scheduled.step, target, {"spec": {"unschedulable": True}})
                self.drains[scheduled.step] = Drain(self._client, names, timeout_s)
                self.ctx.spawn(self._drain(scheduled.step))
            case InjectFault(None, fault):
                await self.ctx.sleep(0)  # This lets the requests of earlier steps go out first.
                self.fault_injector.begin(scheduled.step, fault, await self.fault_injector.components(fault))
            case InjectFault(target, fault) if target:
                names = await self.ctx.spawn(self._pick_nodes(scheduled.step, target))
                self.fault_injector.begin(scheduled.step, fault, [f"node/{name}" for name in names])

    def submit(self, step: Step, deployments: Collection[str]) -> float:
        """Add a step during the run, and return its time. `deployments` are the keys of all that exist."""
        next_millisecond = math.ceil(self.ctx.now() * 1000 + 1) / 1000
        step = step.model_copy(update={"at": max(step.at, next_millisecond)})
        if step.scale:
            name = step.scale.deployment
            key = name if "/" in name else f"default/{name}"
            if key in deployments and not self._plan.planner.has_object("Deployment", key):
                # An external client made this Deployment. The step stays out of the experiment, which would refuse it.
                patch = Patch("Deployment", key, {"spec": {"replicas": step.scale.replicas}})
                self.ctx.spawn(self._send(NO_STEP, Send(patch, lambda: "the command")))
                return step.at
        self.ctx.spawn(self.play(self._plan.planner.add_live(step)))
        return step.at

    def abandon_drains(self) -> None:
        """Report each drain that is still under way as refused. Call this when the run ends."""
        for step in list(self.drains):
            self._end_drain(step)

    async def _patch_nodes(self, step: int, target: NodeTarget, patch: Obj) -> list[str]:
        # The list runs as a task, so that it is sent after the requests of earlier steps, which are tasks too.
        names = await self.ctx.spawn(self._pick_nodes(step, target))
        for name in names:
            self.ctx.spawn(self._send(step, Send(Patch("Node", name, patch))))
        return names

    async def _drain(self, step: int) -> None:
        await self.drains[step].run()
        self._end_drain(step)

    def _end_drain(self, step: int) -> None:
        drain = self.drains.pop(step, None)
        if drain and drain.blocked_pods:
            pod, why = next(iter(drain.blocked_pods.items()))
            self.ctx.emit(StepRefused(step, f"{self._plan.descriptions[step]} did not finish, because of {pod}: {why}"))

    async def _pick_nodes(self, step: int, target: NodeTarget) -> list[str]:
        names = [key_of(node) for node in (await self._call_in_order(target.query())).items]
        if not names:
            self.ctx.emit(StepRefused(step, f"{target} has no nodes"))
        return pick_at_random(
            names, self._plan.source.experiment.seed, f"{target.kind}/{target.name}", target.count, target.percent
        )

    async def _call_in_order(self, request: Request) -> Any:
        """Send a request, and retry it until it is answered. While one is being retried, later ones wait behind it."""
        if not self._retry_lock.locked():
            try:
                return await self._client.call(request)
            except ApiError as error:
                if not error.is_retryable:
                    raise
        async with self._retry_lock:
            while True:
                try:
                    return await self._client.call(request)
                except ApiError as error:
                    if not error.is_retryable:
                        raise
                await self.ctx.sleep(RETRY_AFTER_S)

    async def _send(self, step: int, send: Send) -> None:
        """Send a step's request, and trace a refusal. An invalid request is an error in the input, and ends the run."""
        try:
            await self._call_in_order(send.request)
        except ApiError as error:
            self.ctx.emit(StepRefused(step, error.message))
            if error.reason == "Invalid":
                place = send.place() if send.place else self._plan.source.locate(("timeline", step))
                self.runtime.abort(
                    InputError(f"{place}: {error.message}. Delete the object first, or leave that field as it was.")
                )
