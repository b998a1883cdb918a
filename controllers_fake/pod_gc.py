"""The pod garbage collector deletes the pods that nothing else will delete.

These are finished pods beyond a threshold, terminating pods that have no node or an out-of-service one, and pods whose
node is gone.
"""

import asyncio

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import ApiError, Patch
from kube_model.client import disruption_patch, status_patch
from kube_model.node import Node
from kube_model.pod import Pod

GC_PERIOD_S = 20.0
#: A node must be missing for this long before its pods are deleted.
QUARANTINE_S = 40.0
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


class PodGarbageCollector(Controller):
    name = "pod-garbage-collector"

    def __init__(self, informers: SharedInformerFactory, terminated_pod_threshold: int) -> None:
        super().__init__(informers, self.gc)
        self._threshold = terminated_pod_threshold
        self._finished_pods: dict[str, Pod] = {}
        #: These nodes have pods but do not exist. Each maps to the time when a pass first saw that, or to None.
        self._missing_nodes: dict[str, float | None] = {}
        self._out_of_service_nodes: dict[str, None] = {}
        #: A finalizer keeps these deleted pods, and no kubelet will give them a final phase.
        self._unscheduled_terminating: dict[str, Pod] = {}
        informers.pods.subscribe(self._on_pod)
        informers.nodes.subscribe(self._on_node)

    async def gc(self, key: None) -> None:
        """Run one pass of the collector. Upstream: gc."""
        pods = self._surplus_finished_pods() + self._terminating_pods_out_of_service()
        one_at_a_time = [*await self._orphaned_pods(), *self._unscheduled_terminating.values()]
        if self._missing_nodes:
            self._schedule_pass()
        deleted = await asyncio.gather(*(self.ctx.spawn(self._mark_failed_and_delete_pod(pod)) for pod in pods))
        deleted += [await self._mark_failed_and_delete_pod(pod) for pod in one_at_a_time]
        if not all(deleted):
            for pod in (*pods, *one_at_a_time):
                if pod.node_name and pod.node_name not in self.informers.nodes.objects:
                    self._missing_nodes[pod.node_name] = None
            self._schedule_pass()

    def _surplus_finished_pods(self) -> list[Pod]:
        """Return the finished pods beyond the threshold: evicted first, then oldest. Upstream: gcTerminated."""
        surplus = len(self._finished_pods) - self._threshold
        if surplus <= 0:
            return []
        pods = self._finished_pods.values()
        return sorted(pods, key=lambda pod: (pod.raw["status"].get("reason") != "Evicted", pod.created))[:surplus]

    def _terminating_pods_out_of_service(self) -> list[Pod]:
        """Return the terminating pods on NotReady nodes that have the out-of-service taint. Upstream: gcTerminating."""
        pod_index = self.informers.pod_index
        return [pod for name in self._out_of_service_nodes for pod in pod_index.on_node(name) if pod.terminating]

    async def _orphaned_pods(self) -> list[Pod]:
        """Return the pods whose node is still missing at the end of its quarantine. Upstream: gcOrphaned."""
        pods = []
        for name, missing_since in list(self._missing_nodes.items()):
            if missing_since is None:
                self._missing_nodes[name] = self.ctx.now()
            elif self.ctx.now() - missing_since >= QUARANTINE_S:
                if not await self.client.find("Node", name):
                    pods += self.informers.pod_index.on_node(name)
                self._missing_nodes.pop(name, None)
        return pods

    async def _mark_failed_and_delete_pod(self, pod: Pod) -> bool:
        """Force-delete `pod`, and return whether that worked. Upstream: markFailedAndDeletePod."""
        try:
            if not pod.finished:
                await self.client.call_with_retry(self._failure_patch(pod))
            await self.client.delete(pod.raw, grace_seconds=0)
        except ApiError:
            return False
        return True

    def _failure_patch(self, pod: Pod) -> Patch:
        """Return a request that marks `pod` as Failed. A pod whose node is gone also gets the reason."""
        if not pod.node_name or pod.node_name in self.informers.nodes.objects:
            return status_patch(pod.raw, {"phase": "Failed"})
        request = disruption_patch(pod.raw, "DeletionByPodGC", "PodGC: node no longer exists", self.ctx.unix_time())
        request.patch["status"]["phase"] = "Failed"
        return request

    def _schedule_pass(self) -> None:
        self.queue.add_after(None, GC_PERIOD_S - self.ctx.now() % GC_PERIOD_S)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (old.finished or old.terminating):
            self._finished_pods.pop(old.key, None)
            self._unscheduled_terminating.pop(old.key, None)
        if new is None:
            return
        if new.finished:
            self._finished_pods[new.key] = new
        elif new.terminating and not new.node_name:
            self._unscheduled_terminating[new.key] = new
            self._schedule_pass()
        is_stuck = new.terminating and new.node_name in self._out_of_service_nodes
        if new.node_name and new.node_name not in self.informers.nodes.objects:
            self._missing_nodes.setdefault(new.node_name)
            self._schedule_pass()
        elif is_stuck or len(self._finished_pods) > self._threshold:
            self._schedule_pass()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node
        self._missing_nodes.pop(node.name, None)
        self._out_of_service_nodes.pop(node.name, None)
        if new is None and self.informers.pod_index.on_node(node.name):
            self._missing_nodes[node.name] = None
            self._schedule_pass()
        elif new and any(taint.key == OUT_OF_SERVICE for taint in new.taints) and not new.ready:
            self._out_of_service_nodes[node.name] = None
            self._schedule_pass()
