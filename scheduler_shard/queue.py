"""The scheduling queue, where pods wait for an attempt. Upstream: PriorityQueue.

    new ──▶ active ──pop──▶ in flight ──rejected──▶ unschedulable
              ▲                 │ error                   │ an event that may help, or five minutes
              └──── backoff ◀───┴─────────────────────────┘

There are three shortcuts. A pod whose backoff has already ended skips backoff. A rejected pod skips unschedulable if a
helpful event arrived during its attempt. And if active is empty, `pop` takes a rejected pod straight from backoff.

A pod is *in flight* from `pop` until it is bound or its attempt fails. A pod that fails PreEnqueue is *gated*: it waits
for an event as an unschedulable pod does, but the five minutes do not apply to it.
"""

import heapq
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from kube_model.node import Node
from kube_model.pod import Pod
from scheduler_shard.framework.framework import Framework
from scheduler_shard.framework.interface import PLACED_POD, POD_STATUS, QUEUED_POD_UPDATE, ClusterEvent

# The values of `QueuedPodInfo.queue`.
ACTIVE = "active"
BACKOFF = "backoff"
UNSCHEDULABLE = "unschedulable"
GATED = "gated"
IN_FLIGHT = "in flight"

#: A pod that has been unschedulable for this long is retried, even if no event has helped it.
FLUSH_AFTER_S = 300
#: Such a pod is requeued at the next flush. The flushes are 30 s, 60 s, and so on after scheduling begins.
FLUSH_EVERY_S = 30
#: After more errors in a row than this, the simulation may end without waiting for the pod's next retry.
ERRORS_BEFORE_BACKGROUND_RETRY = 3
#: This keeps the backoff's power of 2 from overflowing a float.
_MAX_DOUBLINGS = 40


class QueuedPodInfo(Struct, eq=False):
    """A pod in the queue, with the history of its attempts."""

    pod: Pod
    framework: Framework
    #: When the pod was added, or when its last attempt failed.
    timestamp: float
    #: Which part of the queue has the pod. This is "" after the pod was deleted from the queue.
    queue: str = ""
    attempts: int = 0
    #: The number of attempts in which plugins rejected the pod.
    unschedulable_count: int = 0
    #: How many attempts in a row have ended with an error, or ran in a cluster without nodes. A rejection resets it.
    consecutive_errors: int = 0
    #: The plugins that have rejected or gated the pod since its last `pop`. Their hints decide when it is retried.
    unschedulable_plugins: Sequence[str] = ()
    #: The plugin whose PreEnqueue keeps the pod gated, or "".
    gating_plugin: str = ""
    #: What put the pod in that part of the queue, and why its last attempt failed. Only people read these two.
    cause: str = ""
    last_failure: str = ""
    #: The id of the pod's valid heap entry, or 0 if the pod is in no heap.
    heap_entry_id: int = 0


class Backoff(Struct, frozen=True):
    """A pod's backoff starts at `initial_s` and doubles, up to `max_s`.

    It doubles with each rejection, or with each error in a row. The two are counted separately.
    """

    initial_s: float = 1.0
    max_s: float = 10.0


class _Heap:
    """A heap with lazy deletion. A pod leaves it by changing its `heap_entry_id`, and `peek` drops the stale entry."""

    def __init__(self) -> None:
        #: Most pods arrive in the order in which they will leave. They need no sorting. The others are in the heap.
        self._in_order: deque[tuple[Any, int, QueuedPodInfo]] = deque()
        self._heap: list[tuple[Any, int, QueuedPodInfo]] = []

    def push(self, key: Any, pod_info: QueuedPodInfo) -> None:
        # Ids only grow, so pods with equal keys come out in the order in which they went in.
        entry = key, pod_info.heap_entry_id, pod_info
        if self._in_order and entry < self._in_order[-1]:
            heapq.heappush(self._heap, entry)
        else:
            self._in_order.append(entry)

    def peek(self) -> QueuedPodInfo | None:
        """Return the pod with the smallest key, or None if the heap is empty."""
        in_order, heap = self._in_order, self._heap
        while in_order and in_order[0][1] != in_order[0][2].heap_entry_id:
            in_order.popleft()
        while heap and heap[0][1] != heap[0][2].heap_entry_id:
            heapq.heappop(heap)
        if heap and (not in_order or heap[0] < in_order[0]):
            return heap[0][2]
        return in_order[0][2] if in_order else None

    def in_order(self) -> list[QueuedPodInfo]:
        entries = sorted([*self._in_order, *self._heap])
        return [pod_info for _, entry_id, pod_info in entries if entry_id == pod_info.heap_entry_id]


