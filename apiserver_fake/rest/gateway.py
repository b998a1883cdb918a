"""A gateway passes the requests of an external client from the HTTP server's thread into the run.

Each client identity has a gateway actor of its own, so that faults can be injected into its link.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any

from kube_model.api import APISERVER, INJECTED, TIMEOUT, ApiError, Request, Status, Watch, WatchEvent
from kube_model.client import is_throttled, trace_reply
from kube_model.objects import Obj
from kube_model.trace import Throttled, WatchWentBack
from schedlab_actors.context import Actor, Context
from schedlab_actors.stream import Stream

#: If more events than this wait for one client, its watch is ended and it has to resume.
MAX_WATCH_BACKLOG = 10_000


def unavailable() -> ApiError:
    return ApiError(503, "ServiceUnavailable", "the API server is down")


class Subscription:
    """This buffers the events of one watch. The run's thread adds them, and the HTTP server's thread takes them."""

    def __init__(self, request: Watch) -> None:
        self.request = request
        self.events: deque[WatchEvent] = deque()
        self.ended = False
        self.overflowed = False
        #: This is the error with which the API server ended the watch, if it sent one.
        self.close_status: Status | None = None
        self.stream: Stream | None = None
        self.version = request.resource_version
        self._loop = asyncio.get_running_loop()
        self._wakeup = asyncio.Event()
        self._wakeup_pending = False

    async def wait(self) -> None:
        """Wait until there is an event, or the watch has ended."""
        while not self.events and not self.ended:
            await self._wakeup.wait()
            self._wakeup.clear()
            self._wakeup_pending = False

    def notify(self) -> None:
        """Wake `wait` from the run's thread. Many events in a row cost only one call between the threads."""
        if not self._wakeup_pending:
            self._wakeup_pending = True
            _call_on_http_thread(self._loop, self._wakeup.set)

    def end(self, close_status: Status | None) -> None:
        self.close_status = close_status
        self.ended = True
        self.notify()


class Gateway(Actor):
    """The HTTP server's thread uses the methods down to `unsubscribe`. The rest runs on the run's thread."""

    def __init__(self, ctx: Context, call_threadsafe: Callable[[Callable[[], object]], bool]) -> None:
        super().__init__(ctx)
        self._call_threadsafe = call_threadsafe
        #: This holds, for each kind, the latest resourceVersion that a watch has passed on to the client.
        self.last_sent_version: dict[str, int] = {}

    async def call(self, request: Request) -> Any:
        """Return the API server's reply, or raise ApiError. The gateway never retries: the client decides that."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Any] = loop.create_future()

        def resolve(reply: Any) -> None:
            if not future.done():
                future.set_result(reply)

        async def relay() -> None:
            reply = None
            try:
                reply = await self.exchange(request)
            finally:
                _call_on_http_thread(loop, lambda: resolve(reply))

        if not self._call_on_run_thread(lambda: self.ctx.spawn(relay())):
            raise unavailable()
        reply = await future
        if reply is None:
            raise unavailable()
        if type(reply) is Status:
            raise ApiError(reply.code, reply.reason, reply.message, reply.causes, reply.retry_after_s)
        return reply

    async def refuses_watch(self) -> bool:
        """Return whether a new watch should fail as if its connection were refused. A subclass can decide that."""
        return False

    def subscribe(self, request: Watch) -> Subscription:
        subscription = Subscription(request)
        if not self._call_on_run_thread(lambda: self._open(subscription)):
            raise unavailable()
        return subscription

    def unsubscribe(self, subscription: Subscription) -> None:
        self._call_on_run_thread(lambda: self._close(subscription))

    async def exchange(self, request: Request) -> Any:
        """Send `request` to the API server, and return its reply. The reply is None if the server is down."""
        sent_at = self.ctx.now()
        try:
            reply = await self.ctx.request(APISERVER, request)
        except TimeoutError as error:
            reply = Status(TIMEOUT, "Timeout", str(error))
        if is_throttled(reply):
            self.ctx.emit(Throttled(type(request).__name__, by_fault=reply.reason == INJECTED))
        elif reply is not None:
            trace_reply(self.ctx, reply, sent_at)
        return reply

    def passes_on(self, kind: str, obj: Obj) -> bool:
        """Return whether the client's watch gets the event for this object. A subclass can hide objects here."""
        return True

    def _call_on_run_thread(self, action: Callable[[], object]) -> bool:
        """Schedule `action` in this actor's mailbox. Return False if the actor or the run has stopped."""
        return not self.ctx.stopped and self._call_threadsafe(lambda: self.ctx.deliver(lambda _: action(), None))

    def _open(self, subscription: Subscription) -> None:
        kind = subscription.request.of.kind
        self.last_sent_version[kind] = subscription.version

        def on_event(event: WatchEvent) -> None:
            assert subscription.stream
            if len(subscription.events) >= MAX_WATCH_BACKLOG:
                subscription.overflowed = True
                self.ctx.close(subscription.stream)
                subscription.end(None)
                return
            previous = subscription.version
            version = int(event.object["metadata"]["resourceVersion"])
            # One heartbeat renews the Leases of many nodes, so those share a resourceVersion.
            if version < previous or (version == previous and kind != "Lease"):
                self.ctx.emit(WatchWentBack(kind, previous, version))
            self.last_sent_version[kind] = subscription.version = version
            if self.passes_on(kind, event.object):
                subscription.events.append(event)
                subscription.notify()

        subscription.stream = self.ctx.open(APISERVER, subscription.request, on_event, subscription.end)

    def _close(self, subscription: Subscription) -> None:
        if subscription.stream:
            self.ctx.close(subscription.stream)


def _call_on_http_thread(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # The HTTP server has stopped.
        loop.call_soon_threadsafe(callback)
