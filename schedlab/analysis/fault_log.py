"""Keeps the records of the faults and of the lost hosts, and finds those of some actors."""

from collections import defaultdict
from collections.abc import Iterable

from kube_model import trace
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import AnyRecord


class FaultLog:
    def __init__(self, state: ClusterState) -> None:
        self._records: list[AnyRecord] = []
        #: This has the positions in `_records` of the records that name each actor.
        self._positions: defaultdict[str, list[int]] = defaultdict(list)
        #: This has all the records of each fault, by the position of its first. The loss of a host has only one.
        self._faults: dict[int, list[AnyRecord]] = {}
        self._first_position_by_step: dict[int, int] = {}
        state.subscribe(dict.fromkeys([trace.FaultChanged, trace.HostLost], self._on_record))

    def records_of(self, actors: Iterable[str]) -> list[AnyRecord]:
        """Return the records that name one of `actors`, in the order of the trace."""
        positions = {position for actor in actors for position in self._positions.get(actor, ())}
        return [self._records[position] for position in sorted(positions)]

    def begun_on(self, actors: Iterable[str]) -> list[tuple[list[AnyRecord], list[str]]]:
        """Return the records of each fault whose first record names some of `actors`, together with those actors."""
        actors_by_fault = defaultdict(list)
        for actor in actors:
            for position in filter(self._faults.__contains__, self._positions.get(actor, ())):
                actors_by_fault[position].append(actor)
        return [(self._faults[position], names) for position, names in sorted(actors_by_fault.items())]

    def _on_record(self, record: AnyRecord) -> None:
        event = record.event
        first = position = len(self._records)
        self._records.append(record)
        for actor in [event.host] if type(event) is trace.HostLost else event.actors:
            self._positions[actor].append(position)
        if type(event) is trace.FaultChanged:
            first = self._first_position_by_step.setdefault(event.index, position)
        self._faults.setdefault(first, []).append(record)
