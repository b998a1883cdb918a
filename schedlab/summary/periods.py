"""Remembers when something was true, so that the time within any recent span can be added up afterwards."""

import bisect


class Periods:
    """Periods that overlap count once. Only the latest `limit` periods are sure to be kept."""

    __slots__ = ("_ends", "_limit", "_starts", "_totals")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._starts: list[float] = []
        self._ends: list[float] = []
        #: Each item is the length of all the periods up to the end of that one.
        self._totals: list[float] = []

    @property
    def total_s(self) -> float:
        return self._totals[-1] if self._totals else 0.0

    def add(self, start: float, end: float) -> None:
        """Add a period that does not end before an earlier one starts."""
        starts, ends, totals = self._starts, self._ends, self._totals
        if ends and starts[-1] <= start <= ends[-1]:  # In the usual case, the last period only gets longer.
            earlier_s = totals[-1] - (ends[-1] - starts[-1])
            if end > ends[-1]:
                ends[-1] = end
            totals[-1] = earlier_s + ends[-1] - starts[-1]
            return
        total_s = self.total_s
        while ends and ends[-1] >= start:
            last_start, last_end = starts.pop(), ends.pop()
            total_s = totals.pop() - (last_end - last_start)
            start, end = min(start, last_start), max(end, last_end)
        starts.append(start)
        ends.append(end)
        totals.append(total_s + end - start)
        if len(starts) > 2 * self._limit:
            del starts[: self._limit], ends[: self._limit], totals[: self._limit]

    def between(self, start: float, end: float) -> float:
        return self._until(end) - self._until(start) if self._starts and end > start else 0.0

    def _until(self, at: float) -> float:
        index = max(0, bisect.bisect_right(self._starts, at) - 1)
        return self._totals[index] - max(0.0, self._ends[index] - max(at, self._starts[index]))
