"""Assumes pods in the cache, and traces how each assumption ends.

An assumed pod counts on its node before the watch shows it bound there. The assumption ends in one of three ways:
the watch confirms it, the scheduler forgets it, or, if assumeTTL is set, it expires.
"""

from kube_model.objects import with_spec
from kube_model.pod import Pod
from kube_model.trace import Assumed, Confirmed, Expired, Forgotten
from schedlab_actors.context import Context, Timer
from scheduler_shard.cache.cache import Cache
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent
from scheduler_shard.queue import SchedulingQueue


class Assumptions:
    def __init__(self, ctx: Context, cache: Cache, queue: SchedulingQueue, ttl_s: float | None) -> None:
        self._ctx = ctx
        self._cache = cache
        self._queue = queue
        self._ttl_s = ttl_s
        self._expiry_timers: dict[str, Timer] = {}
        #: For the uid of each assumed pod whose bind has not been answered, whether the watch has shown its deletion.
        self._is_deleted_while_binding: dict[str, bool] = {}

    def assume(self, pod: Pod, node: str) -> None:
        """Count the pod on the node now, so that the next cycle need not wait for the bind. Upstream: assume."""
        self._cache.assume_pod(pod, node)
        self._is_deleted_while_binding[pod.uid] = False
        self._ctx.emit(Assumed(pod.uid, node))

    def finish_binding(self, pod: Pod) -> None:
        """After a successful bind, start the expiry timer if there is a TTL. Upstream: finishBinding."""
        if self._is_deleted_while_binding.pop(pod.uid, False):
            self.forget(pod, cause="the pod was deleted")  # A new list has skipped the bound version.
        elif self._ttl_s is not None and pod.uid in self._cache.assumed:
            self._expiry_timers[pod.uid] = self._ctx.call_later(self._ttl_s, self._expire, pod.uid)

    def on_deleted(self, pod: Pod) -> None:
        """Forget a deleted pod. If it is unbound and its binding cycle still runs, that cycle forgets it instead."""
        if pod.uid in self._is_deleted_while_binding and not pod.node_name:
            self._is_deleted_while_binding[pod.uid] = True
        else:
            self.forget(pod, cause="the pod was deleted")

    def confirm_or_forget(self, pod: Pod) -> None:
        """Compare the assumption with a pod that the watch shows as bound, and forget it if the node differs.

        If the node is the same, only stop the expiry timer. The caller's `Cache.add_pod` then marks the pod as bound.
        """
        if pod.uid not in self._cache.assumed:
            return
        if self._cache.node_of(pod.uid) == pod.node_name:
            self._stop_expiry(pod.uid)
            self._ctx.emit(Confirmed(pod.uid))
        else:
            self.forget(pod, f"bound to {pod.node_name} by another scheduler")

    def forget(self, pod: Pod, cause: str, *, requeue_others: bool = True) -> None:
        """Remove an assumed pod from its node, and requeue the pods that the freed room may help."""
        self._is_deleted_while_binding.pop(pod.uid, None)
        node = self._cache.node_of(pod.uid)
        if not self._cache.forget_pod(pod.uid):
            return
        self._stop_expiry(pod.uid)
        self._ctx.emit(Forgotten(pod.uid, cause))
        if requeue_others:
            # To the queue, this looks like the deletion of a bound pod.
            assumed_pod = Pod(with_spec(pod.raw, nodeName=node))
            self._queue.move_all_to_active_or_backoff(ClusterEvent(PLACED_POD, old=assumed_pod, new=None))

    def _expire(self, uid: str) -> None:
        """Drop an assumption that was not confirmed in time. Like old Kubernetes releases, requeue no pods."""
        del self._expiry_timers[uid]
        self._cache.forget_pod(uid)
        self._ctx.emit(Expired(uid))

    def _stop_expiry(self, uid: str) -> None:
        if timer := self._expiry_timers.pop(uid, None):
            timer.cancel()
