"""Makes the table of figures over time. A row says that one figure had one value from one time until another.

Every row is exact. A table that would be too long leaves rows out, and never averages them.
"""

import bisect
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kube_model import trace
from kube_model.objects import Obj
from schedlab.analysis.workload_table import key_in_summary, knows_desired
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab.state.workload import Workload
from schedlab_actors.messages import AnyRecord

COLUMNS = ("seconds", "untilSeconds", "name", "figure", "value")
#: A spreadsheet holds about twice as many rows.
MAX_ROWS = 500_000
#: Any figure may keep its first, lowest, highest and last value.
MIN_ROWS_PER_FIGURE = 4
CLUSTER = "cluster"
ALLOCATION = "allocation"


class _Changes:
    """These are the values of one figure, and the times at which it took them."""

    __slots__ = ("times", "values")

    def __init__(self) -> None:
        self.times = array("d")
        self.values = array("d")

    def set(self, at: float, value: float) -> None:
        """Note a value. Of several values at one moment, only the last one is kept."""
        if self.values and self.values[-1] == value:
            return
        at = round(at, 6)
        if self.times and at <= self.times[-1]:
            at = self.times.pop()
            self.values.pop()
        if not self.values or self.values[-1] != value:
            self.times.append(at)
            self.values.append(value)

    def close(self, end: float) -> None:
        """Repeat the last value at the end of the run, so that a plot reaches the end."""
        if self.times[-1] < end:
            self.times.append(end)
            self.values.append(self.values[-1])


class SeriesTable:
    def __init__(self, state: ClusterState, summary: Obj) -> None:
        self._state = state
        self._summary = summary
        #: The keys are a name, the kind if that is a workload's name, and a figure.
        self._changes: defaultdict[tuple[str, str, str], _Changes] = defaultdict(_Changes)
        self._ready_nodes = 0
        self._count_pods(0.0)
        self._count_nodes(0.0)
        state.pod_listeners.append(self._on_pod)
        state.node_listeners.append(self._on_node)
        state.workloads.listeners.append(self._on_workload)
        state.allocation.listeners.append(self._on_allocation)
        # These change which pods serve, without a write to a pod.
        without_write = (trace.Admitted, trace.HostLost, trace.FaultChanged)
        state.subscribe(dict.fromkeys(without_write, lambda record: self._count_pods(record.at)))

    def columns(self) -> list[str]:
        return list(COLUMNS)

    def rows(self) -> Iterator[Obj]:
        for changes in self._changes.values():
            changes.close(self._summary["clockSeconds"])
        limit = _rows_per_figure([len(changes.times) for changes in self._changes.values()])
        for (name, kind, figure), changes in sorted(self._changes.items()):
            key = key_in_summary(self._summary, name, kind)
            if figure == "desired" and not knows_desired(self._summary, key):
                continue
            times, values = changes.times, changes.values
            for index in _indexes_to_keep(values, limit):
                yield {
                    "seconds": times[index],
                    "untilSeconds": times[min(index + 1, len(times) - 1)],
                    "name": key,
                    "figure": figure,
                    "value": round(values[index], 6) if figure == ALLOCATION else int(values[index]),
                }

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        self._count_pods(record.at)

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        for node, change in ((old, -1), (new, +1)):
            if node and node.ready:
                self._ready_nodes += change
        if new and not new.ready:
            self._changes[new.node, "", "notReady"].set(record.at, 1)
        elif old and not old.ready:
            self._changes[old.node, "", "notReady"].set(record.at, 0)
        self._count_nodes(record.at)
        self._count_pods(record.at)

    def _on_workload(self, at: float, workload: Workload) -> None:
        for figure in ("desired", "ready", "serving"):
            value = getattr(workload, figure) if workload.exists else 0
            self._changes[workload.name, workload.kind, figure].set(at, value)

    def _on_allocation(self, at: float, resources: Iterable[str]) -> None:
        for resource in resources:
            if resource in self._summary["allocation"]:
                self._changes[resource, "", ALLOCATION].set(at, self._state.allocation.share(resource))

    def _count_pods(self, at: float) -> None:
        state = self._state
        for figure, count in (
            ("pods.pending", state.phases["Pending"]),
            ("pods.running", state.phases["Running"]),
            ("pods.succeeded", state.phases["Succeeded"]),
            ("pods.failed", state.phases["Failed"]),
            ("pods.unscheduled", state.unscheduled),
            ("pods.ready", state.ready),
            ("pods.serving", state.serving),
        ):
            self._changes[CLUSTER, "", figure].set(at, count)

    def _count_nodes(self, at: float) -> None:
        self._changes[CLUSTER, "", "nodes.ready"].set(at, self._ready_nodes)
        self._changes[CLUSTER, "", "nodes.notReady"].set(at, len(self._state.nodes) - self._ready_nodes)


def _rows_per_figure(lengths: Sequence[int]) -> int:
    """Return the highest limit for one figure's rows with which the table stays within MAX_ROWS."""
    limits = range(1, max(lengths) + 1)
    highest = bisect.bisect_right(limits, MAX_ROWS, key=lambda limit: sum(min(length, limit) for length in lengths))
    return max(highest, MIN_ROWS_PER_FIGURE)


def _indexes_to_keep(values: Sequence[float], limit: int) -> Sequence[int]:
    """Return at most `limit` indexes: the first, the last, and the lowest and highest of each group of neighbours."""
    if len(values) <= limit:
        return range(len(values))
    kept = {0, len(values) - 1}
    size = math.ceil(len(values) / (limit // 2 - 1))
    for start in range(0, len(values), size):
        group = range(start, min(start + size, len(values)))
        kept.add(min(group, key=values.__getitem__))
        kept.add(max(group, key=values.__getitem__))
    return sorted(kept)
