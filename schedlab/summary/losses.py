"""Finds in the trace why a workload is short, and notes it with the workload's shortfall."""

import re

from kube_model import trace
from kube_model.api import APISERVER, CONTROLLERS
from kube_model.duration import format_duration
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState, owner_id
from schedlab.summary.availability import Availabilities
from schedlab.summary.reasons import NODE_NOT_READY, Reasons
from schedlab_actors.messages import AnyRecord

#: A workload keeps this many different refusals.
MAX_REFUSALS = 5
#: These faults can make a node NotReady.
_HEARTBEAT_FAULTS = ("crash", "pause", "partition", "delay", "reject")
#: A fault that ended longer ago than this is not given as the cause of a NotReady node.
FAULT_AFTERMATH_S = 60.0


class Losses:
    def __init__(self, state: ClusterState, availabilities: Availabilities) -> None:
        #: This has the reasons why pods without a workload stopped serving.
        self.of_bare_pods = Reasons()
        self._state = state
        self._availabilities = availabilities
        #: This has the text of each fault step, by its index.
        self._fault_texts: dict[int, str] = {}
        #: This has each actor's last fault that can make a node NotReady, and when it ended.
        self._last_fault: dict[str, tuple[int, float | None]] = {}
        state.loss_listeners.append(self._on_loss)
        state.pod_listeners.append(self._on_pod)
        state.subscribe(
            {
                trace.Attempted: self._on_attempted,
                trace.CreateRefused: self._on_create_refused,
                trace.StepBegan: self._on_step_began,
                trace.FaultChanged: self._on_fault_changed,
            }
        )

    def _reasons_of(self, pod: PodState) -> Reasons | None:
        """Return the reasons of the shortfall that the pod's workload is in, if it is in one."""
        availability = self._availabilities.of(self._state.workloads.of(pod))
        return availability.current.reasons if availability and availability.current else None

    def _on_loss(self, record: AnyRecord, pod: PodState) -> None:
        reasons = self._reasons_of(pod)
        if not pod.owner and not self._is_planned_end(record):
            reasons = self.of_bare_pods
        if reasons:
            phrase = self._phrase(record, pod)
            reasons.note_loss(record.at, phrase, self._fault_of(record, pod) if phrase == NODE_NOT_READY else "")

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        """Note the end of a pod that did not serve. `_on_loss` has those that did."""
        if old and not old.ready and old.is_active and (new is None or not new.is_active):
            is_evicted_or_failed = old.created.uid in self._state.evictions or (new and new.phase == "Failed")
            if is_evicted_or_failed and (reasons := self._reasons_of(old)):
                reasons.note_loss(record.at, self._phrase(record, old))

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
        if type(event) is trace.ObjectWritten:
            return "stopped, because the Node was deleted"
        if eviction := self._state.evictions.get(pod.created.uid):
            return _eviction_phrase(eviction)
        if type(event) is trace.PodDeleted or event.terminating:
            if event.by == CONTROLLERS:
                return "were deleted by a controller, as in a rollout"
            return "were preempted" if event.by.startswith("scheduler/") else f"were deleted by the {event.by} client"
        if event.phase == "Failed":
            return f"failed with the reason {event.reason}" if event.reason else "failed"
        if event.by == CONTROLLERS:
            return NODE_NOT_READY
        if event.by.startswith("node/"):
            return "stopped being Ready, because a container exited or was killed"
        return "stopped being Ready"

    def _fault_of(self, record: AnyRecord, pod: PodState) -> str:
        """Return the text of the fault that has made the pod's node NotReady, or "" if none is known."""
        for actor in (f"node/{pod.node}", APISERVER):
            if fault := self._last_fault.get(actor):
                step, ended_at = fault
                if ended_at is None or record.at - ended_at < FAULT_AFTERMATH_S:
                    return self._fault_texts.get(step, "")
        return ""

    def _on_attempted(self, record: AnyRecord) -> None:
        if record.event.node:
            return
        if (pod := self._state.pods.get(record.event.uid)) and (reasons := self._reasons_of(pod)):
            reasons.unschedulable = record.event.message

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

    def _on_step_began(self, record: AnyRecord) -> None:
        action, _, text = record.event.description.partition(" ")
        if action == "fault":
            self._fault_texts[record.event.index] = f"{text} at {format_duration(record.at)}"

    def _on_fault_changed(self, record: AnyRecord) -> None:
        event = record.event
        if event.kind not in _HEARTBEAT_FAULTS:
            return
        for actor in event.actors:
            step, _ = self._last_fault.get(actor, (event.index, None))
            if event.active or step == event.index:
                self._last_fault[actor] = event.index, None if event.active else record.at


def without_generated_name(message: str) -> str:
    """Leave out the random end of a pod's name, since the pods of one workload are refused for one reason."""
    return re.sub(r'^(pods|Pod) "(.+?-)[a-z0-9]{5}"', r'\1 "\2…"', message)


def _eviction_phrase(eviction: trace.Evicted) -> str:
    match eviction.cause:
        case "taint":
            return f"were evicted by the taint {eviction.detail}"
        case "preemption":
            return "were preempted by pods of higher priority"
        case "pressure":
            return f"were evicted by the kubelet under {eviction.detail} pressure"
    reason = eviction.detail.partition(", under budget")[0]
    return f"were evicted through the Eviction API ({reason})" if reason else "were evicted through the Eviction API"
