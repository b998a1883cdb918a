"""Records what happened in one run, in a form that has no generated names and so can be compared with another run."""

from collections import defaultdict

from msgspec import Struct, field

from kube_model import trace
from kube_model.api import CONTROLLERS
from kube_model.workloads import stable_name
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab.state.workload import Workload
from schedlab_actors.messages import AnyRecord
from scheduler_shard.queue import GATED, UNSCHEDULABLE
from scheduler_shard.ties import Choices

#: These are the counts that are followed over time. Each name completes "3 pods ...".
EXISTING, BOUND, AVAILABLE, CREATED = "existing", "on a node", "Ready", "created so far"
NODES = "the nodes"
#: This is the cause of a wait that no event ended.
NOT_WOKEN = ""

#: A curve has the times at which a count changed, each with the new count. The count is 0 before the first.
Curve = list[tuple[float, int]]


class Wait(Struct, array_like=True):
    """A pod was unschedulable from `began` to `ended`, and then `cause` woke it."""

    message: str
    cause: str
    began: float
    ended: float


class Observation(Struct):
    """Each map is indexed by subject: a workload, a pod without one, or another object."""

    ended_at: float = 0.0
    #: Time 0 was this far into a second of the date. Timestamps and backoffs have whole seconds.
    second_fraction: float = 0.0
    began_at_unix: int = 0
    curves: dict[str, dict[str, Curve]] = {}
    waits: dict[str, list[Wait]] = {}
    #: These are the pods that a controller created and deleted, with the time of each.
    writes: dict[str, list[tuple[float, str]]] = {}
    #: Each fact has a name, such as "the status at the end", and a value in words.
    facts: dict[str, dict[str, str]] = {}
    #: These are the nodes that the scheduler chose, each after its time, by the stable name of the pod.
    choices: Choices = {}
    #: For each real component, this has the time of each restart and the time at which it was ready again.
    restarts: dict[str, list[tuple[float, float]]] = field(default_factory=dict)


class Observer:
    """An Observer listens to a run's cluster state, and fills in an Observation."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._curves: defaultdict[str, defaultdict[str, Curve]] = defaultdict(lambda: defaultdict(list))
        self._waits: defaultdict[str, list[Wait]] = defaultdict(list)
        self._writes: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
        self._choices: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
        #: A pod keeps the subject that it had when it was created. These three are indexed by uid.
        self.subjects: dict[str, str] = {}
        self._messages: dict[str, str] = {}
        self._open_waits: dict[str, Wait] = {}
        state.pod_listeners.append(self._on_pod)
        state.node_listeners.append(self._on_node)
        state.subscribe({trace.Attempted: self._on_attempted, trace.Queued: self._on_queued})

    def observation(self, ended_at: float) -> Observation:
        for uid in list(self._open_waits):
            self._end_wait(uid, ended_at, NOT_WOKEN)
        return Observation(
            ended_at=ended_at,
            curves={subject: dict(curves) for subject, curves in self._curves.items()},
            waits=dict(self._waits),
            writes=dict(self._writes),
            choices=dict(self._choices),
        )

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        uid = record.event.uid
        at = round(record.at, 3)
        if new and not old:
            self.subjects[uid] = _subject(self._state.workloads.of(new), new)
        subject = self.subjects[uid]
        before, after = _counts(old), _counts(new)
        for name in before:
            self._count(subject, name, at, after[name] - before[name])
        pod = new or old
        assert pod
        if old is None:
            self._count(subject, CREATED, at, +1)
        if record.event.by == CONTROLLERS:
            if old is None:
                self._writes[subject].append((at, f"created {_short_name(pod)}"))
            elif old.is_active and (new is None or new.terminating):
                self._writes[subject].append((at, f"deleted {_short_name(pod)}"))
        if new is None:
            self._end_wait(uid, at, NOT_WOKEN)

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        for node, change in ((old, -1), (new, +1)):
            if node:
                self._count(NODES, "Ready", round(record.at, 3), change if node.ready else 0)
                for taint in node.taints:
                    self._count(NODES, f"with the taint {taint}", round(record.at, 3), change)

    def _count(self, subject: str, name: str, at: float, change: int) -> None:
        if not change:
            return
        curve = self._curves[subject][name]
        count = (curve[-1][1] if curve else 0) + change
        if subject == NODES and curve and curve[-1][0] == at:
            curve.pop()  # One write of a node is counted in two steps.
        if count != (curve[-1][1] if curve else 0):
            curve.append((at, count))

    def _on_attempted(self, record: AnyRecord) -> None:
        event = record.event
        self._messages[event.uid] = event.message
        if event.node and (pod := self._state.pods.get(event.uid)):
            self._choices[_stable_name(pod)].append((round(record.at, 3), event.node))

    def _on_queued(self, record: AnyRecord) -> None:
        event = record.event
        if event.uid not in self._state.pods:
            return
        at = round(record.at, 3)
        if event.queue not in (UNSCHEDULABLE, GATED):
            self._end_wait(event.uid, at, event.cause)
        elif event.uid not in self._open_waits:
            self._open_waits[event.uid] = Wait(self._messages.get(event.uid, "it is gated"), NOT_WOKEN, at, at)

    def _end_wait(self, uid: str, at: float, cause: str) -> None:
        if wait := self._open_waits.pop(uid, None):
            self._waits[self.subjects[uid]].append(Wait(wait.message, cause, wait.began, at))


def _counts(pod: PodState | None) -> dict[str, int]:
    is_active = pod is not None and pod.is_active
    return {
        EXISTING: int(is_active),
        BOUND: int(is_active and pod is not None and pod.node != ""),
        AVAILABLE: int(pod is not None and pod.is_ready),
    }


def _subject(workload: Workload | None, pod: PodState) -> str:
    return f"{workload.kind} {workload.key}" if workload else f"Pod {pod.created.pod}"


def _stable_name(pod: PodState) -> str:
    return stable_name(pod.created.pod, pod.created.owner.partition("/")[0])


def _short_name(pod: PodState) -> str:
    return _stable_name(pod).partition("/")[2]
