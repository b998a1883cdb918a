"""Connects the real kube-controller-manager to a run."""

from collections.abc import Callable
from typing import Any

from kube_model import api, trace
from kube_model.node import Node
from kube_model.objects import Obj, condition_of
from kube_model.taints import NO_EXECUTE
from schedlab.real.gateway import RealGateway
from schedlab_actors.context import Context


class RealControllers(RealGateway):
    """This gateway traces the taint evictions that the process's requests show."""

    #: The garbage collector watches every kind, and so it is the last controller to be ready.
    READY_LINES = ("Proceeding to collect garbage",)

    def __init__(self, ctx: Context, call_threadsafe: Callable[[Callable[[], object]], bool]) -> None:
        super().__init__(ctx, call_threadsafe)
        #: For each node, this has the last NoExecute taints that the process was told about.
        self._taints: dict[str, str] = {}

    async def exchange(self, request: api.Request) -> Any:
        reply = await super().exchange(request)
        if isinstance(request, api.List) and request.kind == "Node" and type(reply) is api.Listed:
            for obj in reply.items:
                self._note_taints(Node(obj))
        if isinstance(request, api.Delete) and request.kind == "Pod" and type(reply) is api.Ok and reply.version:
            assert reply.object
            self._trace_eviction(reply.object)
        return reply

    def passes_on(self, kind: str, obj: Obj) -> bool:
        if kind == "Node":
            self._note_taints(Node(obj))
        return True

    def _note_taints(self, node: Node) -> None:
        if taints := [str(taint) for taint in node.taints if taint.effect == NO_EXECUTE]:
            self._taints[node.name] = ", ".join(taints)

    def _trace_eviction(self, pod: Obj) -> None:
        was_tainted = condition_of(pod, "DisruptionTarget").get("reason") == "DeletionByTaintManager"
        if was_tainted and pod["status"]["phase"] in ("Pending", "Running"):
            node = pod["spec"].get("nodeName", "")
            self.ctx.emit(trace.Evicted(pod["metadata"]["uid"], node, "taint", self._taints.get(node, NO_EXECUTE)))
