"""Serves the live view, which is the report's page with updates and controls. Every request needs the run's token."""

import asyncio
import concurrent.futures
import hmac
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Literal, Protocol

import msgspec
from aiohttp import web

from kube_model.duration import MAX_DURATION_S
from kube_model.objects import Obj
from schedlab.analysis.story import Story
from schedlab.pages.page import page
from schedlab.running.commands import MAX_COMMAND_BYTES
from schedlab.serving.web_thread import HOST, WebThread

#: A request that only reads waits this long for the run's thread.
READ_TIMEOUT_S = 30.0

#: A request reads the run, changes it, or pauses it. Only the last kind ends a long move of the clock.
RequestKind = Literal["read", "change", "pause"]


class Control(msgspec.Struct, forbid_unknown_fields=True):
    """The page sends this to move the clock, or to choose among the futures of the run."""

    action: Literal["play", "pause", "speed", "step", "back", "skip", "go", "show", "compare"]
    speed: Annotated[float, msgspec.Meta(ge=1e-4, le=1e6)] = 1.0
    seconds: Annotated[float, msgspec.Meta(ge=0, le=MAX_DURATION_S)] = 0.0
    event: str = ""
    pod: str = ""
    future: str = ""


class Backend(Protocol):
    def call_soon(self, work: Callable[[], None], kind: RequestKind) -> bool:
        """Have the run's thread call `work`. Return False if the run is over. The other methods run on that thread."""

    def state(self, query: Mapping[str, str]) -> Obj: ...

    def story(self, query: Mapping[str, str]) -> Story | None: ...

    def command(self, payload: bytes) -> Obj: ...

    def control(self, control: Control) -> Obj: ...


class LiveServer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._web = WebThread()
        self._token = secrets.token_urlsafe(24)

    def start(self) -> str:
        """Start to serve, and return the page's address."""
        application = web.Application(middlewares=[self._require_token], client_max_size=MAX_COMMAND_BYTES)
        application.add_routes(
            [
                web.get("/", self._get_page),
                web.get("/state", self._get_state),
                web.get("/story", self._get_story),
                web.post("/command", self._post_command),
                web.post("/control", self._post_control),
            ]
        )
        self._web.start(application)
        return f"http://{HOST}:{self._web.port}/?token={self._token}"

    def stop(self) -> None:
        self._web.stop()

    # These methods run on the server's thread.

    @web.middleware
    async def _require_token(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if not hmac.compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode()):
            raise web.HTTPUnauthorized(text="This needs the run's token. Open the whole address that the run printed.")
        response = await handler(request)
        response.headers.update({"Cache-Control": "no-store", "X-Frame-Options": "DENY"})
        return response

    async def _get_page(self, request: web.Request) -> web.Response:
        return web.Response(text=page("schedlab: live", {"data": {"live": True}}), content_type="text/html")

    async def _get_state(self, request: web.Request) -> web.Response:
        return await self._respond_from_run(lambda: self._backend.state(request.query), "read")

    async def _get_story(self, request: web.Request) -> web.Response:
        return await self._respond_from_run(lambda: self._backend.story(request.query), "read")

    async def _post_command(self, request: web.Request) -> web.Response:
        payload = await request.read()
        return await self._respond_from_run(lambda: self._backend.command(payload), "change")

    async def _post_control(self, request: web.Request) -> web.Response:
        try:
            control = msgspec.json.decode(await request.read(), type=Control)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return web.json_response({"ok": False, "error": f"The request is not valid: {error}"})
        kind: RequestKind = "pause" if control.action == "pause" else "change"
        return await self._respond_from_run(lambda: self._backend.control(control), kind)

    async def _respond_from_run(self, work: Callable[[], Any], kind: RequestKind) -> web.Response:
        """Call `work` on the run's thread, and respond with its result as JSON."""
        answer: concurrent.futures.Future[bytes] = concurrent.futures.Future()

        def call_work() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(msgspec.json.encode(work()))
                except Exception as error:  # An error in a request must not end the run.
                    answer.set_exception(error)

        if not self._backend.call_soon(call_work, kind):
            raise web.HTTPServiceUnavailable(text="The run is over.")
        body = await asyncio.wait_for(asyncio.wrap_future(answer), READ_TIMEOUT_S if kind == "read" else None)
        return web.Response(body=body, content_type="application/json")
