"""A run's clock and its timers.

Until it is started a clock stands at 0, so that a cluster boots in no time at all.
Timers that are due together fire in the order in which they were set.
"""

import asyncio
import heapq
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Alarm(Struct, eq=False):
    callback: Callable[[Any], None] | None  # None once fired or cancelled
    argument: Any
    background: bool


class Clock(ABC):
    def __init__(self) -> None:
        self.started = False
        #: Work timers, unanswered requests and packets under way. A run is quiet when this is 0.
        self.work = 0
        #: Work ever begun, so that two polls can tell that nothing happened between them.
        self.activity = 0
        self._heap: list[tuple[float, int, Alarm]] = []
        self._count = 0
        self._cancelled = 0

    @abstractmethod
    def now(self) -> float:
        """Seconds since time 0."""

    @abstractmethod
    async def outside(self, blocking: Callable[[], T]) -> T:
        """Run something that waits for the real world."""

    def call_at(self, due: float, callback: Callable[[Any], None], argument: Any, background: bool) -> Alarm:
        alarm = Alarm(callback, argument, background)
        self._count += 1
        heapq.heappush(self._heap, (due, self._count, alarm))
        if not background:
            self.work += 1
            self.activity += 1
        return alarm

    def cancel(self, alarm: Alarm) -> None:
        if alarm.callback is None:
            return
        alarm.callback = alarm.argument = None
        self.work -= not alarm.background
        self._cancelled += 1
        if self._cancelled > 1000 + len(self._heap) // 2:
            self._heap = [entry for entry in self._heap if entry[2].callback]
            heapq.heapify(self._heap)
            self._cancelled = 0


class VirtualClock(Clock):
    """Jumps from one timer to the next."""

    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0

    def now(self) -> float:
        return self._now

    async def outside(self, blocking: Callable[[], T]) -> T:
        return blocking()  # and the clock stands still meanwhile

    def next_due(self) -> float:
        while self._heap and self._heap[0][2].callback is None:
            heapq.heappop(self._heap)
            self._cancelled -= 1
        return self._heap[0][0] if self._heap else float("inf")

    def advance_to(self, moment: float) -> None:
        """No further than the next timer."""
        self._now = max(self._now, moment)

    def fire_next(self) -> bool:
        """Fire one timer, or return False if none can fire."""
        while self._heap and (self.started or self._heap[0][0] <= 0):
            due, _, alarm = heapq.heappop(self._heap)
            callback = alarm.callback
            if callback is None:
                self._cancelled -= 1
                continue
            if due > self._now:
                self._now = due
            alarm.callback = None
            self.work -= not alarm.background
            callback(alarm.argument)
            return True
        return False


class WallClock(Clock):
    """Follows real time, `speed` times as fast."""

    def __init__(self, speed: float) -> None:
        super().__init__()
        self._speed = speed
        self._origin = 0.0
        self._loop = asyncio.get_running_loop()
        self._wake: asyncio.Handle | None = None
        self._wake_due = float("inf")

    def start(self, origin_unix: float) -> None:
        self._origin = time.monotonic() + origin_unix - time.time()
        self.started = True
        self._fire_due()

    def now(self) -> float:
        return max(0.0, time.monotonic() - self._origin) * self._speed if self.started else 0.0

    def call_at(self, due: float, callback: Callable[[Any], None], argument: Any, background: bool) -> Alarm:
        alarm = super().call_at(due, callback, argument, background)
        if due < self._wake_due:
            self._wake_at(due)
        return alarm

    async def outside(self, blocking: Callable[[], T]) -> T:
        self.work += 1
        try:
            return await asyncio.to_thread(blocking)
        finally:
            self.work -= 1

    def _wake_at(self, due: float) -> None:
        if self._wake:
            self._wake.cancel()
        self._wake_due = due
        wait = (due - self.now()) / self._speed
        if wait <= 0:
            self._wake = self._loop.call_soon(self._fire_due)
        elif self.started:
            self._wake = self._loop.call_later(wait, self._fire_due)

    def _fire_due(self) -> None:
        now = self.now()
        self._wake_due = -1.0  # no rearming for each timer that the callbacks set
        while self._heap and self._heap[0][0] <= now:
            alarm = heapq.heappop(self._heap)[2]
            callback, alarm.callback = alarm.callback, None
            if callback is None:
                self._cancelled -= 1
                continue
            self.work -= not alarm.background
            callback(alarm.argument)
        self._wake_due = float("inf")
        if self._heap:
            self._wake_at(self._heap[0][0])
