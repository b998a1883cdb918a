"""Connects the real kube-controller-manager to a run."""

from typing import Any

from kube_model import api, trace
from kube_model.objects import Obj, condition_of
from schedlab.real.gateway import RealGateway


class RealControllers(RealGateway):
    """This gateway traces the taint evictions that the process's requests show."""

    #: The garbage collector watches every kind, and so it is the last controller to be ready.
    READY_LINES = ("Proceeding to collect garbage",)

    async def exchange(self, request: api.Request) -> Any:
        reply = await super().exchange(request)
        if isinstance(request, api.Delete) and request.kind == "Pod" and type(reply) is api.Ok and reply.version:
            assert reply.object
            self._trace_eviction(reply.object)
        return reply

    def _trace_eviction(self, pod: Obj) -> None:
        was_tainted = condition_of(pod, "DisruptionTarget").get("reason") == "DeletionByTaintManager"
        if was_tainted and pod["status"]["phase"] in ("Pending", "Running"):
            self.ctx.emit(trace.Evicted(pod["metadata"]["uid"], pod["spec"]["nodeName"], "taint", "a NoExecute taint"))
