"""Keeps the past of the cluster state: enough to rebuild any shard's cache at any scheduling attempt."""

import heapq
import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from kube_model import trace
from kube_model.api import CONFLICT
from kube_model.objects import short_name
from schedlab.analysis.fault_log import FaultLog
from schedlab.analysis.step_log import StepLog
from schedlab.analysis.workload_history import WorkloadHistories, history_name
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab_actors.messages import AnyRecord, Record

NEVER = math.inf
#: `trim` keeps the times of this many pod writes for each pod that it keeps.
WRITES_PER_POD = 20


class Write(NamedTuple):
    at: float
    rv: float
    by: str


NOT_WRITTEN = Write(NEVER, NEVER, "")


class Assumption(Struct):
    attempt: Record[trace.Attempted]
    at: float
    #: The sequence number of the shard's record that confirmed, forgot or expired the assumption.
    ended: float = NEVER


class PodHistory(Struct, eq=False):
    uid: str
    #: The pod's last version, also after its deletion. It is None until the API server's first record has arrived.
    last: PodState | None = None
    deleted: bool = False
    bound: Write = NOT_WRITTEN
    #: The write that finished or deleted the pod. After it, the pod does not count against its node.
    ended: Write = NOT_WRITTEN
    running_at: float = NEVER
    last_attempt: Record[trace.Attempted] | None = None
    assumptions: list[Assumption] = field(default_factory=list)
    evicted: Record[trace.Evicted] | None = None
    #: This is the name that `WorkloadHistories` has for the pod's workload, or is empty.
    workload: str = ""
    conflicts: tuple["Conflict", ...] = ()
    #: The records that were given to `History.keep`.
    records: list[AnyRecord] | None = None

    @property
    def key(self) -> str:
        return self.last.created.pod if self.last else self.uid

    @property
    def name(self) -> str:
        return short_name(self.key)

    @property
    def node(self) -> str:
        return self.last.node if self.last else ""

    @property
    def created_at(self) -> float:
        return self.last.created_at if self.last else 0.0

    @property
    def requests(self) -> dict[str, int]:
        return self.last.created.requests if self.last else {}

    @property
    def status(self) -> str:
        """Return Deleted, Terminating or the pod's phase."""
        if self.deleted:
            return "Deleted"
        if self.last is None:
            return "Pending"
        return "Terminating" if self.last.terminating else self.last.phase

    @property
    def label(self) -> str:
        """Return the pod's status with its worst problem."""
        if self.conflicts:
            return f"{self.status}, conflict"
        if self.evicted:
            return f"{self.status}, evicted"
        return "Running, not Ready" if self.is_running_but_not_ready else self.status

    @property
    def is_running_but_not_ready(self) -> bool:
        return self.status == "Running" and self.last is not None and not self.last.ready

    @property
    def is_waiting_for_node(self) -> bool:
        return self.status == "Pending" and not self.node

    @property
    def bound_assumption(self) -> Assumption | None:
        """Return the assumption whose bind the API server accepted."""
        for assumption in reversed(self.assumptions):
            attempt = assumption.attempt
            if attempt.actor == self.bound.by and attempt.event.node == self.node and assumption.at <= self.bound.at:
                return assumption
        return None


class NodeVersion(NamedTuple):
    at: float
    node: trace.NodeWritten
    #: This is None if the node registered with this write.
    previous: trace.NodeWritten | None


class Conflict(NamedTuple):
    """A placement that the API server or the kubelet refused."""

    at: float
    pod: PodHistory
    reason: str
    #: This is None if no scheduler chose the node.
    attempt: Record[trace.Attempted] | None
    #: This many of `StepLog.changes` had begun before the conflict.
    steps_begun: int


class _Stays:
    """Holds the pods that were ever on one node, with the times and versions between which each was there."""

    def __init__(self, pods: list[PodHistory]) -> None:
        self._pods = pods
        self._first_at = np.array([min([pod.bound.at, *(each.attempt.at for each in pod.assumptions)]) for pod in pods])
        self._bound_rv = np.array([pod.bound.rv for pod in pods])
        self._ended_at = np.array([pod.ended.at for pod in pods])
        self._ended_rv = np.array([pod.ended.rv for pod in pods])

    def around(self, times: Sequence[float], versions: Sequence[float]) -> list[PodHistory]:
        has_come = (self._first_at <= max(times)) | (self._bound_rv <= max(versions))
        has_not_left = (self._ended_at > min(times)) | (self._ended_rv > min(versions))
        return [self._pods[position] for position in np.flatnonzero(has_come & has_not_left).tolist()]


