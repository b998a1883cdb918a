"""One node's kubelet: it hears of the pods bound to its node, admits or rejects each, and runs them."""

import contextlib

from actors.context import Actor, Context
from kube_model.api import ApiError, List
from kube_model.client import Client, RateLimit, deletion, status_patch
from kube_model.events import Recorder
from kube_model.informer import Informer
from kube_model.node import Node
from kube_model.objects import Obj, timestamp
from kube_model.pod import Pod
from kube_model.trace import Admitted, Rejected, Released
from kubelet_fake.admission import Ledger, Refusal
from kubelet_fake.pod_worker import PodWorker
from kubelet_fake.pool import Pool
from kubelet_fake.status import StatusWriter, node_conditions

RATE_LIMIT = RateLimit(qps=50, burst=100)


class Kubelet(Actor):
    def __init__(self, ctx: Context, name: str, pool: Pool, registration: Obj | None = None) -> None:
        """Without a `registration`, the Node exists already."""
        super().__init__(ctx)
        self._name, self._pool, self._registration = name, pool, registration
        self._client = Client(ctx, RATE_LIMIT)
        self._writer = StatusWriter(self._client)
        self._ledger = Ledger()
        self._workers: dict[str, PodWorker] = {}
        self._nodes = Informer(self._client, List("Node", fields=(("metadata.name", True, name),)), Node)
        self._pods = Informer(self._client, List("Pod", fields=(("spec.nodeName", True, name),)), Pod)

    async def start(self) -> None:
        if self._registration:
            with contextlib.suppress(ApiError):  # it is there from an earlier life
                await self._client.create(self._registration)
            self._registration = None
        self._nodes.subscribe(self._on_node)
        await self._nodes.start()
        if not self._nodes.objects:
            return  # deleted already
        await self._pods.start()
        self._pods.subscribe(self._on_pod)
        for pod in sorted(
            self._pods.objects.values(), key=lambda pod: (pod.uid not in self.ctx.disk.entries, pod.created)
        ):
            self._on_pod(None, pod)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new is None:
            return
        self._node = new
        if not old and not (new.ready and new.allocatable):
            resources = {} if new.allocatable else self._pool.resources()
            conditions = node_conditions(timestamp(self.ctx.unix_time()))
            self._writer.send(status_patch(new.raw, {"conditions": conditions, **resources}))

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            assert old
            self._release(old, "deleted")
            return
        if old is None and not new.finished and not new.terminating:
            self._admit(new)
        elif worker := self._workers.get(new.uid):
            worker.update(new)
        elif new.terminating and not (old and old.terminating):
            self._writer.send(deletion(new.raw, grace_seconds=0))  # nothing of it is running

    def _admit(self, pod: Pod) -> None:
        if refusal := self._ledger.admit(pod, self._node):
            self._reject(pod, refusal)
        else:
            self.ctx.emit(Admitted(pod.uid))
            self._workers[pod.uid] = PodWorker(self.ctx, self._pool, self._writer, self._release, pod)

    def _reject(self, pod: Pod, refusal: Refusal) -> None:
        """This is final. The pod keeps its node, and nobody schedules it again."""
        self.ctx.emit(Rejected(pod.uid, *refusal))
        Recorder(self.ctx, "kubelet", limit_spam=False).warning(pod.raw, *refusal)
        report = {"phase": "Failed", "reason": refusal.reason, "message": f"Pod was rejected: {refusal.message}"}
        self._writer.send(status_patch(pod.raw, report | {"startTime": timestamp(self.ctx.unix_time())}))

    def _release(self, pod: Pod, cause: str) -> None:
        if worker := self._workers.pop(pod.uid, None):
            worker.discard()
            self._ledger.release(pod.uid)
            self.ctx.emit(Released(pod.uid, cause))
