"""This module defines an actor and its context.

An actor reaches the clock, random numbers and other actors only through its context.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from msgspec import Struct

from schedlab_actors.clock import ClockTimer
from schedlab_actors.disk import Disk
from schedlab_actors.link import Call, Link
from schedlab_actors.messages import Message, Record, TraceEvent
from schedlab_actors.stream import Stream

if TYPE_CHECKING:
    from schedlab_actors.host import Host

T = TypeVar("T")


class Actor:
    """A host builds an actor as `Class(ctx, settings)`, where `settings` is a `Class.Settings`."""

    Settings: ClassVar[Any] = dict

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    async def start(self) -> None:
        """Start the actor, and return when it is ready for work."""

    def handle(self, call: Call) -> None:
        """Handle a request, a new stream or a one-way message. Only a server needs this method."""
        raise TypeError(f"{self.ctx.name} does not handle calls, but {call.sender} sent {call.message!r}")

    def on_signal(self, message: Message) -> None:
        """Handle a signal. A signal does not use a link, so it is never delayed or lost on the way."""
        raise TypeError(f"{self.ctx.name} does not handle signals, but got {message!r}")

    def on_settings_changed(self, settings: Any) -> None:
        """Take new settings. By default, the actor restarts with them."""
        self.ctx.restart()


class Timer(Struct, eq=False):
    """A timer belongs to one actor. It is delayed while the actor is paused, and cancelled when the actor stops."""

    _ctx: Context
    _callback: Callable[..., object]
    _arguments: tuple[Any, ...]
    #: This is None from when the timer is due or cancelled. A due timer can still wait in a paused actor's mailbox.
    clock_timer: ClockTimer | None = None

    def cancel(self) -> None:
        if self.clock_timer:
            self._ctx.clock.cancel(self.clock_timer)
            self.clock_timer = None
        self._ctx.timers.pop(self, None)
        self._callback, self._arguments = _never_called, ()

    def on_due(self) -> None:
        self.clock_timer = None
        self._ctx.deliver(Timer._fire, self)

    def _fire(self) -> None:
        callback, arguments = self._callback, self._arguments
        if callback is not _never_called:
            del self._ctx.timers[self]
            # Drop the callback to break the reference cycle owner -> Timer -> callback -> owner.
            # Only the cyclic garbage collector could free that, and it rarely runs here.
            self._callback, self._arguments = _never_called, ()
            callback(*arguments)


class Context:
    """A context belongs to one incarnation of one actor. Its timers, tasks and streams end when the actor stops.

    Work that is marked `background`, such as heartbeats and flushes, does not keep the run alive.
    """

    __slots__ = (
        "_disk",
        "_link_random",
        "_mailbox",
        "_paused",
        "_random",
        "_sequence",
        "_tasks",
        "_trace",
        "booted",
        "clock",
        "epoch",
        "host",
        "incarnation",
        "link",
        "name",
        "now",
        "stopped",
        "streams",
        "timers",
    )

    def __init__(self, host: Host, name: str, incarnation: int, link: Link) -> None:
        self.host = host
        self.name = name
        self.incarnation = incarnation
        self.link = link
        self.stopped = False
        self.clock = host.clock
        self.now = host.now
        #: This says whether the clock has started. Until then it stays at 0, so an actor must not sleep.
        self.booted = host.clock.started
        #: This is the Unix time at time 0.
        self.epoch = host.settings.epoch
        # These are dicts and not sets, because their iteration order must not depend on memory addresses.
        self.timers: dict[Timer, None] = {}
        self.streams: dict[int, Stream] = {}
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._trace = host.trace
        # These are made on first use. A generator takes 2.5 kB, and most kubelets never draw a number.
        self._random: Random | None = None
        self._link_random: Random | None = None
        self._disk: Disk | None = None
        self._sequence = 0
        self._paused = False
        #: This holds the deliveries that arrived during a pause and are not yet handled. At other times it is None.
        self._mailbox: deque[tuple[Callable[[Any], object], Any]] | None = None

    # Time.

    def unix_time(self) -> float:
        """Return the current Unix time inside the run."""
        return self.epoch + self.clock.time

    def call_at(self, due: float, callback: Callable[..., object], *arguments: Any, background: bool = False) -> Timer:
        timer = Timer(self, callback, arguments)
        if not self.stopped:
            timer.clock_timer = self.clock.call_at(due, Timer.on_due, timer, background)
            self.timers[timer] = None
        return timer

    def call_in_order(self, due: float, order: int, callback: Callable[..., object], *arguments: Any) -> Timer:
        """Set a background timer. See `Clock.call_in_order`."""
        timer = Timer(self, callback, arguments)
        if not self.stopped:
            timer.clock_timer = self.clock.call_in_order(due, order, Timer.on_due, timer)
            self.timers[timer] = None
        return timer

    def call_later(
        self, delay: float, callback: Callable[..., object], *arguments: Any, background: bool = False
    ) -> Timer:
        return self.call_at(self.clock.time + delay, callback, *arguments, background=background)

    def sleep(self, delay: float, *, background: bool = False) -> asyncio.Future[None]:
        return self.sleep_until(self.clock.time + delay, background=background)

    def sleep_until(self, due: float, *, background: bool = False) -> asyncio.Future[None]:
        future = self.host.loop.create_future()
        self.call_at(due, _wake, future, background=background)
        return future

    # Random numbers.

    @property
    def random(self) -> Random:
        if self._random is None:
            self._random = Random(f"{self.host.settings.seed}/{self.name}/{self.incarnation}")
        return self._random

    @property
    def link_random(self) -> Random:
        """Return a separate generator for the link, so that adding jitter does not change the actor's own draws."""
        if self._link_random is None:
            self._link_random = Random(f"{self.host.settings.seed}/{self.name}/{self.incarnation}/link")
        return self._link_random

    # Other actors.

    def tell(self, server: str, message: Message, *, background: bool = False) -> None:
        """Send a one-way message, which gets no reply."""
        self.host.links.tell(self, server, message, background)

    def request(self, server: str, message: Message, *, background: bool = False) -> asyncio.Future[Any]:
        """Send a request. The future gives the reply, gives None if the server is down, or raises TimeoutError."""
        return self.host.links.request(self, server, message, background)

    def open(
        self,
        server: str,
        message: Message,
        on_item: Callable[[Any], None],
        on_end: Callable[[Any], None],
        *,
        background: bool = False,
    ) -> Stream:
        """Open a stream from `server`.

        `on_item` gets each item. `on_end` gets the server's closing message, or None if the stream broke.
        """
        return self.host.links.open(self, server, message, on_item, on_end, background)

    def close(self, stream: Stream) -> None:
        self.host.links.close(stream)

    def start_local_actor(self, name: str, build: Callable[[Context], Actor], link: Link) -> asyncio.Future[None]:
        """Start another actor on this host. The future is done when that actor is ready."""
        return self.host.start_actor(name, build, link)

    def restart(self) -> None:
        """Stop this actor and start it again with empty memory, as a supervisor does when a process exits."""
        self.host.restart_actor(self.name)

    def signal_local_actor(self, name: str, message: Message) -> None:
        self.host.signal(name, message)

    def stop_local_actor(self, name: str) -> None:
        self.host.stop_actor(name)

    # Disk, I/O, the trace and tasks.

    @property
    def disk(self) -> Disk:
        if self._disk is None:
            self._disk = self.host.disk(self.name)
        return self._disk

    async def run_blocking(self, blocking: Callable[[], T], takes_s: Callable[[T], float]) -> T:
        """Call `blocking`, which does real I/O, and return its result.

        The call takes `takes_s(result)` seconds on the run's clock: exactly that on sim, and at least that on the other
        runtimes.
        """
        began = self.clock.time
        result = await self.clock.run_blocking(blocking)
        await self.sleep_until(began + takes_s(result))
        return result

    def emit(self, event: TraceEvent) -> None:
        """Record `event` in the trace, unless the actor has stopped."""
        if not self.stopped:
            self._sequence += 1
            trace = self._trace
            trace(Record(self.clock.time, self.name, self.incarnation, self._sequence, event))

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine` as a task of this actor. If it raises, the run fails with an error that names the actor."""
        task = self.host.loop.create_task(coroutine)
        self._tasks[task] = None
        task.add_done_callback(self._task_done)
        if self.stopped:
            task.cancel()
        return task

    # The host, its links and timers call the methods below. An actor calls only `deliver`, for work from a thread.

    def deliver(self, callback: Callable[[Any], object], argument: Any) -> None:
        """Call `callback(argument)` now, or later if the actor is paused. All messages and timers pass here."""
        if self._mailbox is not None:
            self._mailbox.append((callback, argument))
        elif not self.stopped:
            try:
                callback(argument)
            except Exception as error:
                self.host.fail(self.name, error)

    @property
    def paused(self) -> bool:
        return self._paused

    def set_paused(self, paused: bool) -> None:
        was_paused = self._paused
        self._paused = paused
        if paused and self._mailbox is None:
            self._mailbox = deque()
        elif was_paused and not paused:
            self._drain_mailbox(None)

    def _drain_mailbox(self, _: None) -> None:
        """Handle one delivery from the mailbox, and schedule the next.

        The tasks that a delivery wakes must run before the next delivery.
        """
        if self._paused or (mailbox := self._mailbox) is None:
            return
        self._mailbox = None
        if mailbox:
            self.deliver(*mailbox.popleft())
            self._mailbox = mailbox
            self.clock.call_at(self.clock.time, self._drain_mailbox, None, background=False)

    def stop(self) -> None:
        for stream in list(self.streams.values()):
            self.close(stream)
        self.stopped = True
        for timer in list(self.timers):
            timer.cancel()
        for task in list(self._tasks):
            task.cancel()

    def _task_done(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            self.host.fail(self.name, error)


def _never_called() -> None:
    """This stands for the callback of a timer that has fired or was cancelled."""


def _wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
