"""The gateway of a scheduler from outside. It traces what that scheduler's requests give away."""

from typing import Any

from apiserver_fake.rest.gateway import Gateway
from kube_model import api, trace
from kube_model.objects import condition_of
from kube_model.pod import Pod


class SchedulerGateway(Gateway):
    async def exchange(self, request: api.Request) -> Any:
        if isinstance(request, api.Bind) and not (request.options and request.options.dry_run):
            return await self._bind(request)
        seen = self._seen()
        reply = await super().exchange(request)
        wrote_status = type(reply) is api.Ok and reply.version and getattr(request, "subresource", "") == "status"
        if wrote_status and reply.object["kind"] == "Pod":
            self._note_status(Pod(reply.object), seen)
        return reply

    async def _bind(self, request: api.Bind) -> Any:
        self.ctx.emit(trace.Attempted(request.uid, 0, request.node, "", *self._seen()))
        self.ctx.emit(trace.BindSent(request.uid, request.node))
        reply = await super().exchange(request)
        code, version = (201, reply.version) if type(reply) is api.Ok else (reply.code if reply else 503, 0)
        self.ctx.emit(trace.BindAnswered(request.uid, code, version))
        return reply

    def _note_status(self, pod: Pod, seen: tuple[int, int]) -> None:
        scheduled, disruption = condition_of(pod.raw, "PodScheduled"), condition_of(pod.raw, "DisruptionTarget")
        if not pod.node_name and scheduled.get("status") == "False":
            self.ctx.emit(trace.Attempted(pod.uid, 0, "", scheduled.get("message", ""), *seen))
        elif pod.node_name and disruption.get("reason") == "PreemptionByScheduler":
            self.ctx.emit(trace.Evicted(pod.uid, pod.node_name, "preemption", disruption.get("message", "")))

    def _seen(self) -> tuple[int, int]:
        """It cannot know more than it has been sent."""
        return self.passed_on.get("Pod", 0), self.passed_on.get("Node", 0)
