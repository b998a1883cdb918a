"""Keeps the past of each workload: its changes of size, and its desired and serving replicas in bounded memory."""

from typing import NamedTuple

from msgspec import Struct

from schedlab.state.cluster_state import ClusterState
from schedlab.state.workload import Workload

#: A workload keeps its share of MAX_TOTAL_POINTS, but within these two bounds.
MIN_POINTS = 16
MAX_POINTS = 300
MAX_TOTAL_POINTS = 500_000
#: `trim` keeps this many of a workload's last changes of size.
MAX_RESIZES = 100


class Replicas(NamedTuple):
    desired: int
    serving: int

    def badness(self) -> tuple[float, int]:
        """Return a sort key: the share of the desired replicas that is missing, and then how few serve."""
        missing = max(0, self.desired - self.serving)
        return missing / max(1, self.desired), -self.serving


class Point(NamedTuple):
    """Stands for one change, or for all changes from `first_at` to `last_at`."""

    first_at: float
    last_at: float
    #: This is the worst state before `last_at`, or None for a single change.
    worst: Replicas | None
    #: This holds from `last_at` until the next point.
    last: Replicas


class Resize(NamedTuple):
    """None means that the workload does not exist."""

    at: float
    before: int | None
    after: int | None


class WorkloadHistory(Struct, eq=False):
    name: str
    key: str
    kind: str
    points: list[Point] = []
    resizes: list[Resize] = []
    #: This is Complete or Failed for a Job that has ended.
    outcome: str = ""

    @property
    def exists(self) -> bool:
        return not self.resizes or self.resizes[-1].after is not None


def history_name(workload: Workload) -> str:
    """Return a workload's name in the summary. A Job has none there, and may share its key with another workload."""
    return f"{workload.key}/Job" if workload.kind == "Job" else workload.name


class WorkloadHistories:
    def __init__(self, state: ClusterState) -> None:
        self.by_name: dict[str, WorkloadHistory] = {}
        state.workloads.listeners.append(self._on_replicas)
        state.workloads.spec_listeners.append(self._on_spec)

    def trim(self, max_deleted: int) -> None:
        """Drop the oldest deleted workloads, and each workload's oldest changes of size except its creation."""
        deleted = [name for name, workload in self.by_name.items() if not workload.exists]
        for name in deleted[: max(0, len(deleted) - max_deleted)]:
            del self.by_name[name]
        for workload in self.by_name.values():
            del workload.resizes[1:-MAX_RESIZES]

    def _history_of(self, workload: Workload) -> WorkloadHistory:
        name = history_name(workload)
        if name not in self.by_name:
            self.by_name[name] = WorkloadHistory(name, workload.key, workload.kind)
        return self.by_name[name]

    def _on_spec(self, at: float, workload: Workload) -> None:
        history = self._history_of(workload)
        history.kind = workload.kind
        history.outcome = workload.spec.outcome if workload.spec else history.outcome
        before = history.resizes[-1].after if history.resizes else None
        after = workload.desired if workload.exists else None
        # A Job wants fewer pods as they succeed. That is not a change of size.
        is_progress = workload.kind == "Job" and before is not None and after is not None
        if before != after and not is_progress:
            history.resizes.append(Resize(at, before, after))

    def _on_replicas(self, at: float, workload: Workload) -> None:
        history = self._history_of(workload)
        points = history.points
        now = Replicas(workload.desired, workload.serving) if workload.exists else Replicas(0, 0)
        if points and at <= points[-1].last_at:
            points[-1] = points[-1]._replace(last=now)
        elif not points or now != points[-1].last:
            points.append(Point(at, at, None, now))
            limit = max(MIN_POINTS, min(MAX_POINTS, MAX_TOTAL_POINTS // len(self.by_name)))
            if len(points) > limit:
                history.points = _merged(points, limit * 3 // 4)


def _merged(points: list[Point], count: int) -> list[Point]:
    """Merge the points that are closest in time, until at most `count` are left. The worst states are kept."""
    span_s = 0.001
    while len(points) > count:
        merged = [points[0]]
        for point in points[1:]:
            previous = merged[-1]
            if point.last_at - previous.first_at > span_s:
                merged.append(point)
                continue
            worst = max(filter(None, [previous.worst, previous.last, point.worst]), key=Replicas.badness)
            merged[-1] = Point(previous.first_at, point.last_at, worst, point.last)
        points = merged
        span_s *= 2
    return points
