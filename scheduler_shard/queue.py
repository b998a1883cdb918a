"""Where pods wait for an attempt.

    new ──▶ active ──pop──▶ in flight ──rejected──▶ unschedulable
              ▲                 │ error                   │ a hint, or five minutes
              └──── backoff ◀───┴─────────────────────────┘

A pod that fails PreEnqueue is *gated*: it sits with the unschedulable ones, and gets no attempts.
"""

import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from kube_model.pod import Pod
from scheduler_shard.framework.framework import Framework
from scheduler_shard.framework.interface import SELF, ClusterEvent

ACTIVE, BACKOFF, UNSCHEDULABLE, GATED, IN_FLIGHT = "active", "backoff", "unschedulable", "gated", "in flight"
FLUSH_EVERY_S, FLUSH_AFTER_S = 30, 300
HOPELESS_ERRORS = 3


class QueuedPod(Struct, eq=False):
    pod: Pod
    framework: Framework
    #: When it was added or last failed.
    since: float
    place: str = ""
    attempts: int = 0
    rejections: int = 0
    errors_in_a_row: int = 0
    rejected_by: Sequence[str] = ()
    #: Which heap entry is its current one.
    ticket: int = 0


class Backoff(Struct, frozen=True):
    initial_s: float = 1.0
    max_s: float = 10.0


