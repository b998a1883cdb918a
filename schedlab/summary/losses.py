"""Finds in the trace why a workload is short, and notes it with the workload's shortfall."""

import re
from collections import Counter, OrderedDict

from kube_model import trace
from kube_model.api import CONTROLLERS
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState, owner_id
from schedlab.summary.availability import Availabilities
from schedlab.summary.faults import Faults
from schedlab.summary.reasons import LOST_POWER, NODE_NOT_READY, Reasons
from schedlab_actors.messages import AnyRecord

#: A workload keeps this many different refusals.
MAX_REFUSALS = 5
#: An Evicted record comes after the deletion that it explains. This many deletions wait for one.
MAX_UNEXPLAINED = 50_000
_DELETED_BY_CONTROLLER = "were deleted by a controller, as in a rollout"


class Losses:
    def __init__(self, state: ClusterState, availabilities: Availabilities, faults: Faults) -> None:
        #: This has the reasons why pods without a controller stopped serving.
        self.of_bare_pods = Reasons()
        self._state = state
        self._availabilities = availabilities
        self._faults = faults
        #: For each uid, this has where and when the pod's deletion belongs, and the phrase noted for it, if any.
        self._unexplained: OrderedDict[str, tuple[Reasons, float, str]] = OrderedDict()
        state.loss_listeners.append(self._on_loss)
        state.pod_listeners.append(self._on_pod)
        state.eviction_listeners.append(self._on_evicted)
        state.subscribe({trace.Attempted: self._on_attempted, trace.CreateRefused: self._on_create_refused})

    def unnoticed(self) -> Counter[str]:
        """Count, by fault, the Ready pods on nodes that have failed and are not yet NotReady."""
        faults = self._faults.on_nodes()
        pods = self._state.pods.values() if faults else ()
        return Counter(faults[pod.node] for pod in pods if pod.node in faults and pod.is_ready)

    def _reasons_of(self, pod: PodState) -> Reasons | None:
        """Return the reasons of the shortfall that the pod's workload is in, if it is in one."""
        availability = self._availabilities.of(self._state.workloads.of(pod))
        return availability.current.reasons if availability and availability.current else None

    def _on_loss(self, record: AnyRecord, pod: PodState) -> None:
        reasons = self._reasons_of(pod)
        if not pod.owner and not self._is_planned_end(record):
            reasons = self.of_bare_pods
        phrase = self._phrase(record, pod)
        if reasons is None and phrase == NODE_NOT_READY:
            availability = self._availabilities.of(self._state.workloads.of(pod))
            if availability and availability.kind == "DaemonSet":
                reasons = availability.lost_with_nodes = availability.lost_with_nodes or Reasons()
        if reasons is None:
            return
        fault = self._faults.behind_not_ready(pod.node, record.at) if phrase == NODE_NOT_READY else ""
        reasons.note_loss(record.at, phrase, self._faults.text_of(record) if phrase == LOST_POWER else fault)
        if phrase == _DELETED_BY_CONTROLLER:
            self._await_eviction(pod, reasons, record.at, phrase)

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        """Note the eviction or failure of a pod that was not Ready. `_on_loss` has the others."""
        if old is None or old.ready or (new and new.is_active) or not old.is_active:
            return
        if reasons := self._reasons_of(old):
            if old.created.uid in self._state.evictions or (new and new.phase == "Failed"):
                reasons.note_loss(record.at, self._phrase(record, old))
            else:
                self._await_eviction(old, reasons, record.at, "")

    def _await_eviction(self, pod: PodState, reasons: Reasons, at: float, phrase: str) -> None:
        self._unexplained[pod.created.uid] = reasons, at, phrase
        if len(self._unexplained) > MAX_UNEXPLAINED:
            self._unexplained.popitem(last=False)

    def _on_evicted(self, record: AnyRecord) -> None:
        if deletion := self._unexplained.pop(record.event.uid, None):
            reasons, at, phrase = deletion
            reasons.take_back_loss(phrase)
            reasons.note_loss(at, _eviction_phrase(record.event))

    def _is_planned_end(self, record: AnyRecord) -> bool:
        """Tell whether a pod has finished its work, or was deleted by a user."""
        event = record.event
        if type(event) not in (trace.PodChanged, trace.PodDeleted) or event.uid in self._state.evictions:
            return False
        if event.by.startswith("node/"):
            return type(event) is trace.PodChanged and event.phase == "Succeeded"
        return bool(event.by != CONTROLLERS and not event.by.startswith("scheduler/"))

    def _phrase(self, record: AnyRecord, pod: PodState) -> str:
        """Say what happened to a pod, in words that follow "3 pods"."""
        event = record.event
        if type(event) is trace.HostLost:
            return "stopped, because the process that ran the kubelet was lost"
        if type(event) is trace.FaultChanged:
            return LOST_POWER
        if type(event) is trace.ObjectWritten:
            return "stopped, because the Node was deleted"
        if eviction := self._state.evictions.get(pod.created.uid):
            return _eviction_phrase(eviction)
        if type(event) is trace.PodDeleted or event.terminating:
            if event.by == CONTROLLERS:
                return _DELETED_BY_CONTROLLER
            return (
                "were preempted" if event.by.startswith("scheduler/") else f"were deleted by {_actor_title(event.by)}"
            )
        if event.phase == "Failed":
            return f"failed with the reason {event.reason}" if event.reason else "failed"
        if event.by == CONTROLLERS:
            return NODE_NOT_READY
        if event.by.startswith("node/"):
            return "stopped being Ready, because a container exited or was killed"
        return "stopped being Ready"

    def _on_attempted(self, record: AnyRecord) -> None:
        event = record.event
        if event.node and event.attempt == 1:
            return
        if (pod := self._state.pods.get(event.uid)) and (reasons := self._reasons_of(pod)):
            reasons.note_attempt(record.at, event.message)

    def _on_create_refused(self, record: AnyRecord) -> None:
        event = record.event
        availability = self._availabilities.of(self._state.workloads.named_by(owner_id(event.namespace, event.owner)))
        if availability is None:
            return
        message = without_generated_name(event.message)
        if message in availability.refusals or len(availability.refusals) < MAX_REFUSALS:
            availability.refusals[message] = availability.refusals.get(message, 0) + 1
        if availability.current:
            availability.current.reasons.refusal = re.sub(r'^\S+ "[^"]*" is (forbidden|invalid): ', "", message)


def without_generated_name(message: str) -> str:
    """Leave out the random end of a pod's name, since the pods of one workload are refused for one reason."""
    return re.sub(r'^(pods|Pod) "(.+?-)[a-z0-9]{5}"', r'\1 "\2…"', message)


def _actor_title(actor: str) -> str:
    return {"timeline": "a step of the timeline", "kubectl": "an external client"}.get(actor, actor)


def _eviction_phrase(eviction: trace.Evicted) -> str:
    match eviction.cause:
        case "taint":
            return f"were evicted by the taint {eviction.detail}"
        case "preemption":
            return "were preempted"
        case "pressure":
            return f"were evicted by the kubelet under {eviction.detail} pressure"
    reason = eviction.detail.partition(", under budget")[0]
    return f"were evicted through the Eviction API ({reason})" if reason else "were evicted through the Eviction API"