class History:
    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.pods: dict[str, PodHistory] = {}
        #: For each node, every pod that was ever bound to it or assumed on it.
        self.on_node: defaultdict[str, dict[str, PodHistory]] = defaultdict(dict)
        #: For each node, the writes that changed something that a scheduler looks at.
        self.nodes: defaultdict[str, list[NodeVersion]] = defaultdict(list)
        self.workloads = WorkloadHistories(state)
        self.conflicts: list[Conflict] = []
        #: This counts the conflicts by their `steps_begun`. It also counts those that `trim` has dropped.
        self.conflict_counts: Counter[int] = Counter()
        self.steps = StepLog(state)
        self.faults = FaultLog(state)
        self.takeovers: list[Record[trace.InCharge]] = []
        self._latest_attempts: dict[str, Record[trace.Attempted]] = {}
        #: These are made from `on_node` when they are needed, and dropped when any pod changes.
        self._stays: dict[str, _Stays] = {}
        # The version and the time of each write that a scheduler's watch of pods carries.
        self._versions = array("q")
        self._times = array("d")
        #: `trim` has dropped nothing that was written after this version.
        self._trimmed_rv: float = 0

        state.pod_listeners.append(self._on_pod)
        state.node_listeners.append(self._on_node)
        state.eviction_listeners.append(self._on_evicted)
        state.subscribe(
            {
                trace.Attempted: self._on_attempted,
                trace.Assumed: self._on_assumed,
                **dict.fromkeys([trace.Confirmed, trace.Forgotten, trace.Expired], self._on_assumption_ended),
                trace.BindRefused: self._on_bind_refused,
                trace.Rejected: self._on_rejected,
                trace.InCharge: self.takeovers.append,
            }
        )

    @property
    def conflict_count(self) -> int:
        return self.conflict_counts.total()

    def keep(self, record: AnyRecord) -> None:
        """Store a record with its pod, for that pod's story. Of the shards' equal answers in dispatch, store one."""
        pod = self._pod(record)
        pod.records = pod.records or []
        if type(record.event) is trace.Dispatched and any(kept.event == record.event for kept in pod.records):
            return
        pod.records.append(record)

    def name_of(self, uid: str) -> str:
        return self.pods[uid].name if uid in self.pods else uid

    def pods_by_workload(self) -> defaultdict[str, list[PodHistory]]:
        """Return the pods of each workload, in the order of their creation."""
        pods = defaultdict(list)
        for pod in self.pods.values():
            if not pod.workload and not pod.deleted:  # A dump can have a pod before its workload.
                self._find_workload(pod)
            pods[pod.workload].append(pod)
        return pods

    def on_node_around(self, node: str, times: Sequence[float], versions: Sequence[float]) -> list[PodHistory]:
        """Return the node's pods, except those that came after or left before all of these times and versions."""
        if node not in self._stays:
            self._stays[node] = _Stays(list(self.on_node.get(node, {}).values()))
        return self._stays[node].around(times, versions)

    def unseen_writes(self, attempt: Record[trace.Attempted]) -> tuple[int, float]:
        """Return how many pod writes had not reached the shard at an attempt, and the age of the oldest in seconds."""
        seen = bisect_right(self._versions, attempt.event.pods_rv)
        written = bisect_right(self._times, attempt.at)
        if written <= seen:
            return 0, 0.0
        return written - seen, attempt.at - self._times[seen]

    def can_explain(self, attempt: Record[trace.Attempted]) -> bool:
        """Tell whether every pod and write that matters to an attempt is still kept."""
        return attempt.event.pods_rv >= self._trimmed_rv

    def trim(self, max_pods: int) -> None:
        """Drop the deleted pods that ended first, and the conflicts that cannot be explained without them.

        This bounds the memory of a run that has no end.
        """
        self._stays.clear()
        deleted = (pod for pod in self.pods.values() if pod.deleted)
        for pod in heapq.nsmallest(len(self.pods) - max_pods, deleted, key=lambda pod: pod.ended.rv):
            del self.pods[pod.uid]
            for node in {pod.node, *(assumption.attempt.event.node for assumption in pod.assumptions)}:
                self.on_node.get(node, {}).pop(pod.uid, None)
            self._trimmed_rv = max(self._trimmed_rv, pod.ended.rv)

        self.workloads.trim(max_deleted=max_pods)
        if (excess := len(self._versions) - WRITES_PER_POD * max_pods) > 0:
            self._trimmed_rv = max(self._trimmed_rv, self._versions[excess - 1])
            del self._versions[:excess], self._times[:excess]

        self.conflicts = [
            conflict
            for conflict in self.conflicts[-max_pods:]
            if conflict.pod.uid in self.pods and (conflict.attempt is None or self.can_explain(conflict.attempt))
        ]

    def _pod(self, record: AnyRecord) -> PodHistory:
        self._stays.clear()
        uid = record.event.uid
        if uid not in self.pods:
            self.pods[uid] = PodHistory(uid)
        return self.pods[uid]

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        pod = self._pod(record)
        write = Write(record.at, record.event.rv, record.event.by)
        # A scheduler does not watch finished pods.
        if pod.ended is NOT_WRITTEN and (not self._versions or write.rv > self._versions[-1]):
            self._versions.append(record.event.rv)
            self._times.append(record.at)

        if new and new.node != pod.node:
            pod.bound = write
            self.on_node[new.node][pod.uid] = pod
        if new and new.phase == "Running":
            pod.running_at = min(pod.running_at, write.at)
        if pod.ended is NOT_WRITTEN and (new is None or new.is_finished):
            pod.ended = write
        pod.last = new or old
        pod.deleted = new is None
        self._find_workload(pod)

    def _find_workload(self, pod: PodHistory) -> None:
        if pod.last and (workload := self.state.workloads.of(pod.last)):
            pod.workload = history_name(workload)

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        if new and (old is None or _scheduling_properties(old) != _scheduling_properties(new)):
            self.nodes[new.node].append(NodeVersion(record.at, new, old))

    def _on_evicted(self, record: AnyRecord) -> None:
        self._pod(record).evicted = record

    def _on_attempted(self, record: AnyRecord) -> None:
        self._pod(record).last_attempt = record
        self._latest_attempts[record.actor] = record
        # An external scheduler's attempts have the number 0. It assumes the pod too, but writes no Assumed record.
        if record.event.node and record.event.attempt == 0:
            self._on_assumed(record)

    def _on_assumed(self, record: AnyRecord) -> None:
        pod = self._pod(record)
        self.on_node[record.event.node][pod.uid] = pod
        pod.assumptions.append(Assumption(self._latest_attempts[record.actor], record.at))

    def _on_assumption_ended(self, record: AnyRecord) -> None:
        for assumption in self._pod(record).assumptions:
            if assumption.attempt.actor == record.actor:
                assumption.ended = min(assumption.ended, record.sequence)

    def _on_bind_refused(self, record: AnyRecord) -> None:
        event = record.event
        if event.code == CONFLICT:
            self._add_conflict(record, event.node, f"refused at the bind: {event.message.rpartition(': ')[2]}")

    def _on_rejected(self, record: AnyRecord) -> None:
        self._add_conflict(
            record, record.actor.removeprefix("node/"), f"rejected by the kubelet: {record.event.reason}"
        )

    def _add_conflict(self, record: AnyRecord, node: str, reason: str) -> None:
        pod = self._pod(record)
        attempts = [assumption.attempt for assumption in pod.assumptions if assumption.attempt.event.node == node]
        conflict = Conflict(record.at, pod, reason, attempts[-1] if attempts else None, len(self.steps.changes))
        self.conflicts.append(conflict)
        self.conflict_counts[conflict.steps_begun] += 1
        pod.conflicts += (conflict,)


def _scheduling_properties(node: trace.NodeWritten) -> object:
    return node.allocatable, node.taints, node.ready, node.labels
