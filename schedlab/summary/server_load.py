"""Computes the `apiserver` figures of a summary: how busy the server was, and what that did to its clients."""

from apiserver_fake.capacity import flow_schemas
from kube_model import trace
from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.histogram import Histogram, rounded
from schedlab.summary.periods import Periods
from schedlab.summary.settings import RunSettings
from schedlab.summary.write_rate import WriteRate
from schedlab_actors.messages import AnyRecord

#: The work of these levels does not grow with the number of pods.
_STEADY_LEVELS = (flow_schemas.LEADER_ELECTION, flow_schemas.NODE_HIGH)
#: The server counts as saturated while a request waits longer than this, and longer than this many times its work.
SATURATED_WAIT_S = 0.1
SATURATED_WAIT_FACTOR = 10
#: The peak utilization is that of the busiest period of this length.
PEAK_WINDOW_S = 5.0
#: The cost of a pod is estimated only from at least this many.
_MIN_PODS_FOR_A_RATE = 50


class _Level:
    def __init__(self) -> None:
        self.served = 0
        self.throttled = 0
        self.timed_out = 0
        self.work_s = 0.0
        self.waited_s = 0.0
        self.peak_waiting = 0
        self.latency = Histogram()

    def figures(self, now: float, workers: int) -> Obj:
        requests = self.served + self.throttled + self.timed_out
        return {
            "served": self.served,
            "throttled": self.throttled,
            "timedOut": self.timed_out,
            "utilization": _share(self.work_s, now * workers),
            "meanQueueLength": rounded(self.waited_s / now) if now else None,
            "peakQueueLength": self.peak_waiting,
            "meanWaitSeconds": rounded(self.waited_s / requests) if requests else None,
            "latencyP99Seconds": rounded(self.latency.percentile(99)),
        }


class ServerLoad:
    def __init__(self, state: ClusterState, settings: RunSettings) -> None:
        self.capacity: trace.CapacitySet | None = None
        self.write_rate = WriteRate(state, settings.small_writes_per_s)
        #: The server was saturated at some times between these two.
        self.saturated_from: float | None = None
        self.saturated_until = 0.0
        self._counts = state.event_counts
        self._levels = {name: _Level() for name in flow_schemas.LEVELS_IN_USE}
        self._latency = Histogram()
        self._watch_lag = Histogram()
        self._watch_work_s = 0.0
        self._window = 0
        self._window_work_s = self._peak_work_s = 0.0
        self._saturated = Periods(limit=64)
        self._renewals = 0
        self._missed_heartbeats = 0
        self._throttled_by_faults = 0
        state.subscribe(
            {
                trace.CapacitySet: self._on_capacity_set,
                trace.RequestEnded: self._on_request_ended,
                trace.EventsSent: self._on_events_sent,
                trace.HeartbeatsMissed: self._on_heartbeats_missed,
                trace.Throttled: self._on_throttled,
            }
        )
        state.subscribe_to_batches([trace.Acknowledged, trace.Answered], self._on_replies)
        state.subscribe_to_batches([trace.EventsSent], self._on_watch_lags)

    def figures(self, now: float) -> Obj:
        capacity = self.capacity
        levels = self._levels.values()
        refused = sum(level.throttled for level in levels)
        work_s = self._watch_work_s + sum(level.work_s for level in levels)
        peak_s = self._peak_work_s * now / PEAK_WINDOW_S
        return {
            "throttled": refused + self._throttled_by_faults if capacity else self._counts[trace.Throttled],
            "relists": self._counts[trace.Relisted],
            "writes": self.write_rate.writes + self._renewals,
            "latencyP50Seconds": rounded(self._latency.percentile(50)),
            "latencyP99Seconds": rounded(self._latency.percentile(99)),
            "workers": capacity.workers if capacity else None,
            "seats": capacity.seats if capacity else None,
            "utilization": _share(work_s, now * capacity.workers) if capacity else None,
            "peakUtilization": _share(max(work_s, peak_s), now * capacity.workers) if capacity else None,
            "secondsSaturated": rounded(self._saturated.total_s),
            "timedOut": sum(level.timed_out for level in levels),
            "missedHeartbeats": self._missed_heartbeats,
            "watchersCutOff": self._counts[trace.WatcherCutOff],
            "watchLagP99Seconds": rounded(self._watch_lag.percentile(99)),
            "byLevel": {name: level.figures(now, capacity.workers) for name, level in self._levels.items()}
            if capacity
            else {},
        }

    def pods_per_second(self, now: float) -> float | None:
        """Return how many pods a second the server can take at the cost that they had in this run, if that is clear."""
        pods = self._counts[trace.PodBound]
        had_other_work = self._counts[trace.Relisted] or any(level.timed_out for level in self._levels.values())
        if not self.capacity or pods < _MIN_PODS_FOR_A_RATE or had_other_work or not now:
            return None
        if abs(self._counts[trace.PodCreated] - pods) > pods / 10:
            return None
        steady_s = sum(self._levels[name].work_s for name in _STEADY_LEVELS)
        pods_s = self._watch_work_s + sum(level.work_s for level in self._levels.values()) - steady_s
        return float(f"{(self.capacity.workers - steady_s / now) * pods / pods_s:.2g}") if pods_s > 0 else None

    def _on_capacity_set(self, record: AnyRecord) -> None:
        self.capacity = record.event

    def _on_request_ended(self, record: AnyRecord) -> None:
        event = record.event
        level = self._levels[event.level]
        count = event.renewals or 1
        if event.outcome == trace.SERVED:
            level.served += count
            self._renewals += event.renewals
        elif event.outcome == trace.TIMED_OUT:
            level.timed_out += count
        else:
            level.throttled += count
        if not event.retry_after_s:
            level.latency.add(event.waited_s + event.work_s, count)
        level.work_s += event.work_s * count
        self._add_work(record.at, event.work_s * count)
        level.waited_s += event.waited_s * count
        if (waiting := event.waiting or int(event.waited_s > 0)) > level.peak_waiting:
            level.peak_waiting = waiting
        if event.waited_s > SATURATED_WAIT_S and event.waited_s > SATURATED_WAIT_FACTOR * event.work_s:
            self._note_saturation(record.at - event.work_s - event.waited_s, record.at - event.work_s)

    def _add_work(self, at: float, work_s: float) -> None:
        if (window := int(at / PEAK_WINDOW_S)) > self._window:
            self._window = window
            self._window_work_s = 0.0
        self._window_work_s += work_s
        if self._window_work_s > self._peak_work_s:
            self._peak_work_s = self._window_work_s

    def _note_saturation(self, start: float, end: float) -> None:
        self.saturated_until = max(self.saturated_until, end)
        self.saturated_from = start if self.saturated_from is None else min(start, self.saturated_from)
        self._saturated.add(start, self.saturated_until)

    def _on_events_sent(self, record: AnyRecord) -> None:
        self._watch_work_s += record.event.work_s
        self._add_work(record.at, record.event.work_s)

    def _on_watch_lags(self, records: list[AnyRecord]) -> None:
        self._watch_lag.add_all([record.event.lag_s for record in records])

    def _on_heartbeats_missed(self, record: AnyRecord) -> None:
        self._missed_heartbeats += record.event.nodes

    def _on_throttled(self, record: AnyRecord) -> None:
        self._throttled_by_faults += record.event.by_fault

    def _on_replies(self, records: list[AnyRecord]) -> None:
        self._latency.add_all([record.event.took_s for record in records if record.event.took_s is not None])


def _share(part_s: float, whole_s: float) -> float | None:
    return rounded(min(1.0, part_s / whole_s)) if whole_s else None
