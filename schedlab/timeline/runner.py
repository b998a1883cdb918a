"""Carries out the timeline's steps. It calls the API server as an administrator with no rate limit."""

import asyncio
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Protocol

from kube_model.api import ARRIVALS, ApiError, Get, Patch, Request
from kube_model.client import RETRY_AFTER_S, Client
from kube_model.objects import Obj, full_name, key_of
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.state.cluster_state import ClusterState
from schedlab.timeline import synthetic
from schedlab.timeline.actions import (
    AwaitRollout,
    ChangePool,
    CheckExpectations,
    DrainNodes,
    PatchNodes,
    Punctual,
    ScheduledAction,
    Send,
    StartArrivals,
    Target,
)
from schedlab.timeline.arrivals import ArrivalsClient
from schedlab.timeline.drain import CORDON, Drain
from schedlab.timeline.faults import FaultInjector, RealComponent
from schedlab.timeline.plan import Plan
from schedlab.timeline.pools import PoolOperation, Pools
from schedlab.timeline.progress import StepProgress, Work
from schedlab.timeline.punctual import PunctualSteps
from schedlab.timeline.submitted import SubmittedSteps
from schedlab.timeline.targets import Targets
from schedlab.timeline.unanswered import Answered, UnansweredRequests
from schedlab.timeline.waiting import Watched, has_missed_deadline, is_rolled_out
from schedlab_actors.context import Actor, Context
from schedlab_actors.runtime import Runtime

TIMELINE = "timeline"
#: The step index of a request that is not in the timeline.
NO_STEP = -1
#: A step waits for the API server for at most this long before it begins all the same.
PATIENCE_S = 0.05


class TimelineOwner(Protocol):
    """The runner uses this part of its session."""

    def current_state(self) -> ClusterState:
        """Return the cluster as the trace shows it now."""

    def on_expect(self, step: int) -> None:
        """Check the expectations of a step."""

    def on_busy(self, until: float) -> None:
        """Note that the timeline is not over before this time."""

    def on_submitted_step(self) -> None:
        """Note that a submitted step begins."""


