"""This module has a run's clock and its timers.

A clock stays at 0 until it is started, so a cluster boots in zero time. Timers that are due at the same time fire in
the order in which they were set.
"""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from heapq import heapify, heappop, heappush
from typing import Any, TypeVar

from msgspec import Struct

T = TypeVar("T")

Callback = Callable[[Any], None]

#: The heap is rebuilt when its cancelled timers exceed half of its size by this number.
_CANCELLED_TIMERS_SLACK = 1000
#: A timer with one of these orders fires before, or after, all the ordinary timers that are due at the same time.
FIRST = -(2**60)
LAST = 2**60


class ClockTimer(Struct, eq=False):
    """A ClockTimer is a callback that a clock will call, and that can be cancelled."""

    #: This is None once the timer has fired or has been cancelled.
    callback: Callback | None
    argument: Any
    background: bool


class Clock(ABC):
    def __init__(self) -> None:
        self.started = False
        #: This counts the timers, unanswered requests and packets in flight that are not background work.
        #: A run is idle when it is 0.
        self.pending_work = 0
        #: This counts all the work that has ever begun. If two polls see the same count, no work began between them.
        self.activity = 0
        # There are two heaps, both ordered by (due time, sequence number). The second is mostly for packets, which
        # are many and are due soon. It stays small, so a packet does not pay for the timers of every node.
        self._timers: list[tuple[float, int | Fraction, ClockTimer]] = []
        self._uncancellable: list[tuple[float, int, Callback, Any, bool]] = []
        self._sequence = 0
        self._cancelled_count = 0
        #: This is the latest due time of any timer that has fired.
        self._reached_time = 0.0
        #: A new timer that is due before this time needs a call to `_wake_at`.
        self._wake_due = -math.inf

    @abstractmethod
    def now(self) -> float:
        """Return the seconds since time 0."""

    @abstractmethod
    async def run_blocking(self, blocking: Callable[[], T]) -> T:
        """Call `blocking`, a function that waits for real I/O, and return its result."""

    def call_at(self, due: float, callback: Callback, argument: Any, background: bool) -> ClockTimer:
        """Call `callback(argument)` at the time `due`. A background timer does not keep the run alive."""
        timer = ClockTimer(callback, argument, background)
        self._sequence += 1
        heappush(self._timers, (due, self._sequence, timer))
        if not background:
            self.pending_work += 1
            self.activity += 1
        if due < self._wake_due:
            self._wake_at(due)
        return timer

    def call_in_order(self, due: float, order: int, callback: Callback, argument: Any) -> ClockTimer:
        """Set a background timer whose place among the timers that are due at the same time is fixed by `order`."""
        timer = ClockTimer(callback, argument, background=True)
        # The fraction keeps two timers of one order from being equal.
        self._sequence += 1
        heappush(self._timers, (due, order + Fraction(self._sequence, LAST), timer))
        if due < self._wake_due:
            self._wake_at(due)
        return timer

    def call_at_uncancellable(self, due: float, callback: Callback, argument: Any, background: bool) -> None:
        """Set a timer that cannot be cancelled. This is cheaper than `call_at`."""
        self._sequence += 1
        heappush(self._uncancellable, (due, self._sequence, callback, argument, background))
        if not background:
            self.pending_work += 1
            self.activity += 1
        if due < self._wake_due:
            self._wake_at(due)

    def cancel(self, timer: ClockTimer) -> None:
        if timer.callback is None:
            return
        timer.callback = None
        timer.argument = None
        if not timer.background:
            self.pending_work -= 1
        self._cancelled_count += 1
        if self._cancelled_count > _CANCELLED_TIMERS_SLACK + len(self._timers) // 2:
            self._timers = [entry for entry in self._timers if entry[2].callback]
            heapify(self._timers)
            self._cancelled_count = 0

    def next_due(self) -> float:
        """Return the due time of the next timer, or infinity if there is none."""
        while self._timers and self._timers[0][2].callback is None:
            heappop(self._timers)
            self._cancelled_count -= 1
        timer_due = self._timers[0][0] if self._timers else math.inf
        uncancellable_due = self._uncancellable[0][0] if self._uncancellable else math.inf
        return min(timer_due, uncancellable_due)

    def fire_next(self, until: float) -> bool:
        """Fire the next timer if it is due by the time `until`, and return whether one fired."""
        timers, uncancellable = self._timers, self._uncancellable
        callback: Callback | None = None
        while callback is None:
            if uncancellable and not (timers and timers[0] < uncancellable[0]):
                if uncancellable[0][0] > until:
                    return False
                due, _, callback, argument, background = heappop(uncancellable)
            elif timers and timers[0][0] <= until:
                due, _, timer = heappop(timers)
                callback, argument, background = timer.callback, timer.argument, timer.background
                timer.callback = None
                if callback is None:
                    self._cancelled_count -= 1
            else:
                return False
        if due > self._reached_time:
            self._reached_time = due
        if not background:
            self.pending_work -= 1
        callback(argument)
        return True

    def _wake_at(self, due: float) -> None:
        raise NotImplementedError("only a clock that follows real time needs a wake-up")


class VirtualClock(Clock):
    """A virtual clock jumps from one timer to the next."""

    def now(self) -> float:
        return self._reached_time

    async def run_blocking(self, blocking: Callable[[], T]) -> T:
        return blocking()  # Virtual time does not advance during the call.

    def advance_to(self, moment: float) -> None:
        """Move the clock forward to `moment`, which must not be later than the next timer."""
        self._reached_time = max(self._reached_time, moment)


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

    def start(self, origin_unix: float) -> None:
        """Start the clock, with time 0 at the Unix time `origin_unix`."""
        self._origin = time.monotonic() + origin_unix - time.time()
        self.started = True
        self._wake_asked_at = self.now()
        self._fire_due()

    def stop(self) -> None:
        """Fire no more timers."""
        if self._wake:
            self._wake.cancel()
        self._wake_due = -math.inf

    def now(self) -> float:
        elapsed = time.monotonic() - self._origin
        return elapsed * self._speed if self.started and elapsed > 0 else 0.0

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
        self._wake_asked_at = self.now()
        wait = (due - self._wake_asked_at) / self._speed
        if wait <= 0:
            self._wake = self._loop.call_soon(self._fire_due)
        elif self.started:
            self._wake = self._loop.call_later(wait, self._fire_due)

    def _fire_due(self) -> None:
        now = self.now()
        if self._wake_due < now:
            self._on_late(now - max(self._wake_due, self._wake_asked_at))
        self._wake_due = -math.inf  # Timers that the callbacks set need no wake-up of their own.
        while self.fire_next(now):
            pass
        self._wake_due = math.inf
        if (due := self.next_due()) < math.inf:
            self._wake_at(due)
            self._wake_asked_at = now
