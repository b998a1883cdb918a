"""Adds to /metrics the figures of an API server with a capacity, with kube-apiserver's names where it has one."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from kube_model import trace
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import AnyRecord

_BUCKETS_S = (0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60)
_LEVEL = "priority_level"


class ServerMetrics:
    def __init__(self, state: ClusterState, registry: CollectorRegistry) -> None:
        def counter(name: str, help_text: str, *labels: str) -> Counter:
            return Counter(name, help_text, [_LEVEL, *labels], registry=registry)

        def histogram(name: str, help_text: str) -> Histogram:
            return Histogram(name, help_text, [_LEVEL], registry=registry, buckets=_BUCKETS_S)

        self._dispatched = counter("apiserver_flowcontrol_dispatched_requests", "Requests that got a seat.")
        self._rejected = counter("apiserver_flowcontrol_rejected_requests", "Requests refused with 429.", "reason")
        self._timed_out = counter("apiserver_request_terminations", "Requests that timed out.")
        self._waiting = Gauge(
            "apiserver_flowcontrol_current_inqueue_requests",
            "Requests that wait for a seat or a worker.",
            [_LEVEL],
            registry=registry,
        )
        self._wait = histogram("apiserver_flowcontrol_request_wait_duration_seconds", "Wait for a seat and a worker.")
        self._duration = histogram("apiserver_request_duration_seconds", "Time of a request inside the server.")
        self._utilization = counter(
            "schedlab_apiserver_utilization_seconds",
            "The workers' busy time over their number. Its rate is the utilization. Watch events have no level.",
        )
        self._workers = 1
        state.subscribe(
            {
                trace.CapacitySet: self._on_capacity_set,
                trace.RequestEnded: self._on_request_ended,
                trace.EventsSent: lambda record: self._utilization.labels("").inc(record.event.work_s / self._workers),
            }
        )

    def _on_capacity_set(self, record: AnyRecord) -> None:
        self._workers = record.event.workers
        self._waiting.clear()

    def _on_request_ended(self, record: AnyRecord) -> None:
        event = record.event
        level = event.level
        self._waiting.labels(level).set(event.waiting)
        if event.retry_after_s:
            self._rejected.labels(level, event.outcome).inc()
            return
        count = event.renewals or 1
        self._dispatched.labels(level).inc(count)
        self._timed_out.labels(level).inc(event.outcome == trace.TIMED_OUT)
        self._utilization.labels(level).inc(count * event.work_s / self._workers)
        wait, duration = self._wait.labels(level), self._duration.labels(level)
        for _ in range(count):
            wait.observe(event.waited_s)
            duration.observe(event.waited_s + event.work_s)
