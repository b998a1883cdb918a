"""Turns the records of an API server with a capacity into the series of a page's charts."""

from collections.abc import Callable

from apiserver_fake.capacity.flow_schemas import LEVELS_IN_USE
from kube_model import trace
from schedlab.analysis.series import Series
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import AnyRecord

#: Each point of the utilization is the mean over at least this time.
UTILIZATION_WINDOW_S = 0.5


class ServerCharts:
    def __init__(self, state: ClusterState, series: Series, advance: Callable[[AnyRecord], None]) -> None:
        #: This is the last time at which a request had to wait for long.
        self.busy_until = 0.0
        self._series = series
        self._advance = advance
        self._workers = 1
        self._window_began_at = 0.0
        self._window_work_s = 0.0
        state.subscribe(
            {
                trace.CapacitySet: self._on_capacity_set,
                trace.RequestEnded: self._on_request_ended,
                trace.EventsSent: lambda record: self._add_work(record, record.event.work_s),
            }
        )

    def _on_capacity_set(self, record: AnyRecord) -> None:
        self._workers = record.event.workers
        self._advance(record)
        for level in LEVELS_IN_USE:  # A restarted server has lost its queues.
            self._series.set_level(f"server queue {level}", 0)

    def _on_request_ended(self, record: AnyRecord) -> None:
        event = record.event
        self._add_work(record, event.work_s * (event.renewals or 1))
        self._series.set_level(f"server queue {event.level}", event.waiting)
        if event.outcome != trace.SERVED:
            self._series.increment(
                "server timeouts" if event.outcome == trace.TIMED_OUT else f"server 429 {event.level}"
            )
        if not event.retry_after_s:
            self._series.add_sample(f"server latency {event.level}", round(event.waited_s + event.work_s, 4))
        if event.waited_s > UTILIZATION_WINDOW_S:
            self.busy_until = record.at

    def _add_work(self, record: AnyRecord, work_s: float) -> None:
        self._advance(record)
        self._window_work_s += work_s
        if (window_s := record.at - self._window_began_at) >= UTILIZATION_WINDOW_S:
            percent = 100 * self._window_work_s / window_s / self._workers
            self._series.add_sample("server utilization", round(min(100.0, percent), 1))
            self._window_began_at = record.at
            self._window_work_s = 0.0
