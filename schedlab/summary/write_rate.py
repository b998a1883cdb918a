"""Counts the writes that the API server stores, and notices if a small real server could not have kept up with them."""

from kube_model import trace
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import AnyRecord

UNLIMITED_SERVER = (
    "the API server was unlimited, and this run wrote faster than a real one on two cores can. "
    "For times that you can act on, set apiserver.capacity=small, or to a file from `schedlab calibrate`."
)
#: The warning is given if the small server would have fallen this far behind.
NOTABLE_DELAY_S = 1.0
_WRITES = (
    *(trace.PodCreated, trace.PodBound, trace.PodChanged, trace.PodDeleted),
    *(trace.NodeWritten, trace.QuotaWritten, trace.BudgetWritten, trace.ObjectWritten),
)


class WriteRate:
    def __init__(self, state: ClusterState, small_writes_per_s: float) -> None:
        #: The writes that boot the cluster are left out.
        self.writes = 0
        self.outran_small = False
        self._counts = state.event_counts
        self._small_writes_per_s = small_writes_per_s
        #: The small server would have had this many writes left to do at the time `_backlog_at`.
        self._backlog = 0.0
        self._backlog_at = 0.0
        self._renewals_per_s = 0.0
        self._renewals_counted_at = 0.0
        state.subscribe(dict.fromkeys(_WRITES, self._on_write) | {trace.UntracedWrites: self._on_untraced_writes})

    def _on_write(self, record: AnyRecord) -> None:
        at = record.at
        if not at and not self._counts[trace.StepBegan]:
            return
        self.writes += 1
        if type(record.event) is trace.PodCreated and record.event.restored:
            return  # A dump is not load.
        self._catch_up(at)
        self._backlog += 1

    def _on_untraced_writes(self, record: AnyRecord) -> None:
        event = record.event
        if not event.over_s:
            self._on_write(record)
            return
        # The renewals of a heartbeat are spread over its period, so they slow the server down evenly.
        self._catch_up(record.at)
        if record.at - self._renewals_counted_at > event.over_s / 2:
            self._renewals_per_s = 0.0
            self._renewals_counted_at = record.at
        self._renewals_per_s += event.count / event.over_s
        if record.at:
            self.writes += event.count

    def _catch_up(self, at: float) -> None:
        if self._backlog > NOTABLE_DELAY_S * self._small_writes_per_s:
            self.outran_small = True
        if at > self._backlog_at:
            served = (at - self._backlog_at) * (self._small_writes_per_s - self._renewals_per_s)
            self._backlog = max(0.0, self._backlog - served)
            self._backlog_at = at
