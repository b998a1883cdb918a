"""The taint eviction controller deletes a pod that does not, or no longer does, tolerate its node's NoExecute taints.

It ignores PodDisruptionBudgets.
"""

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import ApiError
from kube_model.client import disruption_patch
from kube_model.node import Node
from kube_model.pod import Pod
from kube_model.taints import NO_EXECUTE, Taint, seconds_tolerated
from kube_model.trace import Evicted
from schedlab_actors.context import Timer

MAX_ATTEMPTS = 5
RETRY_S = 0.01


class TaintEvictionController(Controller):
    name = "taint-eviction-controller"
    workers = 1000

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.delete_pod)
        #: This maps the uid of each pod that must be evicted to the timer that queues its deletion.
        self._eviction_timers: dict[str, Timer] = {}
        informers.nodes.subscribe(self._on_node)
        informers.pods.subscribe(self._on_pod)

    async def delete_pod(self, work_item: tuple[str, str, str]) -> None:
        """Evict a pod whose time is over, or give up after a few attempts. Upstream: deletePodHandler."""
        pod_key, uid, taints = work_item
        pod = self.informers.pods.objects.get(pod_key)
        if pod is None or pod.uid != uid or pod.terminating or uid not in self._eviction_timers:
            return
        self.recorder.normal(pod.raw, "TaintManagerEviction", f"Marking for deletion Pod {pod.key}")
        for _ in range(MAX_ATTEMPTS):
            try:
                await self._add_condition_and_delete_pod(pod, taints)
            except ApiError:
                await self.ctx.sleep(RETRY_S)
            else:
                return
        # As in Kubernetes, the pod now stays until its node's taints change or the controller restarts.
        self._eviction_timers.pop(uid, None)

    async def _add_condition_and_delete_pod(self, pod: Pod, taints: str) -> None:
        message = "Taint manager: deleting due to NoExecute taint"
        try:
            await self.client.call(disruption_patch(pod.raw, "DeletionByTaintManager", message, self.ctx.unix_time()))
        except ApiError as error:
            if error.is_not_found_or_replaced:
                return
            raise
        if await self.client.delete(pod.raw) and not pod.finished:
            self.ctx.emit(Evicted(pod.uid, pod.node_name, "taint", taints))

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        # The deletion of a node does not cancel its evictions.
        if new and (new.taints or (old and old.taints)) and _no_execute_taints(old) != _no_execute_taints(new):
            pods = list(self.informers.pod_index.on_node(new.name))
            self.ctx.random.shuffle(pods)  # Kubernetes takes them in a random order.
            for pod in pods:
                self._process_pod_on_node(pod)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            assert old
            self._cancel_eviction(old)
        elif new.node_name:
            if old and old.node_name and old.raw["spec"]["tolerations"] == new.raw["spec"]["tolerations"]:
                return
            self._process_pod_on_node(new)

    def _process_pod_on_node(self, pod: Pod) -> None:
        """Schedule or cancel the eviction of `pod`, as its node's taints require. Upstream: processPodOnNode."""
        node = self.informers.nodes.objects.get(pod.node_name)
        tolerated_s = seconds_tolerated(node.taints, pod.spec.tolerations) if node and node.taints else None
        if node is None or tolerated_s is None:
            if self._cancel_eviction(pod) and not pod.terminating:
                self.recorder.normal(pod.raw, "TaintManagerEviction", f"Cancelling deletion of Pod {pod.key}")
            return
        # A timer that is already running is kept, unless the pod does not tolerate a taint at all.
        taints = _no_execute_taints(node)
        if not all(any(toleration.tolerates(taint) for toleration in pod.spec.tolerations) for taint in taints):
            self._cancel_eviction(pod)
        if pod.uid not in self._eviction_timers:
            work_item = pod.key, pod.uid, ", ".join(map(str, taints))
            self._eviction_timers[pod.uid] = self.ctx.call_later(tolerated_s, self.queue.add, work_item)

    def _cancel_eviction(self, pod: Pod) -> bool:
        """Cancel the eviction of `pod`, and return whether one was scheduled."""
        if timer := self._eviction_timers.pop(pod.uid, None):
            timer.cancel()
        return timer is not None


def _no_execute_taints(node: Node | None) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == NO_EXECUTE] if node else []
