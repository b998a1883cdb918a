"""A work queue holds the keys that need a sync.

Two workers never sync the same key at once. Any number of changes during a sync cause only one more sync.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from kube_model.api import ApiError
from schedlab_actors.context import Context, Timer

K = TypeVar("K", bound=Hashable)

#: A retry that waits longer than this is background work: it does not keep the run alive.
MAX_FOREGROUND_RETRY_S = 10.0


class Pace(NamedTuple):
    #: The wait before the retry of a failed sync begins at the first value, and doubles up to the second.
    initial_retry_s: float = 0.005
    max_retry_s: float = 1000.0
    #: `add` waits this long, so that one sync handles all the changes in that time.
    batch_period_s: float = 0.0


DEFAULT_PACE = Pace()


class WorkQueue(Generic[K]):
    def __init__(
        self, ctx: Context, sync_handler: Callable[[K], Awaitable[None]], workers: int, pace: Pace = DEFAULT_PACE
    ) -> None:
        self._ctx = ctx
        self._pace = pace
        self._sync_handler = sync_handler
        self._workers = workers
        self._idle_workers = 0
        self._queue: OrderedDict[K, None] = OrderedDict()
        #: This maps each key that is being synced to whether it has been added again since its sync began.
        self._processing: dict[K, bool] = {}
        #: This maps each key whose last sync failed to the delay of its latest retry.
        self._retry_s: dict[K, float] = {}
        #: This maps each key of `add_after` to its due time, its timer, and whether that is a background timer.
        self._delayed: dict[K, tuple[float, Timer, bool]] = {}

    def start(self) -> None:
        """Start to sync keys. Call this after the informers' caches are filled."""
        self._idle_workers = self._workers
        for _ in range(min(self._workers, len(self._queue))):
            self._start_worker()

    def add(self, key: K) -> None:
        if self._pace.batch_period_s:
            self.add_after(key, self._pace.batch_period_s)
        else:
            self.add_now(key)

    def add_now(self, key: K) -> None:
        if key in self._processing:
            self._processing[key] = True
        elif key not in self._queue:
            self._queue[key] = None
            if self._idle_workers:
                self._start_worker()

    def add_after(self, key: K, delay_s: float, *, background: bool = False) -> None:
        """Add `key` after `delay_s`. If `key` is already waiting to be added, the earlier of the two times is used."""
        due = self._ctx.now() + delay_s
        if key in self._delayed:
            old_due, old_timer, old_background = self._delayed[key]
            if old_due <= due and (background or not old_background):
                return
            due = min(due, old_due)
            old_timer.cancel()
        timer = self._ctx.call_at(due, self._add_delayed, key, background=background)
        self._delayed[key] = due, timer, background

    def _add_delayed(self, key: K) -> None:
        del self._delayed[key]
        self.add_now(key)

    def _start_worker(self) -> None:
        self._idle_workers -= 1
        self._ctx.spawn(self._run_worker())

    async def _run_worker(self) -> None:
        """Sync keys until the queue is empty, and retry failed ones with exponential backoff."""
        while self._queue:
            key, _ = self._queue.popitem(last=False)
            self._processing[key] = False
            try:
                await self._sync_handler(key)
                self._retry_s.pop(key, None)
            except ApiError:
                doubled_s = 2 * self._retry_s.get(key, 0.0)
                delay_s = min(self._pace.max_retry_s, max(self._pace.initial_retry_s, doubled_s))
                self._retry_s[key] = delay_s
                self.add_after(key, delay_s, background=delay_s > MAX_FOREGROUND_RETRY_S)
            if self._processing.pop(key):
                self._queue[key] = None
        self._idle_workers += 1
