"""A watch over HTTP: one line of JSON for each event."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

import msgspec
from aiohttp import web

from apiserver_fake.rest.bodies import JSON, failure
from apiserver_fake.rest.exchange import Exchange
from apiserver_fake.rest.gateway import Subscription
from kube_model import api
from kube_model.api import ApiError, WatchEvent
from kube_model.objects import Obj

#: A client that takes nothing for this long is cut off.
STALL_S = 30.0
BOOKMARK_EVERY_S, DEFAULT_TIMEOUT_S = 60.0, 3600
EVENTS_AT_ONCE = 100


class HttpWatch:
    def __init__(self, exchange: Exchange, on_dropped: Callable[[], None]) -> None:
        self._exchange, self._on_dropped = exchange, on_dropped
        self._response = web.StreamResponse(headers={"Content-Type": JSON})
        self._bookmarks = exchange.flag("allowWatchBookmarks") and not exchange.wants_table
        self._columns_sent = False
        self._version = exchange.number("resourceVersion") or 0

    async def serve(self) -> web.StreamResponse:
        exchange, query = self._exchange, self._exchange.listing()
        timeout_s = exchange.number("timeoutSeconds") or DEFAULT_TIMEOUT_S
        exchange.table([], {})  # its parameters are checked while a 400 is still possible
        initial = exchange.flag("sendInitialEvents") if exchange.text("sendInitialEvents") else not self._version
        existing: list[Obj] = []
        if initial or not self._version:
            listed = await exchange.gateway.call(query)
            existing, self._version = listed.items if initial else [], listed.resource_version
        subscription = exchange.gateway.subscribe(api.Watch(query, self._version))
        try:
            await self._response.prepare(exchange.request)
            for start in range(0, len(existing), EVENTS_AT_ONCE):
                await self._send(
                    self._line(WatchEvent("ADDED", obj)) for obj in existing[start : start + EVENTS_AT_ONCE]
                )
            if exchange.flag("sendInitialEvents"):
                await self._send([self._bookmark(annotations={"k8s.io/initial-events-end": "true"})])
            await self._follow(subscription, asyncio.get_running_loop().time() + timeout_s)
        except TimeoutError:
            subscription.overflowed = True
            if transport := exchange.request.transport:
                transport.abort()
        except ConnectionError:
            pass
        finally:
            exchange.gateway.unsubscribe(subscription)
            if subscription.overflowed:
                self._on_dropped()
        return self._response

    async def _follow(self, subscription: Subscription, deadline: float) -> None:
        loop, waiting = asyncio.get_running_loop(), subscription.events
        while (left_s := deadline - loop.time()) > 0 and (not subscription.ended or waiting):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(subscription.wait(), min(left_s, BOOKMARK_EVERY_S))
            if events := [waiting.popleft() for _ in range(min(EVENTS_AT_ONCE, len(waiting)))]:
                self._version = int(events[-1].object["metadata"]["resourceVersion"])
                await self._send(map(self._line, events))
            elif self._bookmarks and not subscription.ended:
                await self._send([self._bookmark()])
        if (last := subscription.last_word) and not waiting:
            await self._send([{"type": "ERROR", "object": failure(ApiError(last.code, last.reason, last.message))}])

    def _line(self, event: WatchEvent) -> Obj:
        shown = self._exchange.shown(event.object)
        if self._exchange.wants_table and self._columns_sent:
            shown["columnDefinitions"] = None
        self._columns_sent = True
        return {"type": event.type, "object": shown}

    def _bookmark(self, **metadata: Obj) -> Obj:
        marker = self._exchange.resource.type | {"metadata": {"resourceVersion": str(self._version), **metadata}}
        return {"type": "BOOKMARK", "object": marker}

    async def _send(self, lines: Iterable[Obj]) -> None:
        async with asyncio.timeout(STALL_S):
            await self._response.write(msgspec.json.Encoder().encode_lines(lines))
