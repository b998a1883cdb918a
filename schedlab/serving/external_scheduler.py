"""Connects an external scheduler to a run, and derives trace events from that scheduler's requests."""

from typing import Any

from apiserver_fake.rest.gateway import Gateway
from kube_model import api, trace
from kube_model.objects import condition_of
from kube_model.pod import Pod


class SchedulerGateway(Gateway):
    async def exchange(self, request: api.Request) -> Any:
        if isinstance(request, api.Bind) and not (request.options and request.options.dry_run):
            return await self._bind(request)
        versions = self._sent_versions()
        reply = await super().exchange(request)
        wrote_status = type(reply) is api.Ok and reply.version and getattr(request, "subresource", "") == "status"
        if wrote_status and reply.object["kind"] == "Pod":
            self._trace_status_write(Pod(reply.object), versions)
        return reply

    async def _bind(self, request: api.Bind) -> Any:
        self.on_attempt_seen(request.uid, self._sent_versions(), node=request.node)
        self.ctx.emit(trace.BindSent(request.uid, request.node))
        reply = await super().exchange(request)
        if type(reply) is api.Ok:
            self.ctx.emit(trace.BindAnswered(request.uid, code=201, rv=reply.version))
        else:
            self.ctx.emit(trace.BindAnswered(request.uid, code=reply.code if reply else 503, rv=0))
        return reply

    def _trace_status_write(self, pod: Pod, versions: tuple[int, int]) -> None:
        """Trace the failed attempt or the preemption that a pod's new conditions show."""
        scheduled = condition_of(pod.raw, "PodScheduled")
        disruption = condition_of(pod.raw, "DisruptionTarget")
        if not pod.node_name and scheduled.get("status") == "False":
            self.on_attempt_seen(pod.uid, versions, message=scheduled.get("message", ""))
        elif pod.node_name and disruption.get("reason") == "PreemptionByScheduler":
            # The condition does not say which pod needed the room.
            self.ctx.emit(trace.Evicted(pod.uid, pod.node_name, "preemption", "a pod with a higher priority"))

    def on_attempt_seen(self, uid: str, versions: tuple[int, int], *, node: str = "", message: str = "") -> None:
        """Trace an attempt that a request shows. A failure that repeats the last message causes no request."""
        self._trace_attempt(uid, versions, node=node, message=message)

    def _trace_attempt(self, uid: str, versions: tuple[int, int], *, node: str = "", message: str = "") -> None:
        """Trace an attempt with the number 0, because an external scheduler's own count is not known."""
        pods_rv, nodes_rv = versions
        self.ctx.emit(trace.Attempted(uid, attempt=0, node=node, message=message, pods_rv=pods_rv, nodes_rv=nodes_rv))

    def _sent_versions(self) -> tuple[int, int]:
        """Return the last resourceVersions of pods and nodes that were sent. The scheduler cannot know later ones."""
        return self.last_sent_version.get("Pod", 0), self.last_sent_version.get("Node", 0)
