"""A stopwatch adds up the time during which something was true, in constant memory."""

import math


class Stopwatch:
    """Periods that overlap count once. The difference between two readings is the time that it ran between them."""

    __slots__ = ("_earlier_s", "_started_at", "_stops_at")

    def __init__(self) -> None:
        self._earlier_s = 0.0
        self._started_at = 0.0
        self._stops_at = 0.0

    def run(self, start: float, end: float = math.inf) -> None:
        if start > self._stops_at:
            self._earlier_s += self._stops_at - self._started_at
            self._started_at = start
        if end > self._stops_at:
            self._stops_at = end

    def stop(self, at: float) -> None:
        if at < self._stops_at:
            self._stops_at = max(self._started_at, at)

    def read(self, at: float) -> float:
        if at >= self._stops_at:
            return self._earlier_s + self._stops_at - self._started_at
        return self._earlier_s + (at - self._started_at) if at > self._started_at else self._earlier_s
