"""Applies watch events to the cache and the queue. Upstream: pkg/scheduler/eventhandlers.go.

In every handler, `old` is None for an addition, and `new` is None for a deletion.
"""

from collections.abc import Callable, Collection

from kube_model.node import Node
from kube_model.objects import Obj
from kube_model.pod import Pod
from scheduler_shard.assumptions import Assumptions
from scheduler_shard.framework.framework import Frameworks
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import PLACED_POD, POD_STATUS, ClusterEvent, nominated_node_of
from scheduler_shard.queue import SchedulingQueue


class EventHandlers:
    def __init__(
        self,
        *,
        handle: Handle,
        frameworks: Frameworks,
        queue: SchedulingQueue,
        assumptions: Assumptions,
        responsible_for_pod: Callable[[Pod], bool],
        after_deletion: Callable[[Pod], None] = lambda pod: None,
    ) -> None:
        self._handle = handle
        self._cache = handle.cache
        self._waiting_pods = handle.require_cluster_access().waiting_pods
        self._frameworks = frameworks
        self._has_extenders = any(framework.extenders.configs for framework in frameworks.values())
        self._queue = queue
        self._assumptions = assumptions
        self._responsible_for_pod = responsible_for_pod
        self._after_deletion = after_deletion

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """If the pod is bound, add it to the cache. If this shard must schedule it, add it to the queue."""
        for listener in self._handle.pod_listeners:
            listener(old, new)
        if new is None:
            assert old
            self._on_deleted_pod(old)
            self._after_deletion(old)
        elif new.node_name:
            self._on_bound_pod(old, new)
        elif not self._responsible_for_pod(new):
            self._give_up(new)
        elif new.uid not in self._cache.assumed:
            self._on_pending_pod(old, new)

    def on_initial_nodes(self, nodes: Collection[Node]) -> None:
        """Add the nodes of the first list together, so that the cache can store them in search order."""
        self._cache.allocate_rows(nodes)
        for node in nodes:
            self.on_node(None, node)

    def on_node(self, old: Node | None, new: Node | None) -> None:
        """Update the cache, and tell the queue if the change can affect scheduling.

        Upstream: addNodeToCache, updateNodeInCache and deleteNodeFromCache.
        """
        if new is None:
            assert old
            self._cache.remove_node(old.name)
        if new is None or self._cache.set_node(new):
            self._queue.move_all_to_active_or_backoff(ClusterEvent("Node", old, new))

    def on_other(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        """Handle a change to another kind that a plugin watches. The informer has stored the object already."""
        self._handle.note_change(kind, old, new)
        self._queue.move_all_to_active_or_backoff(ClusterEvent(kind, old, new))

    def on_ownership_change(self) -> None:
        """Queue the pending pods that this shard has become responsible for, and drop those that it has lost."""
        for pod in list(self._handle.pods.values()):
            if pod.node_name or pod.uid in self._cache.assumed:
                continue
            is_responsible = self._responsible_for_pod(pod)
            is_queued = pod.uid in self._queue.pods
            if is_responsible and not is_queued:
                self._on_pending_pod(None, pod)
            elif is_queued and not is_responsible:
                self._give_up(pod)

    def _on_pending_pod(self, old: Pod | None, new: Pod) -> None:
        """Queue the pod, or update its entry. Upstream: addPodToSchedulingQueue, updatePodInSchedulingQueue."""
        old_nominated_node = nominated_node_of(old) if old else ""
        new_nominated_node = nominated_node_of(new)
        if new_nominated_node != old_nominated_node:
            self._cache.nominate(new, new_nominated_node)
        elif new.uid in self._cache.nominated:
            # `failure.py` caches a nomination before it patches the pod, so this version may not show it yet.
            # Keep the cached nomination, and store the newer pod with it.
            self._cache.nominate(new, self._cache.nomination_of(new.uid))
        if old and new.uid in self._queue.pods:
            self._queue.update(old, new)
        else:
            self._queue.add(new, self._frameworks.for_pod(new))
        if old and old_nominated_node and old_nominated_node != new_nominated_node:
            self._on_nomination_ended(old)

    def _on_bound_pod(self, old: Pod | None, new: Pod) -> None:
        """Count the pod on its node, which ends any assumption about it. Upstream: addPodToCache, updatePodInCache."""
        pending = old if old and not old.node_name else None
        if pending:
            old = None  # Queueing hints see a newly bound pod as the addition of a PLACED_POD, not as an update.
        self._queue.delete(new.uid)
        self._assumptions.confirm_or_forget(new)
        placement_changed = self._cache.add_pod(new)
        # The queue also hears of a bind that only confirms an assumption, although that changes no placement.
        if not old or placement_changed or old.requests != new.requests:
            self._queue.move_all_to_active_or_backoff(ClusterEvent(PLACED_POD, old, new))
        elif self._has_extenders:
            self._queue.move_all_to_active_or_backoff(ClusterEvent(POD_STATUS, old, new))
        # Kubernetes 1.34 does this even if the pod was bound to its nominated node.
        if pending and nominated_node_of(pending) and self._responsible_for_pod(pending):
            self._on_nomination_ended(pending)

    def _on_deleted_pod(self, pod: Pod) -> None:
        """Remove the pod from Permit, the queue and the cache.

        Upstream: deletePodFromCache and deletePodFromSchedulingQueue.
        """
        if waiting_pod := self._waiting_pods.get(pod.uid):
            waiting_pod.reject(plugin="", reason="removed")
        self._queue.delete(pod.uid)
        self._cache.unnominate(pod.uid)
        self._assumptions.on_deleted(pod)
        if pod.node_name:
            self._cache.remove_pod(pod.uid)
            self._queue.move_all_to_active_or_backoff(ClusterEvent(PLACED_POD, pod, None))
        elif nominated_node_of(pod) and self._responsible_for_pod(pod):
            self._on_nomination_ended(pod)

    def _give_up(self, pod: Pod) -> None:
        """Drop a pending pod that another scheduler or shard must place, and drop its nomination."""
        self._queue.delete(pod.uid)
        if pod.uid in self._cache.nominated:
            self._cache.unnominate(pod.uid)
            self._on_nomination_ended(pod)

    def _on_nomination_ended(self, pod: Pod) -> None:
        """Requeue the pods that the nomination may have kept out: those whose priority is not higher.

        The queue hears of it as of the deletion of a bound pod. If the pod itself still waits, it can be requeued too.
        """
        self._queue.move_all_to_active_or_backoff(ClusterEvent(PLACED_POD, pod, None), max_priority=pod.priority)
