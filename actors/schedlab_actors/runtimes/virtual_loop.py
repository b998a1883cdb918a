"""This asyncio loop has no I/O. Its clock jumps to the next timer whenever no task can run."""

import asyncio
import contextlib
import math
import queue
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from types import SimpleNamespace
from typing import Any, TypeVar

from schedlab_actors.clock import VirtualClock

T = TypeVar("T")


class VirtualLoop(asyncio.AbstractEventLoop):
    """This loop implements only what tasks, futures and asyncio's locks need. The clock holds its timers."""

    def __init__(self, clock: VirtualClock) -> None:
        self._clock = clock
        self._ready: deque[tuple[Callable[..., object], tuple[Any, ...], Context | None]] = deque()
        #: When the loop follows the wall clock, this holds the monotonic time at time 0, and the speed.
        self._pace: tuple[float, float] | None = None
        #: An item in this queue ends a wait for the wall clock. Unlike an Event, it is safe in a signal handler.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_pausing = False
        self._idle_waiters: list[asyncio.Future[None]] = []
        #: During the boot, a task may wait for the wall clock. This holds the monotonic time to wake it at.
        self._wall_sleep: tuple[float, asyncio.Future[None]] | None = None

    def run(self, task: asyncio.Task[Any], until: float = math.inf) -> bool:
        """Run until every timer that is due by `until` has fired. Return False if `task` ends or a pause comes."""
        if task.done():
            return False
        self._clock.put_back()  # A pause can leave timers there that are due after `until`.
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            return self._run(task, until)
        finally:
            self._is_pausing = False
            asyncio._set_running_loop(outer)

    def pause(self) -> None:
        """Make `run` return after the callback that is running. The next `run` goes on exactly from there."""
        self._is_pausing = True

    def wait_until_idle(self) -> asyncio.Future[None]:
        self._idle_waiters.append(waiter := self.create_future())
        return waiter

    def follow_wall_clock(self, speed: float) -> None:
        """Keep virtual time from running ahead of real time multiplied by `speed`."""
        self._pace = time.monotonic(), speed

    def sleep_on_wall_clock(self, seconds: float) -> asyncio.Future[None]:
        """Return a future that is done after this much real time. The loop serves other threads meanwhile."""
        self._wall_sleep = time.monotonic() + seconds, self.create_future()
        return self._wall_sleep[1]

    def _continue_wall_sleep(self, ends_at: float, waiter: asyncio.Future[None]) -> None:
        if (left_s := ends_at - time.monotonic()) > 0 and not waiter.done():
            with contextlib.suppress(queue.Empty):
                self._wakeups.get(timeout=left_s)
            return
        self._wall_sleep = None
        if not waiter.done():
            waiter.set_result(None)

    def _wait_for_wall(self, origin: float, speed: float, until: float) -> bool:
        """Wait a short time for the wall clock to reach the next timer. Return False if the timer was already due.

        `call_soon_threadsafe` ends the wait early.
        """
        due = min(self._clock.next_due(), until)
        if (ahead := due - (time.monotonic() - origin) * speed) <= 0:
            return False
        with contextlib.suppress(queue.Empty):
            self._wakeups.get(timeout=min(ahead / speed, 0.1))
        self._clock.advance_to(min(due, (time.monotonic() - origin) * speed))
        return True

    def _run(self, task: asyncio.Task[Any], until: float) -> bool:
        ready, clock, due_now = self._ready, self._clock, self._clock.due_now
        while True:  # Python 3.11 optimizes a long-running function only if its loop has this form.
            if self._is_pausing:
                return False
            if ready:
                callback, arguments, context = ready.popleft()
                if context is None:
                    callback(*arguments)
                else:
                    context.run(callback, *arguments)
                if not ready and task.done():  # A task ends only in one of those callbacks.
                    return False
            elif self._idle_waiters and not clock.pending_work:
                if not (waiter := self._idle_waiters.pop(0)).done():
                    waiter.set_result(None)
            elif not due_now and self._pace and self._wait_for_wall(*self._pace, until):
                continue
            elif due_now or clock.take_next(until if clock.started else 0.0):
                callback, argument, background = due_now.popleft()
                if not background:
                    clock.pending_work -= 1
                callback(argument)
            elif self._wall_sleep:
                self._continue_wall_sleep(*self._wall_sleep)
            elif until == math.inf or not clock.started:
                raise RuntimeError("deadlock: every task is waiting, and no timer can fire")
            else:
                clock.advance_to(until)
                return True

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        self._ready.append((callback, args, context))

    def call_soon_threadsafe(self, callback: Callable[..., object], *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        self.call_soon(callback, *args, context=context)
        if self._wakeups.empty():
            self._wakeups.put(None)

    def call_at(self, when: float, callback: Callable[..., object], *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        """Set a timer on the clock. This supports `asyncio.sleep` and `asyncio.timeout` in a user's code."""

        def fire(_: None) -> None:
            unfired.clear()
            self.call_soon(callback, *args, context=context)

        def cancel() -> None:
            if unfired:
                self._clock.cancel(unfired.pop())

        unfired = [self._clock.call_at(when, fire, None, background=False)]
        return SimpleNamespace(cancel=cancel)

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> Any:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:  # type: ignore[override]
        return asyncio.Task(coro, loop=self, **options)

    def time(self) -> float:
        return self._clock.now()

    # asyncio calls this for every new future. `bool()` returns False, and costs less than a Python method.
    get_debug = bool

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Ignore the error, which can only be a result that a stopped actor never read.

        A task's own error goes to its actor's context.
        """
