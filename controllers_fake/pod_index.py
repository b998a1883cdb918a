"""The pod index groups pods by owner and by node, and keeps counts, so that no controller has to scan all pods."""

from collections import defaultdict
from typing import TypeVar

from kube_model.objects import condition_of, parse_timestamp
from kube_model.pod import Pod

K = TypeVar("K")


class OwnedPods:
    """These are the pods that one owner controls. A pod is *active* if it is neither finished nor terminating."""

    __slots__ = ("_label_counts", "_ready_counts", "active", "pods", "ready")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.active: dict[str, Pod] = {}
        #: This is the number of active pods that are ready. `_ready_counts` counts them by when they became ready.
        self.ready = 0
        self._ready_counts: defaultdict[float, int] = defaultdict(int)
        #: This counts the active pods by their labels.
        self._label_counts: defaultdict[tuple[tuple[str, str], ...], int] = defaultdict(int)

    def count_labeled(self, labels: dict[str, str]) -> int:
        """Return the number of active pods that have all of `labels`."""
        return sum(count for items, count in self._label_counts.items() if labels.items() <= dict(items).items())

    def count_available(self, min_ready_s: int, now: float) -> int:
        """Return the number of active pods that have been ready for at least `min_ready_s`."""
        if not min_ready_s:
            return self.ready
        return sum(count for since, count in self._ready_counts.items() if since + min_ready_s <= now)

    def next_available_in_s(self, min_ready_s: int, now: float) -> float | None:
        """Return the seconds until the next ready pod becomes available, or None if no pod is waiting for that."""
        if not min_ready_s:
            return None
        waits_s = (since + min_ready_s - now for since in self._ready_counts)
        return min((wait_s for wait_s in waits_s if wait_s > 0), default=None)

    def add(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        if not pod.finished and not pod.terminating:
            self.active[pod.key] = pod
            self._label_counts[tuple(pod.labels.items())] += 1
            if pod.ready:
                self.ready += 1
                self._ready_counts[ready_since(pod)] += 1

    def replace_active(self, old: Pod, new: Pod) -> None:
        """Do what `remove` and `add` do, for two active versions of a pod that have the same labels."""
        key = new.key
        del self.pods[key], self.active[key]
        self.pods[key] = self.active[key] = new
        if old.ready:
            self.ready -= 1
            _decrement(self._ready_counts, ready_since(old))
        if new.ready:
            self.ready += 1
            self._ready_counts[ready_since(new)] += 1

    def remove(self, pod: Pod) -> None:
        del self.pods[pod.key]
        if not self.active.pop(pod.key, None):
            return
        _decrement(self._label_counts, tuple(pod.labels.items()))
        if pod.ready:
            self.ready -= 1
            _decrement(self._ready_counts, ready_since(pod))


def _decrement(counts: dict[K, int], key: K) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]


def ready_since(pod: Pod) -> float:
    """Return the Unix time when the Ready condition of `pod` last changed, or 0 if that is unknown."""
    since = condition_of(pod.raw, "Ready").get("lastTransitionTime")
    return parse_timestamp(since) if since else 0.0


def is_available(pod: Pod, min_ready_s: int, now: float) -> bool:
    """Return whether `pod` has been ready for at least `min_ready_s`. Upstream: IsPodAvailable."""
    return pod.ready and (not min_ready_s or ready_since(pod) + min_ready_s <= now)


_NO_PODS = OwnedPods()


class PodIndex:
    def __init__(self) -> None:
        self._by_owner: dict[str, OwnedPods] = {}
        self._by_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)

    def owned_by(self, owner_uid: str) -> OwnedPods:
        return self._by_owner.get(owner_uid, _NO_PODS)

    def on_node(self, node_name: str) -> list[Pod]:
        return list(self._by_node.get(node_name, {}).values())

    def active_on_node(self, node_name: str) -> list[Pod]:
        return [pod for pod in self._by_node.get(node_name, {}).values() if not pod.finished and not pod.terminating]

    def on_routine_update(self, old: Pod, new: Pod) -> None:
        if new.controller:
            self._by_owner[new.controller["uid"]].replace_active(old, new)
        if new.node_name:
            self._by_node[new.node_name][new.key] = new

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            if owner := old.controller:
                owned = self._by_owner[owner["uid"]]
                owned.remove(old)
                if not owned.pods:
                    del self._by_owner[owner["uid"]]
            if old.node_name and not (new and new.node_name):
                del self._by_node[old.node_name][old.key]
        if new:
            if owner := new.controller:
                if owner["uid"] not in self._by_owner:
                    self._by_owner[owner["uid"]] = OwnedPods()
                self._by_owner[owner["uid"]].add(new)
            if new.node_name:
                self._by_node[new.node_name][new.key] = new
