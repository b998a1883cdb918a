"""Invariants, judged from the trace alone. The checkers share no state with the components."""

from actors.messages import AnyRecord
from kube_model import trace
from kube_model.objects import Obj

MOST_FINDINGS = 100


class Checkers:
    def __init__(self) -> None:
        self.violations: list[Obj] = []
        self._node_of: dict[str, str] = {}

    def read(self, record: AnyRecord) -> None:
        event = record.event
        kind = type(event)
        if kind is trace.PodBound or (kind is trace.PodCreated and event.node):
            if event.uid in self._node_of and len(self.violations) < MOST_FINDINGS:
                message = f"pod {event.uid} was bound to {self._node_of[event.uid]}, and then to {event.node}"
                self.violations.append({"rule": "boundTwice", "at": record.at, "message": message})
            self._node_of[event.uid] = event.node
        elif kind is trace.PodDeleted:
            self._node_of.pop(event.uid, None)
