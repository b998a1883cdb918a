"""Knows since when nodes have been NotReady, and since when they have had the NoExecute taint for that."""

from kube_model.taints import NO_EXECUTE, NOT_READY, UNREACHABLE
from kube_model.trace import NodeWritten

_TAINTS = {f"{key}:{NO_EXECUTE}" for key in (NOT_READY, UNREACHABLE)}


class NotReadyNodes:
    def __init__(self) -> None:
        #: Both are by the node's name, in order of time.
        self.since: dict[str, float] = {}
        self.tainted_at: dict[str, float] = {}

    def write(self, at: float, name: str, node: NodeWritten | None) -> None:
        if node is None or node.ready:
            self.since.pop(name, None)
        else:
            self.since.setdefault(name, at)
        if node is None or _TAINTS.isdisjoint(node.taints):
            self.tainted_at.pop(name, None)
        else:
            self.tainted_at.setdefault(name, at)
