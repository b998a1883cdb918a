"""Serves the live view, which is the report's page with updates and controls. Every request needs the run's token."""

import asyncio
import concurrent.futures
import hmac
import itertools
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from aiohttp import web

from kube_model.objects import Obj
from schedlab.analysis.overview import Overview
from schedlab.analysis.pod_story import pod_story, problems_first
from schedlab.analysis.story import Story
from schedlab.analysis.workload_story import workload_story
from schedlab.pages.page import page
from schedlab.running.commands import MAX_COMMAND_BYTES, handle_command
from schedlab.running.observer import RunObserver
from schedlab.serving.web_thread import HOST, WebThread
from schedlab.session import Session
from schedlab.timeline.components import shard_names
from schedlab.timeline.runner import TimelineRunner
from schedlab_actors.messages import AnyRecord

#: When the history has more pods than this, it drops deleted ones.
MAX_REMEMBERED = 20_000
MAX_LISTED_PODS = 2000
MAX_LISTED_WORKLOADS = 100
MAX_DEPLOYMENTS = 500
#: The route /state is public, so it keeps these keys although the page reads only the last.
_SUMMARY_KEYS = ("pods", "binds", "latency", "nodes", "pendingReasons")
#: The history is trimmed each time that this many records have arrived.
TRIM_EVERY = 50_000
#: A request waits this long for the run's thread.
REQUEST_TIMEOUT_S = 30.0


class LiveView(RunObserver):
    def __init__(self, session: Session, on_ready: Callable[[str], None]) -> None:
        self._session = session
        self._on_ready = on_ready
        self._overview = Overview(session.state)
        self._web = WebThread()
        self._token = secrets.token_urlsafe(24)
        self._record_numbers = itertools.count(1)

    async def on_start(self, timeline: TimelineRunner) -> None:
        application = web.Application(middlewares=[self._require_token], client_max_size=MAX_COMMAND_BYTES)
        application.add_routes(
            [
                web.get("/", self._get_page),
                web.get("/state", self._get_state),
                web.get("/story", self._get_story),
                web.post("/command", self._post_command),
            ]
        )
        self._web.start(application)
        self._on_ready(f"http://{HOST}:{self._web.port}/?token={self._token}")

    def on_record(self, record: AnyRecord) -> None:
        if hasattr(record.event, "uid"):
            self._overview.history.keep(record)
        if next(self._record_numbers) % TRIM_EVERY == 0:
            self._overview.history.trim(MAX_REMEMBERED)

    def on_finish(self, summary: Obj) -> None:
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
        return await self._respond_from_run(self._state)

    async def _get_story(self, request: web.Request) -> web.Response:
        return await self._respond_from_run(lambda: self._story(request.query))

    async def _post_command(self, request: web.Request) -> web.Response:
        payload = await request.read()
        return await self._respond_from_run(lambda: handle_command(payload, self._session.submit))

    async def _respond_from_run(self, work: Callable[[], Any]) -> web.Response:
        """Call `work` on the run's thread, and respond with its result as JSON."""
        answer: concurrent.futures.Future[bytes] = concurrent.futures.Future()

        def call_work() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(msgspec.json.encode(work()))
                except Exception as error:  # An error in a request must not end the run.
                    answer.set_exception(error)

        if not self._session.runtime.call_threadsafe(call_work):
            raise web.HTTPServiceUnavailable(text="The run is over.")
        body = await asyncio.wait_for(asyncio.wrap_future(answer), REQUEST_TIMEOUT_S)
        return web.Response(body=body, content_type="application/json")

    # These methods run on the run's thread.

    def _summary(self) -> Obj:
        return self._session.figures() | {"clockSeconds": self._session.now}

    def _state(self) -> Obj:
        session = self._session
        overview = self._overview
        experiment = session.experiment
        pods = list(reversed(overview.history.pods.values()))
        pods.sort(key=problems_first)  # Among equal pods, the newest stay first.
        summary = self._summary()
        zones = sorted({f"zone/{zone}" for zone in overview.charts.node_map.zones.values() if zone})
        pools = [f"pool/{pool.name}" for pool in experiment.nodes]
        workloads = overview.worst_workloads(summary, MAX_LISTED_WORKLOADS)
        return overview.as_json(summary, pods[:MAX_LISTED_PODS], workloads) | {
            "summary": {key: summary[key] for key in _SUMMARY_KEYS},
            "name": str(session.folder),
            "about": f"live on {experiment.runtime}, seed {experiment.seed}",
            "notes": ["Filter and score tables come from a replay. After the run, `schedlab report` adds them."],
            "deployments": self._deployment_sizes(),
            "targets": [*shard_names(experiment), *zones, *pools, "controllers", "apiserver"],
            "lag": experiment.scheduler.lag_of(0).mean,
        }

    def _deployment_sizes(self) -> dict[str, int]:
        """Count each Deployment's active pods."""
        deployments = itertools.islice(self._session.state.deployments.items(), MAX_DEPLOYMENTS)
        return {key.removeprefix("default/"): deployment.active for key, deployment in deployments}

    def _story(self, query: Mapping[str, str]) -> Story | None:
        """Return the story that one of `workload`, `uid` and `pod` names. Of the pods with one name, take the last."""
        history = self._overview.history
        if workload := history.workloads.by_name.get(query.get("workload", "")):
            pods = history.pods_by_workload()[workload.name]
            return workload_story(history, workload, pods, self._summary())
        pod = history.pods.get(query.get("uid", ""))
        if "pod" in query:
            pod = next((pod for pod in reversed(history.pods.values()) if pod.key == query["pod"]), None)
        return pod_story(history, pod, details={}) if pod else None
