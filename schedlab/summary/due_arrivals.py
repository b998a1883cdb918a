"""Follows each arrival from when it is due until the API server has stored it."""

from collections.abc import Iterator

from kube_model import trace
from kube_model.api import ARRIVALS
from schedlab.state.cluster_state import ClusterState
from schedlab.summary import causes
from schedlab.summary.causes import Spent
from schedlab.summary.server_waits import ServerWaits
from schedlab_actors.messages import AnyRecord


class DueArrivals:
    def __init__(self, state: ClusterState, server_waits: ServerWaits) -> None:
        self._server_waits = server_waits
        self._due: dict[tuple[str, str], trace.Arrived] = {}
        #: Admission has refused these at the given time. They are never stored, so they stay unfinished.
        self._refused_at: dict[tuple[str, str], float] = {}
        state.subscribe({trace.Arrived: self._on_arrived, trace.CreateRefused: self._on_create_refused})

    def take(self, at: float, kind: str, key: str) -> tuple[float, Spent]:
        """Return when an object that has just been stored was wanted, and what it has waited for since."""
        arrival = self._due.pop((kind, key), None) if self._due else None
        return (min(at, arrival.due), self._spent(at, arrival)) if arrival else (at, {})

    def not_stored(self, at: float) -> Iterator[tuple[trace.Arrived, Spent]]:
        return ((arrival, self._spent(at, arrival)) for arrival in self._due.values() if arrival.replicas)

    def _spent(self, at: float, arrival: trace.Arrived) -> Spent:
        known = {
            causes.ADMISSION: at - self._refused_at.get((arrival.kind, arrival.key), at),
            causes.CAPACITY: self._server_waits.between(f"{ARRIVALS}/{arrival.load}", arrival.due, at),
        }
        return causes.split(at - arrival.due, known, rest=causes.UNSENT)

    def _on_arrived(self, record: AnyRecord) -> None:
        self._due[record.event.kind, record.event.key] = record.event

    def _on_create_refused(self, record: AnyRecord) -> None:
        event = record.event
        if (identity := (event.kind, f"{event.namespace}/{event.name}")) in self._due:
            self._refused_at[identity] = record.at