class SchedulingQueue:
    def __init__(
        self, now: Callable[[], float], on_move: Callable[[QueuedPodInfo, str], None], backoff: Backoff = Backoff()
    ) -> None:
        #: Every pod in the queue, by uid. A popped pod stays here too, marked as in flight.
        self.pods: dict[str, QueuedPodInfo] = {}
        self._now = now
        #: This is called with the pod and the cause when a pod becomes active, backoff, unschedulable or gated.
        self._on_move = on_move
        self._backoff = backoff

        self._active_q = _Heap()
        #: The pods that back off after a rejection. `pop` takes them early if the active queue is empty.
        self._backoff_q = _Heap()
        #: The pods that back off after an error. `pop` never takes them early.
        self._error_backoff_q = _Heap()
        self._heap_entry_ids = itertools.count(1)
        #: The unschedulable pods, oldest first. A dict whose values are None serves as an ordered set.
        self._unschedulable: dict[QueuedPodInfo, None] = {}
        #: The unschedulable and gated pods, by each kind of object (such as "Node") whose changes could help them.
        self._waiting_for_kind: defaultdict[str, dict[QueuedPodInfo, None]] = defaultdict(dict)
        self._first_flush_second = 0
        self._last_flush_second = 0

        # An event that arrives during an attempt is too late for that attempt. The queue keeps the event. If the
        # attempt fails, the queue checks whether the event may help.
        #: The kept events, oldest first. An item that is a bare Pod records a call of `activate` for that pod.
        self._in_flight_events: deque[ClusterEvent | Pod] = deque()
        #: How many events have ever been added to `_in_flight_events`.
        self._event_count = 0
        #: The pods for which events are kept, oldest first. A pod is here from `pop` until `done`.
        #: Its value is the `_event_count` at its `pop`.
        self._event_count_at_pop: dict[QueuedPodInfo, int] = {}

    # Event handlers and plugins call these methods.

    def add(self, pod: Pod, framework: Framework) -> None:
        """Put a new pod in the active queue, unless PreEnqueue gates it. Upstream: Add."""
        pod_info = QueuedPodInfo(pod, framework, timestamp=self._now())
        self.pods[pod.uid] = pod_info
        self._enqueue(pod_info, "PodAdd", skip_backoff=True)

    def update(self, old: Pod, new: Pod) -> None:
        """Store the new version of a queued pod, and requeue the pod if the change may help it. Upstream: Update."""
        pod_info = self.pods[new.uid]
        pod_info.pod = new
        is_edited = (old.raw["spec"], old.labels, old.annotations) != (new.raw["spec"], new.labels, new.annotations)
        event = ClusterEvent(QUEUED_POD_UPDATE if is_edited else POD_STATUS, old, new)
        if pod_info.queue == IN_FLIGHT:
            self._keep_event_if_needed(event)
        elif pod_info.queue in (UNSCHEDULABLE, GATED) and self._is_pod_worth_requeuing(pod_info, event):
            self._enqueue(pod_info, "UnscheduledPodUpdate")

    def delete(self, uid: str) -> None:
        """Drop the pod, if the queue has it. Upstream: Delete."""
        if pod_info := self.pods.pop(uid, None):
            self._leave_current_queue(pod_info)
            pod_info.queue = ""

    def move_all_to_active_or_backoff(self, event: ClusterEvent, max_priority: float = math.inf) -> None:
        """Requeue the unschedulable and gated pods that the event may help. Upstream: MoveAllToActiveOrBackoffQueue.

        Waiting pods above `max_priority` stay where they are. As in Kubernetes, that limit does not apply in flight.
        """
        self._keep_event_if_needed(event)
        if waiting := self._waiting_for_kind.get(event.kind):
            worth_requeuing = [
                pod_info
                for pod_info in waiting
                if pod_info.pod.priority <= max_priority
                and self._passes_gate(pod_info, event)
                and self._is_pod_worth_requeuing(pod_info, event)
            ]
            for pod_info in worth_requeuing:
                self._enqueue(pod_info, str(event))

    def activate(self, pod: Pod) -> None:
        """Move the pod to the active queue now, at a plugin's request. Upstream: Activate.

        If the pod is in flight and its attempt fails, it is requeued without waiting for an event.
        """
        pod_info = self.pods.get(pod.uid)
        if pod_info is None:
            return
        if pod_info.queue == IN_FLIGHT:
            self._keep_event_if_needed(pod)
        elif pod_info.queue != ACTIVE:
            self._enqueue(pod_info, "ForceActivate", skip_backoff=True)

    # The scheduling and binding cycles call these methods.

    def start_flushing(self) -> None:
        """Count the 30 seconds between flushes from now, when this process begins to schedule. Upstream: Run."""
        self._first_flush_second = math.ceil(self._now())

    def pop(self) -> QueuedPodInfo | None:
        """Return the next pod and mark it as in flight, or return None if no pod is ready. Upstream: Pop.

        If the active queue is empty, take a pod that backs off after a rejection. No other pod is ready then, so the
        early retry delays none.
        """
        self._flush()
        pod_info = self._active_q.peek() or self._backoff_q.peek()
        if pod_info is None:
            return None
        pod_info.heap_entry_id = 0
        pod_info.queue = IN_FLIGHT
        pod_info.attempts += 1
        pod_info.unschedulable_plugins = ()
        self._event_count_at_pop[pod_info] = self._event_count
        return pod_info

    def done(self, pod_info: QueuedPodInfo) -> None:
        """Stop keeping events for a pod that has passed Permit, or whose attempt is over. Upstream: Done.

        This does not remove the pod from `pods`, and does not change its `queue`.
        """
        if self._event_count_at_pop.pop(pod_info, None) is None:
            return
        if not self._event_count_at_pop:
            self._in_flight_events.clear()
            return
        count_at_oldest_pop = next(iter(self._event_count_at_pop.values()))
        events_needed = self._event_count - count_at_oldest_pop
        while len(self._in_flight_events) > events_needed:
            self._in_flight_events.popleft()

    def add_unschedulable(self, pod_info: QueuedPodInfo, plugins: Sequence[str]) -> None:
        """Put a pod back after a failed attempt. Upstream: AddUnschedulableIfNotPresent.

        `plugins` are the plugins that rejected the pod. If there are none, the attempt ended with an error or the
        cluster has no nodes. No event is awaited then: the pod is retried after a backoff.
        """
        missed_count = self._event_count - self._event_count_at_pop.get(pod_info, self._event_count)
        missed_events = list(itertools.islice(reversed(self._in_flight_events), missed_count))
        self.done(pod_info)
        uid = pod_info.pod.uid
        if uid not in self.pods:
            # In partitioned mode, a pod is deleted from here and then given to another shard.
            # If the second step has failed, take the pod back.
            self.pods[uid] = pod_info
        elif self.pods[uid] is not pod_info:
            return  # During the attempt, the pod left the queue and was added again. The new entry stays.
        pod_info.timestamp = self._now()
        pod_info.unschedulable_plugins = plugins
        if plugins:
            pod_info.unschedulable_count += 1
            pod_info.consecutive_errors = 0
        else:
            pod_info.consecutive_errors += 1
        if not plugins or any(self._is_pod_worth_requeuing(pod_info, event) for event in missed_events):
            self._enqueue(pod_info, "ScheduleAttemptFailure")
        else:
            self._wait_for_event(pod_info, UNSCHEDULABLE)
            self._on_move(pod_info, "ScheduleAttemptFailure")

    def next_wakeups(self) -> Iterator[tuple[float, bool]]:
        """Yield (time, is_background) for each time at which `pop` may return a pod.

        A *background* timer does not keep the simulation running. The five-minute flush uses one, and so does a retry
        after more than three errors in a row. `_backoff_q` needs no timer, because `pop` takes its pods early.
        """
        if pod_info := self._error_backoff_q.peek():
            is_background = pod_info.consecutive_errors > ERRORS_BEFORE_BACKGROUND_RETRY
            yield self._backoff_end_second(pod_info) + 1, is_background
        if (flush_time := self._next_unschedulable_flush()) is not None:
            yield flush_time, True

    # These methods are for people who look into the queue. They change nothing.

    def waiting_pods(self) -> list[QueuedPodInfo]:
        """Return the pods that are not in flight. Those of each part come in the order in which they will leave it."""
        gated = [pod_info for pod_info in self.pods.values() if pod_info.queue == GATED]
        heaps = self._active_q, self._backoff_q, self._error_backoff_q
        return [*itertools.chain(*(heap.in_order() for heap in heaps)), *self._unschedulable, *gated]

    def retry_time(self, pod_info: QueuedPodInfo) -> float | None:
        """Return when a pod in backoff or an unschedulable pod becomes active, if nothing moves it sooner."""
        if pod_info.queue == BACKOFF:
            return self._backoff_end_second(pod_info) + 1
        return self._flush_time(pod_info) if pod_info.queue == UNSCHEDULABLE else None

    # These methods move pods between the parts of the queue.

    def _enqueue(self, pod_info: QueuedPodInfo, cause: str, *, skip_backoff: bool = False) -> None:
        """Run PreEnqueue, then move the pod to the active queue or to a backoff queue.

        PreEnqueue does not run again when a backoff ends. Upstream: moveToActiveQ and moveToBackoffQ.
        """
        was_gated = pod_info.queue == GATED
        gate = None if cause == "BackoffComplete" else pod_info.framework.run_pre_enqueue_plugins(pod_info.pod)
        self._leave_current_queue(pod_info)
        pod_info.gating_plugin = ""
        if gate:
            plugin, rejection = gate
            pod_info.gating_plugin = plugin
            if plugin not in pod_info.unschedulable_plugins:
                pod_info.unschedulable_plugins = [*pod_info.unschedulable_plugins, plugin]
            self._wait_for_event(pod_info, GATED)
            if not was_gated:
                self._on_move(pod_info, f"{plugin}: {rejection.reason}")
            return
        pod_info.heap_entry_id = next(self._heap_entry_ids)
        sort_key = pod_info.framework.sort_key(pod_info.pod, pod_info.timestamp)
        backoff_end_second = -1 if skip_backoff else self._backoff_end_second(pod_info)
        if skip_backoff or backoff_end_second < math.floor(self._now()):
            pod_info.queue = ACTIVE
            self._active_q.push(sort_key, pod_info)
        else:
            pod_info.queue = BACKOFF
            heap = self._backoff_q if pod_info.unschedulable_plugins else self._error_backoff_q
            heap.push((backoff_end_second, sort_key), pod_info)
        self._on_move(pod_info, cause)

    def _wait_for_event(self, pod_info: QueuedPodInfo, queue: str) -> None:
        """Make the pod UNSCHEDULABLE or GATED, and index it by the kinds of object whose changes could help it."""
        pod_info.queue = queue
        if queue == UNSCHEDULABLE:
            self._unschedulable[pod_info] = None
        for kind in self._registered_kinds(pod_info):
            self._waiting_for_kind[kind][pod_info] = None

    def _leave_current_queue(self, pod_info: QueuedPodInfo) -> None:
        pod_info.heap_entry_id = 0
        if pod_info.queue in (UNSCHEDULABLE, GATED):
            self._unschedulable.pop(pod_info, None)
            for kind in self._registered_kinds(pod_info):
                self._waiting_for_kind[kind].pop(pod_info, None)
        else:
            self.done(pod_info)

    def _flush(self) -> None:
        """Requeue the pods whose backoff has ended, and the pods that have been unschedulable for too long.

        Kubernetes runs timers for this: each second for the first group, and every 30 seconds for the second.
        Here, `pop` does the work that those timers would have done by now.
        Upstream: flushBackoffQCompleted and flushUnschedulablePodsLeftover.
        """
        second = math.floor(self._now())
        if second == self._last_flush_second:
            return
        self._last_flush_second = second
        for heap in (self._backoff_q, self._error_backoff_q):
            while (pod_info := heap.peek()) and self._backoff_end_second(pod_info) < second:
                self._enqueue(pod_info, "BackoffComplete")
        while (flush_time := self._next_unschedulable_flush()) is not None and flush_time <= second:
            oldest = next(iter(self._unschedulable))
            self._enqueue(oldest, "UnschedulableTimeout")

    def _next_unschedulable_flush(self) -> float | None:
        """Return the time of the flush that will requeue the oldest unschedulable pod, or None if there is none."""
        oldest = next(iter(self._unschedulable), None)
        return None if oldest is None else self._flush_time(oldest)

    def _flush_time(self, pod_info: QueuedPodInfo) -> float:
        overdue_after_s = pod_info.timestamp + FLUSH_AFTER_S - self._first_flush_second
        return self._first_flush_second + (overdue_after_s // FLUSH_EVERY_S + 1) * FLUSH_EVERY_S

    def _backoff_end_second(self, pod_info: QueuedPodInfo) -> int:
        """Return the whole second in which the pod's backoff ends, or -1 if the pod has never failed.

        The pod is released when that second is over. Upstream: getBackoffTime.
        """
        failures = pod_info.consecutive_errors or pod_info.unschedulable_count
        if not failures:
            return -1
        doublings = min(failures - 1, _MAX_DOUBLINGS)
        backoff_s = min(self._backoff.max_s, self._backoff.initial_s * 2**doublings)
        return math.floor(pod_info.timestamp + backoff_s)

    def _keep_event_if_needed(self, event: ClusterEvent | Pod) -> None:
        """Keep the event if any pod is between `pop` and `done`."""
        if self._event_count_at_pop:
            self._in_flight_events.append(event)
            self._event_count += 1

    @staticmethod
    def _registered_kinds(pod_info: QueuedPodInfo) -> list[str]:
        """Return the kinds of object whose events matter to the plugins that rejected the pod."""
        plugins = pod_info.framework.plugins
        return [kind for name in pod_info.unschedulable_plugins for kind in plugins[name].events_to_register]

    @staticmethod
    def _passes_gate(pod_info: QueuedPodInfo, event: ClusterEvent) -> bool:
        """Return False if the pod is gated, and the plugin that gates it has no interest in the event."""
        return not pod_info.gating_plugin or pod_info.framework.plugins[pod_info.gating_plugin].may_lift_gate(event)

    @staticmethod
    def _is_pod_worth_requeuing(pod_info: QueuedPodInfo, event: ClusterEvent | Pod) -> bool:
        """Return whether a plugin that rejected the pod says that the event may help. Upstream: isPodWorthRequeuing."""
        if isinstance(event, Pod):  # This item records a call of `activate` for a pod in flight.
            return event.uid == pod_info.pod.uid
        kind, old, new = event
        is_about_queued_pod = kind == QUEUED_POD_UPDATE or (kind == POD_STATUS and not new.node_name)
        if is_about_queued_pod and new.uid != pod_info.pod.uid:
            return False
        if kind == PLACED_POD and old and old.node_name and old.uid == pod_info.pod.uid:
            return False  # The room that the pod's own failed binding cycle has freed cannot help it.
        for name in pod_info.unschedulable_plugins:
            plugin = pod_info.framework.plugins[name]
            if kind not in plugin.events_to_register:
                continue
            if kind == "Node" and plugin.requeues_on_any_taint_change and _is_taint_change(old, new):
                return True
            if plugin.queueing_hint(pod_info.pod, event):
                return True
        return False


def _is_taint_change(old: Node | None, new: Node | None) -> bool:
    """Return whether a node's taints have changed, or it was uncordoned. Upstream: the event UpdateNodeTaint."""
    if old is None or new is None:
        return False
    return old.taints != new.taints or (old.unschedulable and not new.unschedulable)
