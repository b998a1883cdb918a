"""The pods by owner and by node, with the counts that controllers need, so that none has to rescan them."""

from collections import Counter, defaultdict

from kube_model.objects import condition_of, parse_timestamp
from kube_model.pod import Pod


class Family:
    """The pods of one controller. *Active* ones are neither finished nor terminating."""

    __slots__ = ("_ready_since", "active", "pods", "ready")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.active: dict[str, Pod] = {}
        self.ready = 0
        self._ready_since: Counter[float] = Counter()

    def available(self, min_ready_s: int, now: float) -> int:
        if not min_ready_s:
            return self.ready
        return sum(count for since, count in self._ready_since.items() if since + min_ready_s <= now)

    def next_available(self, min_ready_s: int, now: float) -> float | None:
        """In how many seconds a ready pod will have been ready long enough."""
        waits = (since + min_ready_s - now for since in self._ready_since) if min_ready_s else ()
        return min((wait for wait in waits if wait > 0), default=None)

    def add(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        if not pod.finished and not pod.terminating:
            self.active[pod.key] = pod
            if pod.ready:
                self.ready += 1
                self._ready_since[ready_since(pod)] += 1

    def remove(self, pod: Pod) -> None:
        del self.pods[pod.key]
        if self.active.pop(pod.key, None) and pod.ready:
            self.ready -= 1
            self._ready_since[since := ready_since(pod)] -= 1
            if not self._ready_since[since]:
                del self._ready_since[since]


def ready_since(pod: Pod) -> float:
    since = condition_of(pod.raw, "Ready").get("lastTransitionTime")
    return parse_timestamp(since) if since else 0.0


_NO_PODS = Family()


class PodIndex:
    def __init__(self) -> None:
        self._families: dict[str, Family] = {}
        self._on_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)

    def family(self, owner_uid: str) -> Family:
        return self._families.get(owner_uid, _NO_PODS)

    def on_node(self, node: str) -> list[Pod]:
        return list(self._on_node.get(node, {}).values())

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            if owner := old.controller:
                family = self._families[owner["uid"]]
                family.remove(old)
                if not family.pods:
                    del self._families[owner["uid"]]
            if old.node_name and not (new and new.node_name):
                del self._on_node[old.node_name][old.key]
        if new:
            if owner := new.controller:
                if owner["uid"] not in self._families:
                    self._families[owner["uid"]] = Family()
                self._families[owner["uid"]].add(new)
            if new.node_name:
                self._on_node[new.node_name][new.key] = new
