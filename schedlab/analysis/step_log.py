"""Keeps the steps of the timeline that have begun, each with the text that a page shows for it."""

from typing import NamedTuple

from kube_model import trace
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import AnyRecord


class BegunStep(NamedTuple):
    at: float
    text: str


class StepLog:
    def __init__(self, state: ClusterState) -> None:
        #: These steps can change the cluster, unlike an `expect`. They are in the order in which they began.
        self.changes: list[BegunStep] = []
        #: This has the text of every step, by its index in the timeline.
        self.texts: dict[int, str] = {}
        state.subscribe({trace.StepBegan: self._on_step_began})

    def _on_step_began(self, record: AnyRecord) -> None:
        event = record.event
        action, _, details = event.description.partition(" ")
        text = details if action == "fault" else event.description
        self.texts[event.index] = text
        if action != "expect":
            self.changes.append(BegunStep(record.at, text))
