"""The workers do all of the server's work, in the order in which it reaches them."""

from abc import ABC, abstractmethod
from collections import deque

from schedlab_actors.context import Context, Timer

#: On the real clock a timer fires late, and the workers make up for that. They do not make up for a longer pause.
MAX_CATCH_UP_S = 0.25
_A_LONG_TIME_S = 86_400.0


class Job(ABC):
    """A job is one piece of work: a request, or a batch of events for one watcher."""

    #: A background job does not keep the run alive.
    is_background = False
    queued_at = 0.0

    @abstractmethod
    def begin(self, at: float) -> float:
        """Begin the work at the time `at`, and return when it will end."""

    @abstractmethod
    def end(self) -> None: ...


class Workers:
    def __init__(self, ctx: Context, count: int) -> None:
        self.busy = 0
        self.waiting: deque[Job] = deque()
        self._ctx = ctx
        self._count = count
        self._foreground_waiting = 0
        #: This timer keeps the run alive while a foreground job waits behind background jobs.
        self._keep_alive: Timer | None = None

    def submit(self, job: Job, at: float) -> None:
        """Queue a job that has been ready since the time `at`."""
        job.queued_at = at
        if self.busy < self._count:
            self.busy += 1
            self._begin(job, at)
            return
        self.waiting.append(job)
        if not job.is_background:
            self._foreground_waiting += 1
            self._keep_alive = self._keep_alive or self._ctx.call_later(_A_LONG_TIME_S, lambda: None)

    def _begin(self, job: Job, at: float) -> None:
        ends_at = job.begin(at)
        self._ctx.call_at(ends_at, self._end, job, ends_at, background=job.is_background)

    def _end(self, job: Job, at: float) -> None:
        job.end()
        if not self.waiting:
            self.busy -= 1
            return
        following = self.waiting.popleft()
        self._begin(following, max(at, following.queued_at, self._ctx.clock.time - MAX_CATCH_UP_S))
        if not following.is_background:
            self._foreground_waiting -= 1
            if self._keep_alive and not self._foreground_waiting:
                self._keep_alive.cancel()
                self._keep_alive = None
