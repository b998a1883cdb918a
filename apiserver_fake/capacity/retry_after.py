"""A priority level that keeps refusing requests tells its clients to stay away for longer."""

from collections import deque

MAX_RETRY_AFTER_S = 32


class RetryAfter:
    """The time doubles while refusals are frequent, and otherwise falls a second at a time.

    Upstream: droppedRequestsTracker.
    """

    def __init__(self) -> None:
        self._seconds = 1
        self._doubled_at = 0
        #: Each item has a whole second, and the number of refusals in it.
        self._refusals: deque[list[int]] = deque(maxlen=MAX_RETRY_AFTER_S + 1)

    def for_refusal(self, now: float) -> int:
        """Count a refusal, and return its Retry-After in seconds."""
        second = int(now)
        if not self._refusals or self._refusals[-1][0] != second:
            recent = sum(count for at, count in self._refusals if at >= second - self._seconds)
            if recent >= 3 * self._seconds and second - self._doubled_at >= self._seconds:
                self._seconds = min(MAX_RETRY_AFTER_S, 2 * self._seconds)
                self._doubled_at = second
            elif recent < self._seconds:
                self._seconds = max(1, self._seconds - 1)
            self._refusals.append([second, 0])
        self._refusals[-1][1] += 1
        return self._seconds
