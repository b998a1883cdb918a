"""Adds up, for each resource, what the nodes can allocate and what the pods on them request."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from kube_model import trace


class Allocation:
    """Virtual nodes and their pods are left out, because the size of such a node has no meaning."""

    def __init__(self) -> None:
        self.allocatable: defaultdict[str, int] = defaultdict(int)
        self.requested: defaultdict[str, int] = defaultdict(int)
        #: These get the time of a change, and the resources whose totals it changed.
        self.listeners: list[Callable[[float, Iterable[str]], object]] = []

    def share(self, resource: str) -> float:
        """Return requested over allocatable, or 0 if no node has the resource."""
        allocatable = self.allocatable[resource]
        return self.requested[resource] / allocatable if allocatable else 0.0

    def shares(self) -> dict[str, float]:
        """Return the share of each resource that some node has now."""
        return {resource: self.share(resource) for resource, amount in self.allocatable.items() if amount}

    def count_pod(self, at: float, node: trace.NodeWritten, requests: Mapping[str, int], sign: int) -> None:
        if not _is_virtual(node):
            _add(self.requested, requests, sign)
            self._notify(at, requests)

    def resize_pod(self, at: float, node: trace.NodeWritten, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        if not _is_virtual(node):
            _add(self.requested, old, -1)
            _add(self.requested, new, +1)
            self._notify(at, {**old, **new})

    def replace_node(
        self, at: float, old: trace.NodeWritten | None, new: trace.NodeWritten | None, pods: Iterable[Mapping[str, int]]
    ) -> None:
        """Take a write to a node. `pods` has the requests of the pods on it."""
        before = None if old is None or _is_virtual(old) else old.allocatable
        after = None if new is None or _is_virtual(new) else new.allocatable
        if before == after:
            return
        _add(self.allocatable, before or {}, -1)
        _add(self.allocatable, after or {}, +1)
        if before is None or after is None:
            for requests in pods:
                _add(self.requested, requests, -1 if after is None else +1)
        self._notify(at, list(self.allocatable))

    def _notify(self, at: float, resources: Iterable[str]) -> None:
        for listener in self.listeners:
            listener(at, resources)


def _add(totals: defaultdict[str, int], amounts: Mapping[str, int], sign: int) -> None:
    for resource, amount in amounts.items():
        totals[resource] += sign * amount


def _is_virtual(node: trace.NodeWritten) -> bool:
    return node.labels.get("type") == "virtual-kubelet"
