"""The resize manager accepts, defers or refuses each in-place resize. Upstream: the kubelet's allocation manager."""

from collections.abc import Callable

from kube_model.node import Node
from kube_model.objects import timestamp
from kube_model.pod import Pod
from kube_model.resize import DEFERRED, INFEASIBLE, RESIZABLE, RESIZE_IN_PROGRESS, RESIZE_PENDING, container_sizes
from kube_model.trace import ResizeDecided
from kubelet_fake.admission import AdmissionFailure, AdmittedPods
from kubelet_fake.pod_worker import PodWorker
from kubelet_fake.resize_status import ResizeStatus, sized
from schedlab_actors.context import Context, Timer

#: Deferred resizes are tried again this long after the last try, if no deletion or other resize comes first.
RETRY_PERIOD_S = 180.0


class ResizeManager:
    """A kubelet creates this when the first of its pods is resized."""

    def __init__(
        self,
        ctx: Context,
        admitted: AdmittedPods,
        get_node: Callable[[], Node],
        admit: Callable[[Pod], AdmissionFailure | None],
    ) -> None:
        self._ctx = ctx
        self._admitted = admitted
        self._get_node = get_node
        self._admit = admit
        #: These are the workers whose resize is new or deferred, by uid, with the one that has waited longest first.
        self._pending: dict[str, PodWorker] = {}
        self._retry_timer: Timer | None = None
        self._retry_at = 0.0

    def on_pod(self, worker: PodWorker, pod: Pod) -> None:
        """Take a new version of a pod that is being resized, or that once was."""
        is_new_resize = worker.resize is None or worker.resize.desired.spec.fingerprint != pod.spec.fingerprint
        if worker.resize is None:
            worker.resize = ResizeStatus(pod, worker.sandbox.allocated)
        worker.resize.desired = pod
        worker.update_pod(sized(pod, worker.resize.actual))
        if is_new_resize:
            self._pending[pod.uid] = worker
            self.retry_soon()

    def on_pod_released(self, uid: str) -> None:
        """Note that a pod has freed its resources. As upstream, that alone starts no retry."""
        self._pending.pop(uid, None)
        if self._pending and self._retry_timer:
            self._set_timer(self._retry_at, background=False)  # The next try may succeed, so the run waits for it.

    def retry_soon(self) -> None:
        """Try the pending resizes once the kubelet has handled the watch events that are due now."""
        if self._pending:
            self._set_timer(self._ctx.now(), background=False)

    def _set_timer(self, due: float, *, background: bool) -> None:
        if self._retry_timer:
            self._retry_timer.cancel()
        self._retry_at = due
        self._retry_timer = self._ctx.call_at(due, self._retry_pending_resizes, background=background)

    def _retry_pending_resizes(self) -> None:
        """Decide on every pending resize. Upstream: retryPendingResizes."""
        self._retry_timer = None
        for worker in sorted(self._pending.values(), key=_retry_order):
            uid = worker.pod.uid
            # The resize of a critical pod may have evicted this one.
            if uid in self._pending and (worker.stopping or self._decide(worker) != DEFERRED):
                del self._pending[uid]
        if self._pending:
            self._set_timer(self._ctx.now() + RETRY_PERIOD_S, background=True)

    def _decide(self, worker: PodWorker) -> str:
        """Allocate the desired resources if they fit. Return the reason if not. Upstream: handlePodResourcesResize."""
        resize = worker.resize
        assert resize
        sizes = container_sizes(resize.desired.spec.raw)
        pod = sized(resize.desired, sizes)
        now = timestamp(self._ctx.unix_time())
        if sizes == container_sizes(worker.sandbox.allocated.raw):
            resize.conditions.pop(RESIZE_PENDING, None)
            worker.actuate_resize()
            return ""
        if failure := _check_capacity(pod, self._get_node()) or self._reallocate(pod):
            before = resize.conditions.get(RESIZE_PENDING)
            resize.set_condition(RESIZE_PENDING, now, failure.reason, failure.message)
            if resize.conditions[RESIZE_PENDING] != before:
                self._ctx.emit(ResizeDecided(pod.uid, pod.requests, failure.reason, failure.message))
            if resize.conditions[RESIZE_PENDING] != before or not resize.is_reported:
                worker.report_status()
            return failure.reason
        self._ctx.emit(ResizeDecided(pod.uid, pod.requests))
        worker.sandbox.allocated = pod.spec
        resize.conditions.clear()
        resize.set_condition(RESIZE_IN_PROGRESS, now)
        worker.report_status()
        worker.actuate_resize()
        return ""

    def _reallocate(self, pod: Pod) -> AdmissionFailure | None:
        """Admit `pod` in place of its earlier size, which stays if the new one is not admitted."""
        earlier = self._admitted.pods[pod.uid]
        self._admitted.remove(pod.uid)
        failure = self._admit(pod)
        if failure is None:
            return None
        self._admitted.add(earlier)
        return AdmissionFailure(DEFERRED, failure.message)


def _check_capacity(pod: Pod, node: Node) -> AdmissionFailure | None:
    """Return a failure if `pod` would not fit even on the empty node. Upstream: canResizePod."""
    for resource in ("memory", "cpu"):
        requested, capacity = pod.requests.get(resource, 0), node.allocatable.get(resource, 0)
        if requested > capacity:
            message = f"Node didn't have enough capacity: {resource}, requested: {requested}, capacity: {capacity}"
            return AdmissionFailure(INFEASIBLE, message)
    return None


def _retry_order(worker: PodWorker) -> tuple[bool, int, bool]:
    """Put resizes that raise no request first, then higher priorities, and then Guaranteed pods.

    Upstream: sortPendingResizes.
    """
    assert worker.resize
    pod = worker.resize.desired
    allocated = worker.sandbox.allocated.requests
    grows = any(pod.spec.requests.get(name, 0) > allocated.get(name, 0) for name in RESIZABLE)
    return grows, -pod.priority, pod.spec.qos_class != "Guaranteed"
