"""This module has a run's clock and its timers.

A clock stays at 0 until it is started, so a cluster boots in zero time. Timers that are due at the same time fire in
the order in which they were set. Many timers share their time with others, so the clock sorts only the distinct times.
"""

import asyncio
import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from time import monotonic
from time import time as unix_time
from typing import Any, TypeVar

T = TypeVar("T")

Callback = Callable[[Any], object]
#: This is [callback, argument, is_background]. It is a plain list, because every message needs one.
ClockTimer = list[Any]

#: Cancelled timers are dropped after this many cancellations, plus one for each other timer.
_CANCELLED_TIMERS_SLACK = 1000
#: A timer with one of these orders fires before, or after, all the ordinary timers that are due at the same time.
FIRST = -(2**60)
LAST = 2**60


def _cancelled(_: None) -> None:
    """Do nothing. This is the callback of a timer that was cancelled."""


class Clock(ABC):
    #: This is the number of seconds since time 0.
    time: float

    def __init__(self) -> None:
        self.started = False
        #: This counts the timers, unanswered requests and packets in flight that are not background work.
        #: A run is idle when it is 0.
        self.pending_work = 0
        #: This counts all the work that has ever begun. If two polls see the same count, no work began between them.
        self.activity = 0
        #: These timers fire next, in this order. `take_next` puts them here, and its caller fires them.
        self.due_now: deque[ClockTimer] = deque()
        #: While `due_now` has ordinary timers, this is their time. A new timer for that time joins them.
        self._due_now_at = -math.inf
        self._timers_by_time: dict[float, list[ClockTimer] | deque[ClockTimer]] = {}
        #: This is a heap of the keys of `_timers_by_time`, without `_due_now_at`.
        self._times: list[float] = []
        #: This is a heap of the timers of `call_in_order`, by (due time, order, serial number).
        self._ordered: list[tuple[float, int, int, ClockTimer]] = []
        self._serial_numbers = itertools.count()
        self._cancellations_left = _CANCELLED_TIMERS_SLACK
        #: A new timer that is due before this time needs a call to `_wake_at`.
        self._wake_due = -math.inf

    def now(self) -> float:
        return self.time

    @abstractmethod
    async def run_blocking(self, blocking: Callable[[], T]) -> T:
        """Call `blocking`, a function that waits for real I/O, and return its result."""

    def call_at(self, due: float, callback: Callback, argument: Any, background: bool) -> ClockTimer:
        """Call `callback(argument)` at the time `due`. A background timer does not keep the run alive."""
        timer = [callback, argument, background]
        if not background:
            self.pending_work += 1
            self.activity += 1
        if due in self._timers_by_time:
            self._timers_by_time[due].append(timer)
            return timer
        self._timers_by_time[due] = [timer]
        heappush(self._times, due)
        if due < self._due_now_at:
            self.put_back()
        if due < self._wake_due:
            self._wake_at(due)
        return timer

    def call_in_order(self, due: float, order: int, callback: Callback, argument: Any) -> ClockTimer:
        """Set a background timer. Its `order`, near FIRST or LAST, fixes its place among the timers of its time."""
        timer = [callback, argument, True]
        heappush(self._ordered, (due, order, next(self._serial_numbers), timer))
        self.put_back()
        if due < self._wake_due:
            self._wake_at(due)
        return timer

    def cancel(self, timer: ClockTimer) -> None:
        """Cancel a timer that has not fired."""
        if not timer[2]:
            self.pending_work -= 1
        timer[:] = _cancelled, None, True
        self._cancellations_left -= 1
        if not self._cancellations_left:
            self._drop_cancelled_timers()

    def next_due(self) -> float:
        """Return the due time of the next timer, or infinity if there is none."""
        self.put_back()
        return min(self._next_ordinary_due(), self._next_ordered_due())

    def take_next(self, until: float) -> bool:
        """Move the next timers to the empty `due_now` if they are due by `until`, and return whether they are."""
        by_time = self._timers_by_time
        if self._due_now_at in by_time:
            del by_time[self._due_now_at]
            self._due_now_at = -math.inf
        due = self._next_ordinary_due()
        ordered = self._ordered
        if ordered and ordered[0][0] <= due and self._has_ordered_timer_before(due):
            if ordered[0][0] > until:
                return False
            due, _, _, timer = heappop(ordered)
            self.due_now.append(timer)
        elif self._times and due <= until:
            self._due_now_at = heappop(self._times)
            self.due_now += by_time[due]
            by_time[due] = self.due_now
        else:
            return False
        self.advance_to(due)
        return True

    def advance_to(self, moment: float) -> None:  # noqa: B027
        """Move forward to `moment`, which must not be later than the next timer. A wall clock ignores this."""

    def put_back(self) -> None:
        """Return the ordinary timers of `due_now` to the others, so that `take_next` decides again what comes next."""
        if self._due_now_at in self._timers_by_time:
            self._timers_by_time[self._due_now_at] = list(self.due_now)
            heappush(self._times, self._due_now_at)
            self.due_now.clear()
            self._due_now_at = -math.inf

    def _next_ordinary_due(self) -> float:
        """Return the first time in the heap. Skip times whose timers are all cancelled: the clock must not go there."""
        times = self._times
        while times:
            for timer in self._timers_by_time[times[0]]:
                if timer[0] is not _cancelled:
                    return times[0]
            del self._timers_by_time[heappop(times)]
        return math.inf

    def _next_ordered_due(self) -> float:
        ordered = self._ordered
        while ordered and ordered[0][3][0] is _cancelled:
            heappop(ordered)
        return ordered[0][0] if ordered else math.inf

    def _has_ordered_timer_before(self, due: float) -> bool:
        """Return whether an ordered timer fires before the ordinary timers of the time `due`."""
        ordered_due = self._next_ordered_due()
        return ordered_due < due or (ordered_due == due < math.inf and self._ordered[0][1] < 0)

    def _drop_cancelled_timers(self) -> None:
        self.put_back()
        self._timers_by_time = {
            due: left
            for due, timers in self._timers_by_time.items()
            if (left := [timer for timer in timers if timer[0] is not _cancelled])
        }
        self._times = sorted(self._timers_by_time)
        self._ordered = sorted(entry for entry in self._ordered if entry[3][0] is not _cancelled)
        self._cancellations_left = _CANCELLED_TIMERS_SLACK + sum(map(len, self._timers_by_time.values()))

    def _wake_at(self, due: float) -> None:
        raise NotImplementedError("only a clock that follows real time needs a wake-up")