class _Heap:
    """Entries of pods that have moved on are skipped when they surface."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, int, QueuedPod]] = []

    def push(self, key: Any, queued: QueuedPod) -> None:
        heapq.heappush(self._entries, (key, queued.ticket, queued))

    def first(self) -> tuple[Any, int, QueuedPod] | None:
        entries = self._entries
        while entries and entries[0][1] != entries[0][2].ticket:
            heapq.heappop(entries)
        return entries[0] if entries else None


class SchedulingQueue:
    def __init__(
        self, now: Callable[[], float], on_move: Callable[[QueuedPod, str], None], backoff: Backoff = Backoff()
    ) -> None:
        self.pods: dict[str, QueuedPod] = {}
        self._now, self._on_move, self._backoff = now, on_move, backoff
        self._active, self._backing_off, self._after_error = _Heap(), _Heap(), _Heap()
        self._unschedulable: dict[QueuedPod, None] = {}
        #: Unschedulable and gated pods, by the kinds of event that could help them.
        self._listening: defaultdict[str, dict[QueuedPod, None]] = defaultdict(dict)
        #: Events since the oldest attempt began, and for each attempt how many came before it.
        self._events: deque[ClusterEvent | Pod] = deque()
        self._event_count = 0
        self._in_flight: dict[QueuedPod, int] = {}
        self._tickets = itertools.count(1)
        self._flushed_at = 0

    # From the watch.

    def add(self, pod: Pod, framework: Framework) -> None:
        self.pods[pod.uid] = queued = QueuedPod(pod, framework, self._now())
        self._enqueue(queued, "PodAdd", ready=True)

    def update(self, old: Pod, new: Pod) -> None:
        queued = self.pods[new.uid]
        queued.pod = new
        if (old.raw["spec"], old.labels, old.annotations) == (new.raw["spec"], new.labels, new.annotations):
            return
        event = ClusterEvent(SELF, old, new)
        if queued.place == IN_FLIGHT:
            self._remember(event)
        elif queued.place in (UNSCHEDULABLE, GATED) and self._could_help(queued, event):
            self._enqueue(queued, "UnscheduledPodUpdate")

    def remove(self, uid: str) -> None:
        if queued := self.pods.pop(uid, None):
            self._take_out(queued)
            queued.place = ""

    def notify(self, event: ClusterEvent) -> None:
        """Requeue the pods for which a plugin that rejected them thinks that this event could help."""
        self._remember(event)
        if listening := self._listening.get(event.kind):
            for queued in [queued for queued in listening if self._could_help(queued, event)]:
                self._enqueue(queued, str(event))

    def activate(self, pod: Pod) -> None:
        """Skip the wait. A pod in flight is retried if its attempt fails."""
        queued = self.pods.get(pod.uid)
        if queued and queued.place == IN_FLIGHT:
            self._remember(pod)
        elif queued and queued.place != ACTIVE:
            self._enqueue(queued, "ForceActivate", ready=True)

    # From the scheduling cycle.

    def pop(self) -> QueuedPod | None:
        """With nothing active, there is no reason to keep a rejected pod waiting out its backoff."""
        self._flush()
        if not (first := self._active.first() or self._backing_off.first()):
            return None
        queued = first[2]
        queued.ticket, queued.place = 0, IN_FLIGHT
        queued.attempts += 1
        self._in_flight[queued] = self._event_count
        return queued

    def done(self, queued: QueuedPod) -> None:
        """The pod can no longer be rejected, so events need not be kept for it."""
        if self._in_flight.pop(queued, None) is not None:
            oldest = next(iter(self._in_flight.values()), self._event_count)
            while len(self._events) > self._event_count - oldest:
                self._events.popleft()

    def requeue(self, queued: QueuedPod, rejected_by: Sequence[str]) -> None:
        """After a failed attempt. With no plugin to blame, it was an error."""
        missed = self._event_count - self._in_flight.get(queued, self._event_count)
        events = list(itertools.islice(reversed(self._events), missed))
        self.done(queued)
        if self.pods.setdefault(queued.pod.uid, queued) is not queued:
            return  # it left the queue and came back meanwhile
        queued.since, queued.rejected_by = self._now(), rejected_by
        queued.rejections += bool(rejected_by)
        queued.errors_in_a_row = 0 if rejected_by else queued.errors_in_a_row + 1
        if not rejected_by or any(self._could_help(queued, event) for event in events):
            self._enqueue(queued, "ScheduleAttemptFailure")
        else:
            self._park(queued, UNSCHEDULABLE, "ScheduleAttemptFailure")

    def alarms(self) -> Iterator[tuple[float, bool]]:
        """When `pop` may next have something, and whether that is too hopeless to keep a run going."""
        if first := self._after_error.first():
            yield first[0][0] + 1, first[2].errors_in_a_row > HOPELESS_ERRORS
        if (due := self._next_flush()) is not None:
            yield due, True

    def _next_flush(self) -> float | None:
        oldest = next(iter(self._unschedulable), None)
        return ((oldest.since + FLUSH_AFTER_S) // FLUSH_EVERY_S + 1) * FLUSH_EVERY_S if oldest else None

    # Moving pods about.

    def _enqueue(self, queued: QueuedPod, cause: str, *, ready: bool = False) -> None:
        was_gated = queued.place == GATED
        self._take_out(queued)
        if gate := queued.framework.pre_enqueue(queued.pod):
            queued.rejected_by = [gate[0]]
            self._park(queued, GATED, "" if was_gated else f"{gate[0]}: {gate[1].reason}")
            return
        queued.ticket = next(self._tickets)
        order = queued.framework.sort_key(queued.pod, queued.since)
        ends = self._backoff_end(queued)
        if ready or ends < math.floor(self._now()):
            queued.place = ACTIVE
            self._active.push(order, queued)
        else:
            queued.place = BACKOFF
            (self._after_error if queued.errors_in_a_row else self._backing_off).push((ends, order), queued)
        self._on_move(queued, cause)

    def _park(self, queued: QueuedPod, place: str, cause: str) -> None:
        queued.place = place
        if place == UNSCHEDULABLE:
            self._unschedulable[queued] = None
        for kind in self._kinds_awaited(queued):
            self._listening[kind][queued] = None
        if cause:
            self._on_move(queued, cause)

    def _take_out(self, queued: QueuedPod) -> None:
        queued.ticket = 0
        if queued.place in (UNSCHEDULABLE, GATED):
            self._unschedulable.pop(queued, None)
            for kind in self._kinds_awaited(queued):
                self._listening[kind].pop(queued, None)
        else:
            self.done(queued)

    def _flush(self) -> None:
        """Kubernetes looks at backoffs on each whole second, and at unschedulable pods on every thirtieth."""
        second = math.floor(self._now())
        if second == self._flushed_at:
            return
        self._flushed_at = second
        for heap in (self._backing_off, self._after_error):
            while (first := heap.first()) and first[0][0] < second:
                self._enqueue(first[2], "BackoffComplete")
        while (due := self._next_flush()) is not None and due <= second:
            self._enqueue(next(iter(self._unschedulable)), "UnschedulableTimeout")

    def _backoff_end(self, queued: QueuedPod) -> int:
        """A whole second. The pod is released once that second is over."""
        failures = queued.errors_in_a_row or queued.rejections
        if not failures:
            return -1
        return math.floor(queued.since + min(self._backoff.max_s, self._backoff.initial_s * 2 ** min(failures - 1, 40)))

    def _remember(self, event: ClusterEvent | Pod) -> None:
        if self._in_flight:
            self._events.append(event)
            self._event_count += 1

    @staticmethod
    def _kinds_awaited(queued: QueuedPod) -> list[str]:
        return [kind for name in queued.rejected_by for kind in queued.framework.plugins[name].requeue_on]

    @staticmethod
    def _could_help(queued: QueuedPod, event: ClusterEvent | Pod) -> bool:
        """A bare pod among the events stands for its activation."""
        if isinstance(event, Pod):
            return event.uid == queued.pod.uid
        if event.kind == SELF and event.new.uid != queued.pod.uid:
            return False
        for name in queued.rejected_by:
            plugin = queued.framework.plugins[name]
            if event.kind in plugin.requeue_on and plugin.hint(queued.pod, event):
                return True
        return False
