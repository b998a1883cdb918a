"""Turns the changes of the cluster state into the series and marks of a page's charts."""

from collections import Counter
from collections.abc import Iterable

from kube_model import trace
from kube_model.api import CONFLICT
from kube_model.objects import Obj
from schedlab.analysis.history import History
from schedlab.analysis.node_map import NodeMap
from schedlab.analysis.series import Series
from schedlab.analysis.server_charts import ServerCharts
from schedlab.state.pod_state import PodState
from schedlab.state.shard_state import ASSUMED, IN_FLIGHT, QUEUES
from schedlab.timeline.fault_descriptions import NO_LAG
from schedlab_actors.messages import AnyRecord

#: These events can change a shard's counts.
_SHARD_EVENTS = (
    trace.PodBound,
    trace.PodDeleted,
    trace.Queued,
    trace.Attempted,
    trace.Assumed,
    trace.Confirmed,
    trace.Forgotten,
    trace.Expired,
    trace.BindSent,
    trace.BindAnswered,
    trace.FaultChanged,
    trace.HostLost,
)


class Charts:
    def __init__(self, history: History) -> None:
        self.series = Series()
        self.node_map = NodeMap()
        #: The timeline's steps by their index, and the lost hosts.
        self.marks: dict[int | str, Obj] = {}
        #: The time of the last change to a pod or to a node's readiness, or of the last mark.
        self.busy_until = 0.0
        self._history = history
        self._state = state = history.state
        self._now = 0.0
        self._pods_by_stage: Counter[str] = Counter()
        self._lags: dict[str, float] = {}
        self.server = ServerCharts(state, self.series, self._advance)

        state.pod_listeners.append(self._on_pod)
        state.node_listeners.append(self._on_node)
        state.watch_lag.listeners.append(self._record_lag)
        state.allocation.listeners.append(self._on_allocation)
        state.loss_listeners.append(lambda record, _: self._record_serving(record))
        state.eviction_listeners.append(lambda record: self._count(record, "evictions"))
        state.subscribe(dict.fromkeys(_SHARD_EVENTS, self._on_shard_event))
        state.subscribe(
            {
                trace.Admitted: self._record_serving,
                trace.BindRefused: self._on_bind_refused,
                trace.Rejected: lambda record: self._count(record, "conflicts"),
                trace.Attempted: self._on_attempted,
                **dict.fromkeys([trace.StepBegan, trace.FaultChanged, trace.HostLost], self._mark),
            }
        )

    def _advance(self, record: AnyRecord) -> None:
        self._advance_to(record.at)

    def _advance_to(self, at: float) -> None:
        """Move to a time, but never back: on the real clock, records arrive out of order."""
        self._now = max(self._now, at)
        self.series.advance(self._now)

    def _count(self, record: AnyRecord, name: str) -> None:
        self._advance(record)
        self.series.increment(name)

    # Pods, nodes and shards.

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        self._record_serving(record)
        self.busy_until = self._now
        if old and not old.is_finished:
            self._pods_by_stage[_stage(old)] -= 1
        if new and not new.is_finished:
            self._pods_by_stage[_stage(new)] += 1
        for stage, count in self._pods_by_stage.items():
            self.series.set_level(stage, count)

        is_resized = old and new and old.created is not new.created
        if is_resized or _occupied_node(old) != _occupied_node(new):
            if old and old.occupies_node:
                self.node_map.add_requests(self._now, old.node, old.created.requests, -1)
            if new and new.occupies_node:
                self.node_map.add_requests(self._now, new.node, new.created.requests, +1)

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        self._record_serving(record)
        if new:
            self.node_map.write(self._now, new)
        elif old:
            self.node_map.remove(self._now, old.node)
        if old and new and old.ready != new.ready:
            self.busy_until = self._now

    def _on_allocation(self, at: float, resources: Iterable[str]) -> None:
        self._advance_to(at)
        for resource in resources:
            self.series.set_level(resource, round(100 * self._state.allocation.share(resource), 1))

    def _record_serving(self, record: AnyRecord) -> None:
        self._advance(record)
        self.series.set_level("serving", self._state.serving)
        self.series.set_level("notServing", self._state.phases["Running"] - self._state.serving)

    def _on_shard_event(self, record: AnyRecord) -> None:
        self._advance(record)
        for count in (*QUEUES, ASSUMED, IN_FLIGHT):
            self.series.set_level(count, self._state.shard_total(count))

    def _on_bind_refused(self, record: AnyRecord) -> None:
        if record.event.code == CONFLICT:
            self._count(record, "conflicts")

    # Watch lag: the time from a write until a shard acts on it.

    def _on_attempted(self, record: AnyRecord) -> None:
        # The age of the oldest unseen write is only a lower bound, but nothing else shows a stalled watch.
        _, age_s = self._history.unseen_writes(record)
        if age_s > self._lags.get(record.actor, 0):
            self._record_lag(record, age_s)

    def _record_lag(self, record: AnyRecord, lag_s: float) -> None:
        self._advance(record)
        self._lags[record.actor] = lag_s
        self.series.add_sample(f"lag {record.actor}", round(lag_s, 4))

    # Marks.

    def _mark(self, record: AnyRecord) -> None:
        self._advance(record)
        self.busy_until = self._now
        event = record.event
        if type(event) is trace.StepBegan:
            self.marks[event.index] = {"at": record.at, "text": self._history.steps.texts[event.index]}
        elif type(event) is trace.HostLost:
            mark = {"at": record.at, "text": f"{event.host} was lost", "fault": True, "until": record.at}
            self.marks[str(record.sequence)] = mark
        elif event.index in self.marks and not self.marks[event.index]["text"].startswith(NO_LAG):
            self.marks[event.index] |= {"fault": True, "until": None if event.active else record.at}


def _stage(pod: PodState) -> str:
    if pod.phase == "Running":
        return "running"
    return "starting" if pod.node else "waiting"


def _occupied_node(pod: PodState | None) -> str:
    return pod.node if pod and pod.occupies_node else ""
