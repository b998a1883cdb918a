"""A kubelet watches the pods that are bound to its node, admits or rejects each one, and runs those that it admits."""

from kube_model.api import Create, List, pods_on
from kube_model.behaviour import MEMORY_USAGE, STARTUP, used_memory
from kube_model.client import Client, RateLimit, deletion, status_patch
from kube_model.events import Recorder
from kube_model.held import HELD, TERMINATING
from kube_model.informer import Informer
from kube_model.node import Node, node_view
from kube_model.objects import Obj, condition_of, timestamp
from kube_model.pod import Pod, pod_view
from kube_model.resize import RESIZE_IN_PROGRESS, RESIZE_PENDING, allocated_spec, container_sizes, reports_resources
from kube_model.trace import Admitted, Evicted, Rejected, Released
from kubelet_fake.admission import AdmissionFailure, AdmittedPods, check_node_pressure
from kubelet_fake.eviction_manager import EvictionManager
from kubelet_fake.memory import MemoryBounds
from kubelet_fake.node_status import changed_conditions, node_images
from kubelet_fake.pod_worker import PodWorker, was_admitted_elsewhere
from kubelet_fake.pool import Pool
from kubelet_fake.resize_manager import ResizeManager
from kubelet_fake.resize_status import sized
from kubelet_fake.signals import ReportPressure
from kubelet_fake.status_manager import StatusManager
from kubelet_fake.timing import startup_seconds
from schedlab_actors.context import Actor, Context, Timer
from schedlab_actors.messages import Message

RATE_LIMIT = RateLimit(qps=50, burst=100)
#: A change that is not urgent waits this long for the next update of the node's status.
NODE_STATUS_UPDATE_PERIOD_S = 10.0