class TimelineRunner(Actor):
    def __init__(
        self,
        ctx: Context,
        plan: Plan,
        runtime: Runtime,
        owner: TimelineOwner,
        real_components: Mapping[str, RealComponent],
    ) -> None:
        super().__init__(ctx)
        self._owner = owner
        self._plan = plan
        self._experiment = plan.source.experiment
        self.runtime = runtime
        self._client = Client(ctx)
        self._progress = StepProgress(ctx, plan)
        self._targets = Targets(self._experiment.seed, owner.current_state, self._progress.refuse)
        self.fault_injector = FaultInjector(
            self._client, runtime, self._experiment, plan.kubelet_hosts, self._targets, real_components
        )
        self._punctual = PunctualSteps(
            self._client,
            self.fault_injector,
            self._targets,
            self._progress,
            list_nodes=self._list_nodes,
            on_busy=owner.on_busy,
        )
        self._pools = Pools(self._client, self._targets, on_progress=lambda: owner.on_busy(ctx.now()))
        self.submitted_steps = SubmittedSteps(
            ctx, plan, runtime, self._progress, play=self._play, on_busy=owner.on_busy, on_began=owner.on_submitted_step
        )
        self._deployments = Watched(self._client, "Deployment")
        self._retry_lock = asyncio.Lock()
        self._unanswered = UnansweredRequests()
        #: The drains, resizes and upgrades that are under way, by the index of their step.
        self.operations: dict[int, Drain | PoolOperation] = {}

    async def play_plan(self) -> None:
        """Play the timeline. Return when the steps with a fixed time have been performed."""
        for name, actions in self._plan.actions_after.items():
            self.ctx.spawn(self._play_after(name, actions))
        await self._play(self._plan.actions)

    def submit(self, step: Step, deployments: Collection[str]) -> float | None:
        """Add a step during the run. Return its time, or None if it waits for a step that has not ended.

        `deployments` are the keys of all that exist.
        """
        origin = self._progress.ended_at.get(step.after) if step.after else 0.0
        if origin is not None:
            next_millisecond = math.ceil(round(self.ctx.now() * 1000, 6) + 1) / 1000
            step = step.model_copy(update={"at": max(step.at, next_millisecond - origin)})
        if self._plan.served and step.scale and not step.name and not step.after:
            key = full_name(step.scale.deployment)
            if key in deployments and not self._plan.planner.has_object("Deployment", key):
                # An external client made this Deployment. The step stays out of the experiment, which would refuse it.
                patch = Patch("Deployment", key, {"spec": {"replicas": step.scale.replicas}})
                self.ctx.spawn(self._send(NO_STEP, Send(patch, lambda: "the command")))
                return step.at
        self.submitted_steps.add(self._plan.planner.add_live(step.model_copy(update={"submitted": True})))
        return None if origin is None else origin + step.at

    def abandon_operations(self) -> None:
        """Report the steps that are still under way, or still wait, as refused. Call this when the run ends."""
        for step in list(self.operations):
            self._end_operation(step)
        self._progress.refuse_steps_that_still_wait()

    # Keeping time.

    async def _play_after(self, name: str, actions: list[ScheduledAction]) -> None:
        origin = await self._progress.wait_for_end(name)
        actions = [replace(scheduled, at=origin + scheduled.at) for scheduled in actions]
        self._owner.on_busy(max((scheduled.ends_at for scheduled in actions), default=origin))
        await self._play(actions)

    async def _play(self, actions: list[ScheduledAction]) -> None:
        """Perform each action at its time. Requests do not wait for earlier replies, so latency delays no step."""
        self._progress.add(actions)
        self._set_timers(actions)
        for scheduled in actions:
            if scheduled.at > self.ctx.now():
                await self.ctx.sleep_until(scheduled.at)
            self._progress.begin(scheduled.step)
            if isinstance(scheduled.action, Punctual):
                await self._punctual.look_up_and_start(scheduled.step, scheduled.action)
            elif not isinstance(scheduled.action, CheckExpectations):
                work = await self._perform(scheduled)
                self._progress.follow(scheduled.step, work)
                if work and isinstance(scheduled.action, Send):
                    self._unanswered.add(work)

    def _set_timers(self, actions: list[ScheduledAction]) -> None:
        """A timer is on time even if an earlier step is still waiting for the API server."""
        first_actions = {scheduled.step: scheduled for scheduled in reversed(actions)}
        for scheduled in actions:
            if first_actions[scheduled.step] is not scheduled:
                continue
            if isinstance(scheduled.action, CheckExpectations):
                self.ctx.call_at(scheduled.at, self._check_expectations, scheduled.step)
            self.ctx.call_at(scheduled.at + PATIENCE_S, self._catch_up, scheduled, background=True)

    def _check_expectations(self, step: int) -> None:
        self._owner.on_expect(step)
        if self._progress.name_of(step):
            self._progress.begin(step)
            self._progress.follow(step, None)

    def _catch_up(self, scheduled: ScheduledAction) -> None:
        """Begin a step that is late."""
        step, action = scheduled.step, scheduled.action
        self._progress.begin(step)
        if isinstance(action, Punctual):
            self._punctual.start_now(step, action)

    # Actions that need the API server.

    async def _perform(self, scheduled: ScheduledAction) -> Work:
        step = scheduled.step
        match scheduled.action:
            case Send():
                return self.ctx.spawn(self._send(step, scheduled.action))
            case StartArrivals(load, templates):
                objects = synthetic.draw(load, templates, self._experiment.seed)
                arguments = step, scheduled.at, objects, self._unanswered.so_far()
                name = f"{ARRIVALS}/{load.name}"
                self.ctx.start_local_actor(name, lambda ctx: ArrivalsClient(ctx, *arguments), self.ctx.link)
                return self.ctx.sleep_until(scheduled.ends_at) if self._progress.name_of(step) else None
            case AwaitRollout(key):
                return self.ctx.spawn(self._await_rollout(step, key, self._unanswered.so_far()))
            case PatchNodes(target, patch):
                _, patches = await self._patch_nodes(step, target, patch)
                return patches
            case DrainNodes(target, timeout_s):
                names, _ = await self._patch_nodes(step, target, CORDON)
                return self._start_operation(step, Drain(self._client, names, timeout_s))
            case ChangePool(pool, change):
                return self._start_operation(step, PoolOperation(self._pools, pool, change))
        return None

    async def _patch_nodes(self, step: int, target: Target, patch: Obj) -> tuple[list[str], Work]:
        # The list runs as a task, so that it is sent after the requests of earlier steps, which are tasks too.
        names = self._targets.pick(step, target, await self.ctx.spawn(self._list_nodes(target)))
        patches = [self.ctx.spawn(self._send(step, Send(Patch("Node", name, patch)))) for name in names]
        return names, asyncio.gather(*patches, return_exceptions=True)

    def _start_operation(self, step: int, operation: Drain | PoolOperation) -> Work:
        async def run() -> None:
            await operation.run()
            self._end_operation(step)

        self.operations[step] = operation
        return self.ctx.spawn(run())

    def _end_operation(self, step: int) -> None:
        if (operation := self.operations.pop(step, None)) and operation.obstacle:
            self._progress.give_up(step, operation.obstacle)

    async def _await_rollout(self, step: int, key: str, earlier_requests: Answered) -> None:
        """Wait as `kubectl rollout status` does."""
        await earlier_requests()
        if not (reply := await self._client.call_with_retry(Get("Deployment", key))):
            return  # The request for the rollout has been refused for the same reason.
        last = await self._deployments.until(reply.object, lambda obj: is_rolled_out(obj) or has_missed_deadline(obj))
        if last is None or not is_rolled_out(last):
            self._progress.give_up(step, "it passed its progress deadline." if last else "the Deployment was deleted.")

    async def _list_nodes(self, target: Target) -> list[str]:
        return [key_of(node) for node in (await self._call_in_order(target.query())).items]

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
            self._progress.refuse(step, error.message)
            if error.reason == "Invalid":
                place = send.place() if send.place else self._plan.source.locate(("timeline", step))
                self.runtime.abort(
                    InputError(f"{place}: {error.message}. Delete the object first, or leave that field as it was.")
                )
