"""Remembers the latest faults of a run, to name them as causes and to tell which watch lag was in force."""

import math
from collections import deque

from msgspec import Struct

from kube_model import trace
from kube_model.api import APISERVER, CONTROLLERS
from kube_model.duration import format_duration
from schedlab.state.cluster_state import ClusterState
from schedlab.summary import causes
from schedlab.summary.causes import Cause
from schedlab.summary.settings import KUBELETS, RunSettings
from schedlab_actors.messages import AnyRecord

#: Only this many faults are kept. An older one is no longer named.
MAX_FAULTS = 200
#: These kinds of fault can make a node NotReady, until this long after their end.
_HEARTBEAT_FAULTS = ("crash", "pause", "partition", "powerOff")
_STOPPING_FAULTS = ("crash", "pause", "powerOff")
HEARTBEAT_FAULT_AFTERMATH_S = 60.0
_OVERLOAD = "heartbeats failed at the overloaded API server"


class _Fault(Struct):
    step: int
    kind: str
    #: An example is "the crash of zone/a at 1m (for 30s)".
    text: str
    actors: set[str]
    lag_s: float
    began_at: float
    ended_at: float = math.inf


class Faults:
    def __init__(self, state: ClusterState, settings: RunSettings) -> None:
        self._lags = settings.lags
        self._faults: deque[_Fault] = deque(maxlen=MAX_FAULTS)
        self._lag_faults: deque[_Fault] = deque(maxlen=MAX_FAULTS)
        #: This has the description of each fault step that has begun and whose fault has not, by the step's index.
        self._descriptions: dict[int, str] = {}
        self._heartbeats_missed_at = -math.inf
        state.subscribe(
            {
                trace.StepBegan: self._on_step_began,
                trace.FaultChanged: self._on_fault_changed,
                trace.HeartbeatsMissed: self._on_heartbeats_missed,
            }
        )

    def lag_of(self, actor: str, written_at: float) -> tuple[Cause, float]:
        """Return why and for how long `actor` does not see a write that was made at `written_at`."""
        for fault in reversed(self._lag_faults):
            is_target = actor in fault.actors or APISERVER in fault.actors
            if is_target and fault.began_at <= written_at < fault.ended_at:
                return causes.FAULT_LAG, fault.lag_s
        if actor.startswith("node/"):
            return causes.KUBELET_LAG, self._lags.get(KUBELETS, 0.0)
        return causes.CONTROLLERS_LAG if actor == CONTROLLERS else causes.SCHEDULER_LAG, self._lags.get(actor, 0.0)

    def behind_not_ready(self, node: str, at: float) -> str:
        """Return the text of the fault or overload that has stopped a node's heartbeats, or "" if there is none."""
        for actor in (f"node/{node}", APISERVER, CONTROLLERS):
            for fault in self._faults:
                can_stop_heartbeats = fault.kind in _HEARTBEAT_FAULTS or not actor.startswith("node/")
                if can_stop_heartbeats and actor in fault.actors and at < fault.ended_at + HEARTBEAT_FAULT_AFTERMATH_S:
                    return fault.text
        return _OVERLOAD if at < self._heartbeats_missed_at + HEARTBEAT_FAULT_AFTERMATH_S else ""

    def on_nodes(self) -> dict[str, str]:
        """Return the text of the fault that has stopped the kubelet, for each node that has one."""
        active = (fault for fault in self._faults if fault.ended_at == math.inf and fault.kind in _STOPPING_FAULTS)
        return {
            actor.removeprefix("node/"): fault.text
            for fault in active
            for actor in fault.actors
            if actor.startswith("node/")
        }

    def between(self, start: float, end: float) -> list[str]:
        """Return the texts of the faults that were in force at some time between `start` and `end`."""
        return [fault.text for fault in self._faults if fault.began_at < end and fault.ended_at > start]

    def text_of(self, record: AnyRecord) -> str:
        """Return the text of the fault that a FaultChanged record is about."""
        event = record.event
        if fault := self._find(event.index):
            return fault.text
        what, _, length = self._descriptions.get(event.index, event.kind).partition(" for ")
        return f"the {what} at {format_duration(record.at)}{f' (for {length})' if length else ''}"

    def _find(self, step: int) -> _Fault | None:
        return next((fault for fault in reversed(self._faults) if fault.step == step), None)

    def _on_heartbeats_missed(self, record: AnyRecord) -> None:
        self._heartbeats_missed_at = record.at

    def _on_step_began(self, record: AnyRecord) -> None:
        action, _, description = record.event.description.partition(" ")
        if action == "fault":
            self._descriptions[record.event.index] = description
        elif action == "reclaim":
            self._descriptions[record.event.index] = f"reclaim of {description.partition(' with ')[0]}"

    def _on_fault_changed(self, record: AnyRecord) -> None:
        event = record.event
        if event.active and (begun := self._find(event.index)):
            begun.actors.update(event.actors)  # These nodes have joined its zone or pool.
            return
        if event.active:
            fault = _Fault(event.index, event.kind, self.text_of(record), set(event.actors), event.lag_s, record.at)
            self._descriptions.pop(event.index, None)
            self._faults.append(fault)
            if event.kind == "watchLag":
                self._lag_faults.append(fault)
            return
        for fault in (*self._faults, *self._lag_faults):
            if fault.step == event.index:
                fault.ended_at = record.at