class Kubelet(Actor):
    def __init__(
        self,
        ctx: Context,
        name: str,
        pool: Pool,
        initial_node: Obj | None = None,
        *,
        separate_node_status: bool = False,
    ) -> None:
        """Make the kubelet of the node `name`. It registers `initial_node`. If that is None, the Node must exist."""
        super().__init__(ctx)
        self.pool = pool
        self._initial_node = initial_node
        self._client = Client(ctx, RATE_LIMIT)
        self.status_manager = StatusManager(self._client)
        self._node_status_manager = StatusManager(self._client) if separate_node_status else self.status_manager
        self._admitted = AdmittedPods()
        self._workers: dict[str, PodWorker] = {}
        self._eviction_manager: EvictionManager | None = None
        self._resize_manager: ResizeManager | None = None
        #: Injected faults make the node report these pressure conditions.
        self._injected_pressures: list[str] = []
        self._pulled_images: dict[str, None] = {}
        self._node_status_timer: Timer | None = None
        self._node: Node | None = None
        self._nodes = Informer(self._client, List("Node", fields=(("metadata.name", True, name),)), node_view)
        self._pods = Informer(self._client, pods_on(name), pod_view)

    async def start(self) -> None:
        if self._initial_node:
            # An earlier incarnation of this kubelet may have created the Node already.
            await self._client.call_with_retry(Create(self._initial_node))
            self._initial_node = None
        self._nodes.subscribe(self._on_node)
        await self._nodes.start()
        if self._node is None:
            return  # The Node has been deleted.
        await self._pods.start()
        self._pods.subscribe(self._on_pod)
        pods = self._pods.objects.values()
        sandboxes = self.ctx.disk.entries
        self._release_old_sandboxes({pod.uid: pod for pod in pods if not pod.finished})
        # The pods that are running already get their resources first, and then the oldest pods.
        for pod in sorted(pods, key=lambda pod: (pod.uid not in sandboxes, pod.phase != "Running", pod.created)):
            self._on_pod(None, pod)

    def _release_old_sandboxes(self, pods: dict[str, Pod]) -> None:
        """Release the pods that ended while this kubelet was down. `pods` has the unfinished pods by uid."""
        for uid, sandbox in sorted(self.ctx.disk.entries.items()):
            if uid not in pods or (sandbox.is_dead and pods[uid].terminating):
                self.ctx.disk.delete(uid)
            if sandbox.is_dead:
                self.ctx.emit(Released(uid, "its machine had lost power"))
            elif uid not in pods:
                self.ctx.emit(Released(uid, "deleted while its kubelet was down"))

    def on_signal(self, message: Message) -> None:
        assert isinstance(message, ReportPressure)
        self._injected_pressures = message.conditions
        self._sync_node_status(force=True)

    # The node's status.

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new is None:
            return
        self._node = new
        if not old:
            self._sync_node_status()
        elif old.raw["status"].get("conditions") != new.raw["status"].get("conditions") and not new.ready:
            self._sync_node_status_later()  # The node lifecycle controller has marked the node as not ready.

    def _pressure_conditions(self) -> list[str]:
        if self._eviction_manager and self._eviction_manager.is_under_memory_pressure:
            return [*self._injected_pressures, "MemoryPressure"]
        return self._injected_pressures

    def _sync_node_status_later(self) -> None:
        if not self._node_status_timer:
            self._node_status_timer = self.ctx.call_later(NODE_STATUS_UPDATE_PERIOD_S, self._sync_node_status)

    def _sync_node_status(self, force: bool = False) -> None:
        """Patch the parts of the Node's status that are out of date. Upstream: syncNodeStatus.

        `force` sends every condition. A change of pressure needs that, because the cached Node may not show the
        previous patch yet.
        """
        if self._node_status_timer:
            self._node_status_timer.cancel()
            self._node_status_timer = None
        if (node := self._node) is None:
            return
        reported = {} if force else node.conditions
        changes: Obj = {}
        if conditions := changed_conditions(reported, timestamp(self.ctx.unix_time()), self._pressure_conditions()):
            changes["conditions"] = conditions
        if self._pulled_images.keys() - node.images.keys():
            changes["images"] = node_images(node.raw, self._pulled_images, self.pool.image_size)
        if not node.allocatable:
            changes |= {field: value for field, value in self.pool.resources().items() if value}
        if changes:
            self._node_status_manager.send(status_patch(node.raw, changes))

    # Admission.

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            assert old
            self.release_pod(old, "deleted")
            if self._resize_manager:
                self._resize_manager.retry_soon()
            return
        if old is None and not new.finished and (new.uid in self.ctx.disk.entries or not new.terminating):
            self._handle_pod_addition(new)
        if worker := self._workers.get(new.uid):
            if worker.resize or _is_being_resized(new, worker):
                self._get_resize_manager().on_pod(worker, new)
            else:
                self._admitted.refresh(new)
                worker.update_pod(new)
        elif new.terminating and not (old and old.terminating) and new.annotations.get(HELD) != TERMINATING:
            if old is None and not new.finished:  # It never started. A Job may be waiting for its final phase.
                self.status_manager.send(status_patch(new.raw, {"phase": "Failed"}))
            self.status_manager.send(deletion(new.raw, grace_seconds=0))  # The pod has no containers to stop.

    def _handle_pod_addition(self, pod: Pod) -> None:
        """Admit `pod` and start its worker, or reject it. Upstream: HandlePodAdditions."""
        sandbox = self.ctx.disk.entries.get(pod.uid)
        # A pod is admitted with the resources that were allocated to it. A resize is decided on afterwards.
        allocated = pod
        if sandbox and (sandbox.allocated is not pod.spec or reports_resources(pod.raw)):
            allocated = sized(pod, container_sizes(sandbox.allocated.raw))
        elif reports_resources(pod.raw):
            allocated = sized(pod, container_sizes(allocated_spec(pod.raw)))
        if sandbox and not sandbox.is_dead:
            self._admitted.add(allocated)  # Its containers kept running while the kubelet was down.
        elif failure := self._admit(allocated, is_running=not sandbox and was_admitted_elsewhere(pod)):
            self.ctx.disk.delete(pod.uid)
            self._reject_pod(pod, failure)
            return
        else:
            startup_pool = "" if STARTUP in pod.annotations else self.pool.name
            may_be_resized = allocated is not pod or pod.raw["metadata"].get("generation", 1) > 1
            requests = allocated.requests if may_be_resized else None
            startup_s = startup_seconds(pod, self.pool)
            self.ctx.emit(Admitted(pod.uid, startup_s, startup_pool, requests, pod.spec.probe_delay_s, bool(sandbox)))
        self._workers[pod.uid] = worker = PodWorker(self, allocated)
        if allocated is not pod and any(condition_of(pod.raw, kind) for kind in (RESIZE_PENDING, RESIZE_IN_PROGRESS)):
            self._get_resize_manager().on_pod(worker, pod)

    def _admit(self, pod: Pod, is_running: bool = False) -> AdmissionFailure | None:
        """Admit `pod`, or return the reason why it cannot run. A critical pod preempts other pods if it needs to."""
        if is_running:  # It stays, even if its node has other labels or less room than when it started.
            self._admitted.add(pod)
            return None
        node = self._get_node()
        if pod.critical:
            return self._admitted.admit_critical(pod, node, lambda victim: self._preempt(victim, pod))
        return check_node_pressure(pod, self._pressure_conditions()) or self._admitted.admit(pod, node)

    def _preempt(self, victim: Pod, preemptor: Pod) -> None:
        self.ctx.emit(Evicted(victim.uid, victim.node_name, "preemption", preemptor.key))
        self._workers[victim.uid].evict(
            "Preempting",
            "Preempted in order to admit critical pod",
            immediately=True,
            disruption_message="Pod was preempted by Kubelet to accommodate a critical pod.",
        )

    def _get_node(self) -> Node:
        assert self._node
        return self._node

    def _get_resize_manager(self) -> ResizeManager:
        if self._resize_manager is None:
            self._resize_manager = ResizeManager(self.ctx, self._admitted, self._get_node, self._admit)
        return self._resize_manager

    def _reject_pod(self, pod: Pod, failure: AdmissionFailure) -> None:
        """Mark `pod` as Failed. It stays bound to this node, and is never scheduled again. Upstream: rejectPod."""
        self.ctx.emit(Rejected(pod.uid, failure.reason, failure.message))
        self.record_warning(pod, failure.reason, failure.message)
        status = {
            "phase": "Failed",
            "reason": failure.reason,
            "message": f"Pod was rejected: {failure.message}",
            "startTime": timestamp(self.ctx.unix_time()),
        }
        self.status_manager.send(status_patch(pod.raw, status))

    # The callbacks of the pod workers and of the eviction manager.

    def on_pod_started(self, pod: Pod) -> None:
        assert self._node
        if not all(map(self._pulled_images.__contains__, pod.spec.images)):
            self._pulled_images |= dict.fromkeys(pod.spec.images)
            self._sync_node_status_later()
        # Pods that stay within their requests fit in the allocatable memory. So memory can run short only if the
        # system's daemons use some, or if an annotation makes a pod use more than it requests.
        exceeds_request = MEMORY_USAGE in pod.annotations and used_memory(pod) > pod.requests.get("memory", 0)
        if not self._eviction_manager and (self.pool.system_memory_usage or exceeds_request):
            self._eviction_manager = EvictionManager(
                self.ctx,
                self._workers,
                get_bounds=self._memory_bounds,
                report_pressure=lambda: self._sync_node_status(force=True),
            )
        if self._eviction_manager:
            self._eviction_manager.check_memory()

    def release_pod(self, pod: Pod, cause: str) -> None:
        if worker := self._workers.pop(pod.uid, None):
            worker.clean_up()
            self._admitted.remove(pod.uid)
            self.ctx.emit(Released(pod.uid, cause))
            if self._resize_manager:
                self._resize_manager.on_pod_released(pod.uid)

    def record_warning(self, pod: Pod, reason: str, message: str) -> None:
        Recorder(self.ctx, "kubelet", limit_spam=False).warning(pod.raw, reason, message)

    def _memory_bounds(self) -> MemoryBounds:
        return MemoryBounds.of(self._get_node(), self.pool)


def _is_being_resized(pod: Pod, worker: PodWorker) -> bool:
    """Return whether the spec or the status of `pod` gives other resources than those that are allocated to it."""
    allocated = worker.sandbox.allocated
    if pod.requests is not pod.spec.requests:
        return True
    return pod.spec is not allocated and container_sizes(pod.spec.raw) != container_sizes(allocated.raw)
