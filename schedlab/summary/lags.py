"""Tells which watch lag was in force for an actor: that of its setting, or that of a fault."""

import math
from collections import deque

from msgspec import Struct

from kube_model import trace
from kube_model.api import APISERVER, CONTROLLERS
from schedlab.state.cluster_state import ClusterState
from schedlab.summary import causes
from schedlab.summary.causes import Cause
from schedlab.summary.settings import KUBELETS, RunSettings
from schedlab_actors.messages import AnyRecord

MAX_FAULTS = 100


class _LagFault(Struct):
    step: int
    actors: frozenset[str]
    lag_s: float
    began_at: float
    ended_at: float = math.inf


class Lags:
    def __init__(self, state: ClusterState, settings: RunSettings) -> None:
        self._settings = settings
        self._faults: deque[_LagFault] = deque(maxlen=MAX_FAULTS)
        state.subscribe({trace.FaultChanged: self._on_fault_changed})

    def of(self, actor: str, written_at: float) -> tuple[Cause, float]:
        """Return why and for how long `actor` does not see a write that was made at `written_at`."""
        for fault in reversed(self._faults):
            is_target = actor in fault.actors or APISERVER in fault.actors
            if is_target and fault.began_at <= written_at < fault.ended_at:
                return causes.FAULT_LAG, fault.lag_s
        lags = self._settings.lags
        if actor.startswith("node/"):
            return causes.KUBELET_LAG, lags.get(KUBELETS, 0.0)
        return causes.CONTROLLERS_LAG if actor == CONTROLLERS else causes.SCHEDULER_LAG, lags.get(actor, 0.0)

    def _on_fault_changed(self, record: AnyRecord) -> None:
        event = record.event
        if event.kind != "watchLag":
            return
        if event.active:
            self._faults.append(_LagFault(event.index, frozenset(event.actors), event.lag_s, record.at))
        for fault in self._faults:
            if not event.active and fault.step == event.index:
                fault.ended_at = record.at
