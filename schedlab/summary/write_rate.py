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
        self._small_writes_per_s = small_writes_per_s
        self._has_a_step_begun = False
        #: The small server would have had this many writes left to do at the time `_backlog_at`.
        self._backlog = 0.0
        self._backlog_at = 0.0
        self._renewals_per_s = 0.0
        self._renewals_counted_at = 0.0
        state.subscribe_to_batches([*_WRITES, trace.UntracedWrites, trace.StepBegan], self._read)

    def _read(self, records: list[AnyRecord]) -> None:
        notable_backlog = NOTABLE_DELAY_S * self._small_writes_per_s
        for record in records:
            at, event = record.at, record.event
            kind = type(event)
            if kind is trace.StepBegan:
                self._has_a_step_begun = True
                continue
            is_heartbeat = kind is trace.UntracedWrites and event.over_s
            if not is_heartbeat:
                if not at and not self._has_a_step_begun:
                    continue
                self.writes += 1
                if kind is trace.PodCreated and event.restored:
                    continue  # A dump is not load.
            if self._backlog > notable_backlog:
                self.outran_small = True
            if at > self._backlog_at:
                self._catch_up(at)
            if is_heartbeat:
                self._add_renewals(at, event)
            else:
                self._backlog += 1

    def _catch_up(self, at: float) -> None:
        served = (at - self._backlog_at) * (self._small_writes_per_s - self._renewals_per_s)
        self._backlog = self._backlog - served if served < self._backlog else 0.0
        self._backlog_at = at

    def _add_renewals(self, at: float, event: trace.UntracedWrites) -> None:
        """The renewals of a heartbeat are spread over its period, so they slow the server down evenly."""
        if at - self._renewals_counted_at > event.over_s / 2:
            self._renewals_per_s = 0.0
            self._renewals_counted_at = at
        self._renewals_per_s += event.count / event.over_s
        if at:
            self.writes += event.count
