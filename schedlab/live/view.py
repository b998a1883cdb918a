"""The live view of a run that follows the real clock. It takes commands, but it cannot pause or rewind the run."""

from collections.abc import Callable, Mapping

from kube_model.objects import Obj
from schedlab.analysis.story import Story
from schedlab.live.page_data import PageData
from schedlab.live.server import Control, LiveServer, RequestKind
from schedlab.running.commands import handle_command
from schedlab.running.observer import RunObserver
from schedlab.session import Session
from schedlab.timeline.runner import TimelineRunner
from schedlab_actors.messages import AnyRecord


class LiveView(RunObserver):
    def __init__(self, session: Session, on_ready: Callable[[str], None]) -> None:
        self._session = session
        self._on_ready = on_ready
        self._page_data = PageData(session)
        self._server = LiveServer(self)
        self._why_clock_is_fixed = f"This run cannot be paused, stepped or rewound. {session.plan.why_clock_is_fixed}"

    async def on_start(self, timeline: TimelineRunner) -> None:
        self._on_ready(self._server.start())

    def on_record(self, record: AnyRecord) -> None:
        self._page_data.on_record(record)

    def on_finish(self, summary: Obj) -> None:
        self._server.stop()

    def call_soon(self, work: Callable[[], None], kind: RequestKind) -> bool:
        return self._session.runtime.call_threadsafe(work)

    def state(self, query: Mapping[str, str]) -> Obj:
        now, speed = self._session.now, self._session.experiment.speed
        clock = {"whyFixed": self._why_clock_is_fixed, "playing": True, "speed": speed, "now": now, "head": now}
        return self._page_data.state(self._page_data.summary(), query) | {"clock": clock}

    def story(self, query: Mapping[str, str]) -> Story | None:
        return self._page_data.story(query)

    def command(self, payload: bytes) -> Obj:
        return handle_command(payload, self._session.submit)

    def control(self, control: Control) -> Obj:
        return {"ok": False, "error": self._why_clock_is_fixed}
