"""A watch over HTTP sends one line of JSON for each event."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

import msgspec
from aiohttp import web

from apiserver_fake.rest.bodies import JSON, failure_status
from apiserver_fake.rest.gateway import Subscription
from apiserver_fake.rest.request import RestRequest
from kube_model import api
from kube_model.api import ApiError, WatchEvent
from kube_model.objects import Obj

#: A client that reads nothing for this long is disconnected.
WRITE_TIMEOUT_S = 30.0
BOOKMARK_INTERVAL_S = 60.0
DEFAULT_TIMEOUT_S = 3600
#: At most this many events are sent in one write.
BATCH_SIZE = 100


class HttpWatch:
    def __init__(self, request: RestRequest, on_dropped: Callable[[], None]) -> None:
        self._request = request
        self._on_dropped = on_dropped
        self._response = web.StreamResponse(headers={"Content-Type": JSON})
        self._wants_bookmarks = request.bool_param("allowWatchBookmarks") and not request.wants_table
        self._columns_sent = False
        self._version = request.int_param("resourceVersion") or 0

    async def serve(self) -> web.StreamResponse:
        """Stream the existing objects if the client wants them, and then the changes, until the watch ends."""
        request = self._request
        query = request.list_message()
        timeout_s = request.int_param("timeoutSeconds") or DEFAULT_TIMEOUT_S
        request.table([], {})  # Check the table's parameters while it is still possible to respond with 400.
        if await request.gateway.refuses_watch():
            # The reflector of client-go treats a 429 without Retry-After as it treats a refused connection.
            error = ApiError(api.TOO_MANY_REQUESTS, "TooManyRequests", "the API server is down")
            return web.json_response(failure_status(error), status=error.code)
        if request.param("sendInitialEvents"):
            wants_existing = request.bool_param("sendInitialEvents")
        else:
            wants_existing = not self._version
        existing: list[Obj] = []
        if wants_existing or not self._version:
            listed = await request.gateway.call(query)
            self._version = listed.resource_version
            if wants_existing:
                existing = listed.items
        subscription = request.gateway.subscribe(api.Watch(query, self._version))
        try:
            await self._response.prepare(request.http)
            for start in range(0, len(existing), BATCH_SIZE):
                batch = existing[start : start + BATCH_SIZE]
                await self._send(self._line(WatchEvent("ADDED", obj)) for obj in batch)
            if request.bool_param("sendInitialEvents"):
                await self._send([self._bookmark(annotations={"k8s.io/initial-events-end": "true"})])
            await self._send_changes(subscription, asyncio.get_running_loop().time() + timeout_s)
        except TimeoutError:  # The client has stopped reading.
            subscription.overflowed = True
            if transport := request.http.transport:
                transport.abort()
        except ConnectionError:
            pass
        finally:
            request.gateway.unsubscribe(subscription)
            if subscription.overflowed:
                self._on_dropped()
        return self._response

    async def _send_changes(self, subscription: Subscription, deadline: float) -> None:
        """Send the events of `subscription` until it ends or `deadline` passes. Send a bookmark when it is idle."""
        loop = asyncio.get_running_loop()
        backlog = subscription.events
        while (remaining_s := deadline - loop.time()) > 0 and (not subscription.ended or backlog):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(subscription.wait(), min(remaining_s, BOOKMARK_INTERVAL_S))
            if events := [backlog.popleft() for _ in range(min(BATCH_SIZE, len(backlog)))]:
                self._version = int(events[-1].object["metadata"]["resourceVersion"])
                await self._send(map(self._line, events))
            elif self._wants_bookmarks and not subscription.ended:
                await self._send([self._bookmark()])
        if (status := subscription.close_status) and not backlog:
            error = ApiError(status.code, status.reason, status.message)
            await self._send([{"type": "ERROR", "object": failure_status(error)}])

    def _line(self, event: WatchEvent) -> Obj:
        """Return `event` as it is sent. In a watch of tables, only the first event has the column definitions."""
        rendered = self._request.render(event.object)
        if self._request.wants_table and self._columns_sent:
            rendered["columnDefinitions"] = None
        self._columns_sent = True
        return {"type": event.type, "object": rendered}

    def _bookmark(self, **metadata: Obj) -> Obj:
        marker = self._request.resource.type_meta | {"metadata": {"resourceVersion": str(self._version), **metadata}}
        if self._request.wants_only_metadata:
            marker = self._request.render(marker)
        return {"type": "BOOKMARK", "object": marker}

    async def _send(self, lines: Iterable[Obj]) -> None:
        async with asyncio.timeout(WRITE_TIMEOUT_S):
            await self._response.write(msgspec.json.Encoder().encode_lines(lines))
