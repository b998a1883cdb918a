"""Connects the real kube-controller-manager to a run."""

from collections.abc import Callable
from typing import Any

from apiserver_fake.rest.gateway import Gateway
from kube_model import api, trace
from kube_model.objects import Obj, condition_of
from schedlab_actors.context import Context


class RealControllers(Gateway):
    """This gateway stands for one process, and traces the taint evictions that its requests show."""

    #: The garbage collector watches every kind, and so it is the last controller to be ready.
    READY_LINES = ("Proceeding to collect garbage",)

    def __init__(self, ctx: Context, call_threadsafe: Callable[[Callable[[], object]], bool]) -> None:
        super().__init__(ctx, call_threadsafe)
        #: This is called before each request.
        self.on_request: Callable[[api.Request], None] = lambda request: None

    async def exchange(self, request: api.Request) -> Any:
        self.on_request(request)
        reply = await super().exchange(request)
        if isinstance(request, api.Delete) and request.kind == "Pod" and type(reply) is api.Ok and reply.version:
            assert reply.object
            self._trace_eviction(reply.object)
        return reply

    def on_log_line(self, line: str) -> None:
        """Ignore the line. The requests show everything that the trace has about controllers."""

    def _trace_eviction(self, pod: Obj) -> None:
        was_tainted = condition_of(pod, "DisruptionTarget").get("reason") == "DeletionByTaintManager"
        if was_tainted and pod["status"]["phase"] in ("Pending", "Running"):
            self.ctx.emit(trace.Evicted(pod["metadata"]["uid"], pod["spec"]["nodeName"], "taint", "a NoExecute taint"))
