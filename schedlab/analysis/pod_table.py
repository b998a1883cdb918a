"""Makes the table with a row for every pod that ever existed."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from kube_model import trace
from kube_model.objects import Obj
from schedlab.analysis.workload_table import key_in_summary, knows_desired
from schedlab.state.cluster_state import ClusterState
from schedlab.state.pod_state import PodState
from schedlab.summary.faults import Faults
from schedlab.summary.histogram import rounded
from schedlab.summary.settings import RunSettings
from schedlab.summary.startup import Startups
from schedlab_actors.messages import AnyRecord

COLUMNS = (
    *("namespace", "name", "workload", "node", "shard", "attempts"),
    *("wanted", "created", "bound", "ready", "ended", "outcome"),
    *("reason", "secondsWaited", "stoppedServing", "terminating", "lastAttemptShard", "workloadKind", "uid"),
)


class _Life(Struct):
    """This is what happened to one pod. Each time is that of the first such change."""

    last: PodState
    #: These name the last workload that the pod belonged to.
    workload: str = ""
    workload_kind: str = ""
    ready_at: float | None = None
    stopped_serving_at: float | None = None
    terminating_at: float | None = None
    ended_at: float | None = None
    #: This is "succeeded", "failed" or "deleted", whichever came first. A deleted pod also gets a final phase.
    ending: str = ""
    failure: str = ""


class _Attempts(Struct):
    count: int = 0
    last_by: str = ""
    last_message: str = ""


class PodTable:
    def __init__(self, state: ClusterState, summary: Obj) -> None:
        self._state = state
        self._summary = summary
        self._wanted_at: dict[str, float] = {}
        settings = RunSettings()
        Startups(state, settings, Faults(state, settings)).wanted_listeners.append(self._wanted_at.__setitem__)
        self._lives: dict[str, _Life] = {}
        # These are kept apart from the lives. On the real clock, they can come before the pod's creation.
        self._attempts: defaultdict[str, _Attempts] = defaultdict(_Attempts)
        self._rejections: dict[str, str] = {}
        self._evictions: dict[str, str] = {}
        self._oom_killed: set[str] = set()
        state.pod_listeners.append(self._on_pod)
        state.loss_listeners.append(self._on_loss)
        state.eviction_listeners.append(lambda record: self._evictions.setdefault(record.event.uid, record.event.cause))
        state.subscribe(
            {
                trace.Attempted: self._on_attempted,
                trace.OomKilled: lambda record: self._oom_killed.add(record.event.uid),
                trace.Rejected: lambda record: self._rejections.setdefault(record.event.uid, record.event.reason),
            }
        )

    def columns(self) -> list[str]:
        return list(COLUMNS)

    def rows(self) -> Iterator[Obj]:
        for uid, life in self._lives.items():
            if uid in self._state.pods:  # A dump can list a pod before its controller.
                self._note_workload(life)
            yield self._row(uid, life)

    def _on_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        uid = record.event.uid
        if old is None:
            assert new
            self._lives[uid] = _Life(new)
        life = self._lives[uid]
        life.last = new or life.last
        self._note_workload(life)
        if new and new.is_ready and life.ready_at is None:
            life.ready_at = record.at
        if new and new.terminating and life.terminating_at is None:
            life.terminating_at = record.at
        if (new is None or new.is_finished) and life.ended_at is None:
            life.ended_at = record.at
        if life.ending:
            return
        if new is None or new.terminating:
            life.ending = "deleted"
        elif new.is_finished:
            life.ending = new.phase.lower()
            life.failure = getattr(record.event, "reason", "")

    def _note_workload(self, life: _Life) -> None:
        if workload := self._state.workloads.of(life.last):
            life.workload = workload.name
            life.workload_kind = workload.kind

    def _on_loss(self, record: AnyRecord, pod: PodState) -> None:
        life = self._lives[pod.created.uid]
        if life.stopped_serving_at is None:
            life.stopped_serving_at = record.at

    def _on_attempted(self, record: AnyRecord) -> None:
        attempts = self._attempts[record.event.uid]
        attempts.count += 1
        attempts.last_by = record.actor
        attempts.last_message = record.event.message

    def _row(self, uid: str, life: _Life) -> Obj:
        pod = life.last
        namespace, _, name = pod.created.pod.partition("/")
        attempts = self._attempts[uid]
        outcome, reason = self._outcome(uid, life)
        workload = key_in_summary(self._summary, life.workload, life.workload_kind)
        wanted_at = self._wanted_at.get(uid) if not workload or knows_desired(self._summary, workload) else None
        return {
            "namespace": namespace,
            "name": name,
            "workload": workload or None,
            "node": pod.node or None,
            "shard": _shard(pod.bound_by),
            "attempts": attempts.count,
            "wanted": rounded(wanted_at),
            "created": rounded(pod.created_at),
            "bound": rounded(pod.bound_at),
            "ready": rounded(life.ready_at),
            "ended": rounded(life.ended_at),
            "outcome": outcome,
            "reason": reason or None,
            "secondsWaited": None if wanted_at is None else rounded(self._waited_until(life) - wanted_at),
            "stoppedServing": rounded(life.stopped_serving_at),
            "terminating": rounded(life.terminating_at),
            "lastAttemptShard": _shard(attempts.last_by),
            "workloadKind": life.workload_kind or None,
            "uid": uid,
        }

    def _outcome(self, uid: str, life: _Life) -> tuple[str, str]:
        """Return the pod's outcome, and the reason for it if one is known."""
        pod = life.last
        if life.ending == "succeeded":
            return "succeeded", ""
        if uid in self._rejections:
            return "rejected", self._rejections[uid]
        if uid in self._evictions:
            return "evicted", self._evictions[uid]
        if life.ending == "deleted":
            return "deleted", ""
        killed = "OOMKilled" if uid in self._oom_killed else ""
        if life.ending == "failed":
            return "failed", life.failure or killed
        if pod.phase == "Pending":
            return "pending", "" if pod.node else self._attempts[uid].last_message
        return ("running", "") if pod.ready else ("not ready", killed)

    def _waited_until(self, life: _Life) -> float:
        """Return when the pod was first Ready, or else when it was lost, or else when the run ended."""
        times = [at for at in (life.ready_at, life.terminating_at, life.ended_at) if at is not None]
        return min(times) if times else max(self._summary["clockSeconds"], life.last.created_at)


def _shard(actor: str) -> int | str | None:
    """Return the index of one of the lab's shards, or the name of any other client."""
    name = actor.removeprefix("scheduler/")
    return int(name) if name.isdecimal() else name or None
