"""Plays a plan against the API server, as an administrator with no rate limit would."""

import math
from random import Random

from actors.context import Actor, Context
from actors.runtime import Runtime
from kube_model.api import ApiError, Patch
from kube_model.client import Client
from kube_model.objects import Obj, key_of
from kube_model.trace import StepBegan, StepRefused
from schedlab.inputs.errors import InputError
from schedlab.timeline.actions import Cue, DrainNodes, Inflict, NodeTarget, PatchNodes, Send
from schedlab.timeline.drain import Drain
from schedlab.timeline.faults import Saboteur
from schedlab.timeline.plan import Plan

DIRECTOR = "timeline"


class Director(Actor):
    def __init__(self, ctx: Context, plan: Plan, runtime: Runtime) -> None:
        super().__init__(ctx)
        self._plan, self._abort = plan, runtime.abort
        self._client = Client(ctx)
        self._saboteur = Saboteur(ctx, runtime, plan.source.experiment, plan.kubelet_hosts)
        #: The drains under way, by their steps.
        self.drains: dict[int, Drain] = {}

    async def play(self) -> None:
        """Requests go out in order without waiting for replies, so latency does not hold up the timeline."""
        begun: set[int] = set()
        for cue in self._plan.cues:
            if cue.at > self.ctx.now():
                await self.ctx.sleep_until(cue.at)
            if cue.step not in begun:
                begun.add(cue.step)
                self.ctx.emit(StepBegan(cue.step, self._plan.descriptions[cue.step]))
            await self._perform(cue)

    async def _perform(self, cue: Cue) -> None:
        match cue.action:
            case Send():
                self.ctx.spawn(self._send(cue.step, cue.action))
            case PatchNodes(target, patch):
                await self._patch_nodes(cue.step, target, patch)
            case DrainNodes(target, timeout_s):
                names = await self._patch_nodes(cue.step, target, {"spec": {"unschedulable": True}})
                self.drains[cue.step] = Drain(self._client, names, timeout_s)
                self.ctx.spawn(self._drain(cue.step))
            case Inflict(target, fault):
                self.ctx.spawn(
                    self._saboteur.inflict(cue.step, fault, await self.ctx.spawn(self._nodes(cue.step, target)))
                )

    def give_up_drains(self) -> None:
        for step in list(self.drains):
            self._end_drain(step)

    async def _patch_nodes(self, step: int, target: NodeTarget, patch: Obj) -> list[str]:
        # As a task, so that it queues behind the requests before it.
        names = await self.ctx.spawn(self._nodes(step, target))
        for name in names:
            self.ctx.spawn(self._send(step, Send(Patch("Node", name, patch))))
        return names

    async def _drain(self, step: int) -> None:
        await self.drains[step].run()
        self._end_drain(step)

    def _end_drain(self, step: int) -> None:
        drain = self.drains.pop(step, None)
        for pod, why in list(drain.obstacles.items())[:1] if drain else ():
            self.ctx.emit(StepRefused(step, f"{self._plan.descriptions[step]} did not finish, because of {pod}: {why}"))

    async def _nodes(self, step: int, target: NodeTarget) -> list[str]:
        names = [key_of(node) for node in (await self._client.insist(target.query())).items]
        if not names:
            self.ctx.emit(StepRefused(step, f"{target} has no nodes"))
        # One order for each target, so that a later step with the same count picks the same nodes.
        Random(f"{self._plan.source.experiment.seed}/{target.kind}/{target.name}").shuffle(names)
        return sorted(names[: target.count or math.ceil(len(names) * (target.percent or 100) / 100)])

    async def _send(self, step: int, send: Send) -> None:
        """A refusal is one of the things that can happen in a cluster. An invalid request is the file's fault."""
        try:
            await self._client.call(send.request)
        except ApiError as error:
            self.ctx.emit(StepRefused(step, error.message))
            if error.reason == "Invalid":
                place = send.place() if send.place else self._plan.source.locate(("timeline", step))
                self._abort(
                    InputError(f"{place}: {error.message}. Delete the object first, or leave that field as it was.")
                )
