"""Measures for how long each workload was below its desired replicas, below its budget, and down."""

import heapq
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from kube_model.objects import Obj
from schedlab.state.cluster_state import ClusterState
from schedlab.state.workload import Workload
from schedlab.summary.faults import Faults
from schedlab.summary.histogram import rounded
from schedlab.summary.reasons import Reasons

#: A workload keeps this many of its worst shortfalls.
MAX_SHORTFALLS = 5
#: The summary keeps this many deleted workloads: those that suffered most.
MAX_DELETED_WORKLOADS = 1000


class Shortfall(Struct):
    """A period in which a workload had fewer serving pods than it wanted."""

    began_at: float
    #: These two are from the moment at which the fewest served.
    min_serving: int
    desired: int
    ended_at: float | None = None
    down_s: float = 0.0
    #: The workload first lost its last serving pod at this time.
    went_down_at: float | None = None
    #: This is true if it ended only because fewer replicas were wanted.
    ended_by_scale_down: bool = False
    reasons: Reasons = field(default_factory=Reasons)


class Availability(Struct):
    """The figures of one workload up to `at`. They start again when it first has all its replicas serving."""

    kind: str
    at: float
    #: This is None after the workload's deletion.
    workload: Workload | None
    faults: Faults
    desired: int = 0
    ready: int = 0
    serving: int = 0
    below_budget: bool = False
    has_budget: bool = False
    #: This many of its pods wait for a node. Only the copy from `advanced_to` has this count.
    unscheduled: int = 0

    full_at: float | None = None
    min_serving: int = 0
    below_desired_s: float = 0.0
    below_budget_s: float = 0.0
    down_s: float = 0.0
    shortfall_count: int = 0
    current: Shortfall | None = None
    ended: list[Shortfall] = field(default_factory=list)
    #: This is the wait for its first full set of replicas, once that is over.
    first_start: Shortfall | None = None
    #: A DaemonSet does not desire pods on NotReady nodes, so the loss of those pods is no shortfall.
    lost_with_nodes: Reasons | None = None
    refusals: dict[str, int] = field(default_factory=dict)

    def advanced_to(self, at: float, unscheduled: int) -> "Availability":
        """Return a copy whose figures go up to `at`."""
        other = replace(self, current=self.current and replace(self.current), unscheduled=unscheduled)
        other.advance(at)
        return other

    def advance(self, at: float) -> None:
        if self.workload is None or at <= self.at:
            return
        elapsed_s = at - self.at
        self.at = at
        if self.below_budget:
            self.below_budget_s += elapsed_s
        if self.current:
            self.below_desired_s += elapsed_s
            if not self.serving:
                self.down_s += elapsed_s
                self.current.down_s += elapsed_s

    def update(self, at: float, workload: Workload) -> None:
        self.advance(at)
        if at < self.at:  # On the real clock, records can arrive out of order.
            at = self.at
        self.at = at
        if not workload.exists:
            self._end_shortfall(at)
            self.workload = None
            self.desired = self.ready = self.serving = 0
            return
        self.workload = workload
        was_serving = self.serving
        was_desired = self.desired
        self.desired, self.ready, self.serving = workload.desired, workload.ready, workload.serving
        is_short = self.serving < self.desired
        self.has_budget |= workload.below_budget is not None
        self.below_budget = is_short if workload.below_budget is None else workload.below_budget
        if self.serving < self.min_serving:
            self.min_serving = self.serving

        if self.current and not is_short:
            self.current.ended_by_scale_down = self.desired < was_desired
        if is_short:
            shortfall = self.current = self.current or Shortfall(at, self.serving, self.desired)
            if self.serving < shortfall.min_serving:
                shortfall.min_serving = self.serving
                shortfall.desired = self.desired
            if was_serving and not self.serving and shortfall.went_down_at is None:
                shortfall.went_down_at = at
            if self.desired > was_desired and (self.full_at is not None or was_desired):
                shortfall.reasons.note_scale_up(at, self.desired)
        elif self.full_at is None and self.desired and (self.kind != "DaemonSet" or self.serving > was_serving):
            # A DaemonSet that desires fewer pods because it has lost nodes has not reached its replicas.
            self._start_again(at)
        else:
            self._end_shortfall(at)

    def shortfalls(self) -> list[Shortfall]:
        """Return the worst shortfalls, and the one that has not ended, in order of time."""
        return [*self.ended, self.current] if self.current else self.ended

    def badness(self) -> tuple[float, float, float]:
        return self.down_s, self.below_budget_s, self.below_desired_s

    def figures(self) -> Obj:
        return {
            "kind": self.kind,
            "desired": self.desired,
            "ready": self.ready,
            "serving": self.serving,
            "minServing": self.min_serving,
            "secondsBelowDesired": rounded(self.below_desired_s),
            "secondsBelowBudget": rounded(self.below_budget_s),
            "secondsDown": rounded(self.down_s),
            "fullAtSeconds": rounded(self.full_at),
            "deletedAtSeconds": None if self.workload else rounded(self.at),
            "shortfalls": [
                {
                    "fromSeconds": rounded(shortfall.began_at),
                    "untilSeconds": rounded(shortfall.ended_at),
                    "minServing": shortfall.min_serving,
                    "desired": shortfall.desired,
                    "secondsDown": rounded(shortfall.down_s),
                    "why": self.why(shortfall),
                }
                for shortfall in self.shortfalls()
            ],
            "refusals": [{"message": message, "count": count} for message, count in self.refusals.items()],
        }

    def why(self, shortfall: Shortfall) -> list[str]:
        still_short = self.workload if shortfall.ended_at is None else None
        return shortfall.reasons.sentences(self.faults_during(shortfall), still_short, self.unscheduled)

    def faults_during(self, shortfall: Shortfall) -> list[str]:
        return self.faults.between(shortfall.began_at, self.at if shortfall.ended_at is None else shortfall.ended_at)

    def _start_again(self, at: float) -> None:
        if self.current:
            self.first_start = replace(self.current, ended_at=at)
        self.current = None
        self.ended = []
        self.shortfall_count = 0
        self.full_at = at
        self.min_serving = self.serving
        self.below_desired_s = self.below_budget_s = self.down_s = 0.0

    def _end_shortfall(self, at: float) -> None:
        shortfall = self.current
        self.current = None
        if shortfall is None or at <= shortfall.began_at:
            return
        shortfall.ended_at = at
        self.shortfall_count += 1
        self.ended.append(shortfall)
        if len(self.ended) > MAX_SHORTFALLS:
            self.ended.remove(min(self.ended, key=lambda other: severity(other, at)))


