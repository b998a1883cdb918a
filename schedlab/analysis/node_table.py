"""Makes the table with a row for every node that ever existed."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct, field

from kube_model import trace
from kube_model.node import POOL
from kube_model.objects import Obj
from kube_model.taints import Taint
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab.summary.histogram import rounded
from schedlab_actors.messages import AnyRecord

COLUMNS = (
    *("name", "pool", "zone", "added", "ready", "notReady", "tainted", "readyAgain", "removed", "outcome"),
    *("timesNotReady", "secondsNotReady"),
)
#: Each resource has these columns, as in `requested.cpu`.
AMOUNTS = ("allocatable", "requested", "peakRequested")


class _Life(Struct):
    """This is what happened to one node. A name that is used again after a removal gets a new life."""

    last: trace.NodeWritten
    added_at: float
    #: These are the requests of the pods on the node. They stop changing when it is removed.
    requested: Counter[str]
    peak_requested: Counter[str]
    first_ready_at: float | None = None
    #: The node became NotReady at each of the first times, and Ready again at each of the second.
    not_ready_at: list[float] = field(default_factory=list)
    ready_again_at: list[float] = field(default_factory=list)
    tainted_at: float | None = None
    removed_at: float | None = None


class NodeTable:
    def __init__(self, state: ClusterState, summary: Obj) -> None:
        self._end: float = summary["clockSeconds"]
        self._lives: list[_Life] = []
        self._present: dict[str, _Life] = {}
        #: This has the requests by node name. Pods can be bound to a node that does not exist.
        self._requested: defaultdict[str, Counter[str]] = defaultdict(Counter)
        state.node_listeners.append(self._on_node)
        state.pod_listeners.append(self._on_pod)

    def columns(self) -> list[str]:
        return [*COLUMNS, *(f"{amount}.{resource}" for resource in self._resources() for amount in AMOUNTS)]

    def rows(self) -> Iterator[Obj]:
        resources = self._resources()
        for life in self._lives:
            row = self._row(life)
            for resource in resources:
                for name, amounts in zip(
                    AMOUNTS, (life.last.allocatable, life.requested, life.peak_requested), strict=True
                ):
                    amount = amounts.get(resource, 0)
                    row[f"{name}.{resource}"] = amount / 1000 if resource == "cpu" else amount
            yield row

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        if new is None:
            assert old
            life = self._present.pop(old.node)
            life.removed_at = record.at
            life.requested = life.requested.copy()
            return
        if old is None:
            requested = self._requested[new.node]
            self._present[new.node] = _Life(new, record.at, requested, requested.copy())
            self._lives.append(self._present[new.node])
        life = self._present[new.node]
        life.last = new
        was_ready = old is None or old.ready
        if new.ready and life.first_ready_at is None:
            life.first_ready_at = record.at
            life.not_ready_at.clear()  # A new node is NotReady until its kubelet reports. That is not a failure.
        elif was_ready and not new.ready:
            life.not_ready_at.append(record.at)
        elif new.ready and not was_ready:
            life.ready_again_at.append(record.at)
        if life.tainted_at is None and any(Taint.from_text(text).effect == "NoExecute" for text in new.taints):
            life.tainted_at = record.at

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        if old and new and old.occupies_node and new.occupies_node and old.created is new.created:
            return
        if old and old.occupies_node:
            self._requested[old.node].subtract(old.created.requests)
        if new and new.occupies_node:
            self._requested[new.node].update(new.created.requests)
            if life := self._present.get(new.node):
                life.peak_requested |= life.requested

    def _resources(self) -> list[str]:
        return sorted({resource for life in self._lives for resource in (*life.last.allocatable, *life.peak_requested)})

    def _row(self, life: _Life) -> Obj:
        node = life.last
        outcome = "ready" if node.ready else "not ready"
        not_ready_s = sum(life.ready_again_at) - sum(life.not_ready_at)
        if not node.ready:
            not_ready_s += max(self._end, life.not_ready_at[-1]) if life.removed_at is None else life.removed_at
        return {
            "name": node.node,
            "pool": node.labels.get(POOL),
            "zone": node.zone or None,
            "added": rounded(life.added_at),
            "ready": rounded(life.first_ready_at),
            "notReady": rounded(min(life.not_ready_at, default=None)),
            "tainted": rounded(life.tainted_at),
            "readyAgain": rounded(min(life.ready_again_at, default=None)),
            "removed": rounded(life.removed_at),
            "outcome": outcome if life.removed_at is None else "removed",
            "timesNotReady": len(life.not_ready_at),
            "secondsNotReady": rounded(float(not_ready_s)),
        }
