"""Follows when each client was waiting for an API server with a capacity.

A client waits while one of its requests is in the server, while it obeys a Retry-After, and while events wait in the
send queue of one of its watches.
"""

from kube_model import trace
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.periods import Periods
from schedlab_actors.messages import AnyRecord

_PERIODS_OF_A_NODE = 16
_PERIODS_OF_A_COMPONENT = 4096


class ServerWaits:
    def __init__(self, state: ClusterState) -> None:
        self._of: dict[str, Periods] = {}
        self._last_record_at = 0.0
        self._last_wait_s = 0.0
        state.subscribe({trace.RequestEnded: self._on_request_ended, trace.EventsSent: self._on_events_sent})

    def between(self, client: str, start: float, end: float) -> float:
        """Return how long `client` waited for the server between two times."""
        if not self._of:
            return 0.0
        periods = self._of.get(client)
        # A wait is traced only when it ends. So one that is going on now is taken to be as long as the latest one.
        is_going_on = self._last_record_at < end < self._last_record_at + self._last_wait_s
        known_until = max(start, end - self._last_wait_s) if is_going_on else end
        return (periods.between(start, known_until) if periods else 0.0) + end - known_until

    def _on_request_ended(self, record: AnyRecord) -> None:
        event = record.event
        self._add(event.client, record.at - event.waited_s - event.work_s, record.at + event.retry_after_s)
        self._last_record_at = record.at
        if not event.retry_after_s:
            self._last_wait_s = event.waited_s

    def _on_events_sent(self, record: AnyRecord) -> None:
        self._add(record.event.client, record.at - record.event.lag_s, record.at)

    def _add(self, client: str, start: float, end: float) -> None:
        if client:
            if client not in self._of:
                is_node = client.startswith("node/")
                self._of[client] = Periods(_PERIODS_OF_A_NODE if is_node else _PERIODS_OF_A_COMPONENT)
            self._of[client].add(start, end)