def severity(shortfall: Shortfall, now: float) -> tuple[float, bool, float]:
    """Return the key that orders shortfalls from mild to bad."""
    ended_at = now if shortfall.ended_at is None else shortfall.ended_at
    return shortfall.down_s, shortfall.reasons.has_trouble, ended_at - shortfall.began_at


class Availabilities:
    def __init__(self, state: ClusterState, faults: Faults) -> None:
        self._state = state
        self._faults = faults
        self._by_name: dict[str, Availability] = {}
        self._deleted: set[str] = set()
        state.workloads.listeners.append(self._on_workload)

    def of(self, workload: Workload | None) -> Availability | None:
        """Return the figures of a workload, or None for a Job or for no workload."""
        return self._by_name.get(workload.name) if workload and workload.kind != "Job" else None

    def up_to(self, at: float) -> dict[str, Availability]:
        pods = self._state.pods.values() if self._state.unscheduled else ()
        unscheduled = Counter(self._state.workloads.of(pod) for pod in pods if pod.is_unscheduled and pod.is_active)
        return {name: each.advanced_to(at, unscheduled[each.workload]) for name, each in self._by_name.items()}

    def some_up_to(self, names: Iterable[str], at: float) -> dict[str, Availability]:
        """Return those of these workloads that exist. Their numbers are complete, but their reasons are not."""
        return {name: self._by_name[name].advanced_to(at, unscheduled=0) for name in names if name in self._by_name}

    def _on_workload(self, at: float, workload: Workload) -> None:
        name = workload.name
        availability = self._by_name.get(name)
        if availability and availability.kind != workload.kind:  # A deleted workload of another kind had this name.
            self._by_name[f"{name}/{availability.kind}"] = availability
            self._deleted.add(f"{name}/{availability.kind}")
            availability = None
        if availability is None:
            availability = self._by_name[name] = Availability(workload.kind, at, workload, self._faults)
        availability.update(at, workload)
        if availability.workload:
            self._deleted.discard(name)
        else:
            self._deleted.add(name)
            self._drop_deleted()

    def _drop_deleted(self) -> None:
        """Bound the memory of a run that deletes workloads all the time."""
        if len(self._deleted) >= 2 * MAX_DELETED_WORKLOADS:
            excess = len(self._deleted) - MAX_DELETED_WORKLOADS
            for name in heapq.nsmallest(excess, self._deleted, key=lambda name: (self._by_name[name].badness(), name)):
                del self._by_name[name]
                self._deleted.remove(name)