class VirtualClock(Clock):
    """A virtual clock jumps from one timer to the next."""

    def __init__(self) -> None:
        super().__init__()
        self.time = 0.0

    async def run_blocking(self, blocking: Callable[[], T]) -> T:
        return blocking()  # Virtual time does not advance during the call.

    def advance_to(self, moment: float) -> None:
        if moment > self.time:
            self.time = moment


class WallClock(Clock):
    """A wall clock follows real time, multiplied by `speed`."""

    def __init__(self, speed: float, on_late: Callable[[float], None]) -> None:
        """`on_late` is told by how much each timer is late, in the run's seconds."""
        super().__init__()
        self._on_late = on_late
        self._speed = speed
        self._origin = 0.0
        self._loop = asyncio.get_running_loop()
        self._wake: asyncio.Handle | None = None
        self._wake_due = math.inf
        #: A timer can be set for a time that has passed. It is late only from when it was set.
        self._wake_asked_at = 0.0
        self._held_at: float | None = None

    def start(self, origin_unix: float) -> None:
        """Start the clock, with time 0 at the Unix time `origin_unix`."""
        self._origin = monotonic() + origin_unix - unix_time()
        self.started = True
        self._wake_asked_at = self.time
        self._fire_due()

    def stop(self) -> None:
        """Fire no more timers."""
        if self._wake:
            self._wake.cancel()
        self._wake_due = -math.inf

    @property
    def time(self) -> float:  # type: ignore[override]
        if self._held_at is not None:
            return self._held_at
        elapsed = monotonic() - self._origin
        return elapsed * self._speed if self.started and elapsed > 0 else 0.0

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep the time still during the block, so that packets that arrive together are due together."""
        self._held_at = self.time
        try:
            yield
        finally:
            self._held_at = None

    async def run_blocking(self, blocking: Callable[[], T]) -> T:
        self.pending_work += 1
        try:
            return await asyncio.to_thread(blocking)
        finally:
            self.pending_work -= 1

    def _wake_at(self, due: float) -> None:
        """Have the event loop call `_fire_due` at the time `due`, in place of any earlier request."""
        if self._wake:
            self._wake.cancel()
        self._wake_due = due
        self._wake_asked_at = self.time
        wait = (due - self._wake_asked_at) / self._speed
        if wait <= 0:
            self._wake = self._loop.call_soon(self._fire_due)
        elif self.started:
            self._wake = self._loop.call_later(wait, self._fire_due)

    def _fire_due(self) -> None:
        now = self.time
        if self._wake_due < now:
            self._on_late(now - max(self._wake_due, self._wake_asked_at))
        self._wake_due = -math.inf  # Timers that the callbacks set need no wake-up of their own.
        due_now = self.due_now
        while due_now or self.take_next(now):
            callback, argument, background = due_now.popleft()
            if not background:
                self.pending_work -= 1
            callback(argument)
        self._wake_due = math.inf
        if (due := self.next_due()) < math.inf:
            self._wake_at(due)
            self._wake_asked_at = now
