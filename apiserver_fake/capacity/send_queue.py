"""Each watcher has a queue of the events that no worker has sent to it yet. The wait there is its watch lag."""

from collections.abc import Callable

from apiserver_fake.capacity.service import Service
from apiserver_fake.capacity.workers import Job
from kube_model.api import GONE, Status, WatchEvent
from kube_model.trace import EventsSent, WatcherCutOff
from schedlab_actors.link import Call

#: A watcher is cut off when more events than this wait for it, and the oldest has waited for longer than the patience.
MAX_WAITING_EVENTS = 1000
PATIENCE_S = 0.1
_TOO_FAR_BEHIND = Status(GONE, "Expired", "the watcher fell too far behind")


class SendQueue(Job):
    """One worker at a time serves a watcher. It sends all the events that are waiting when it begins."""

    def __init__(self, service: Service, call: Call, kind: str, unregister: Callable[[], None]) -> None:
        self.is_background = call.is_background
        self._service = service
        self._ctx = service.ctx
        self._call = call
        self._kind = kind
        self._unregister = unregister
        self._waiting: list[WatchEvent] = []
        self._waiting_since = 0.0
        self._sending: list[WatchEvent] = []
        self._sending_since = 0.0
        self._limit = MAX_WAITING_EVENTS
        self._has_job = False
        self._is_closed = False

    def add(self, event: WatchEvent) -> None:
        if self._is_closed:
            return
        if not self._ctx.booted:
            self._call.send(event)
            return
        now = self._ctx.clock.time
        if not self._waiting:
            self._waiting_since = now
        elif len(self._waiting) >= self._limit and now - self._waiting_since > PATIENCE_S:
            self._cut_off()
            return
        self._waiting.append(event)
        if not self._has_job:
            self._has_job = True
            self._service.workers.submit(self, now)

    def allow_missed_events(self) -> None:
        """Let the events that a resumed watch has missed wait in addition to the usual number."""
        self._limit += len(self._waiting)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._waiting = []
            self._unregister()

    def begin(self, at: float) -> float:
        self._sending, self._waiting = self._waiting, []
        self._sending_since = self._waiting_since
        self._limit = MAX_WAITING_EVENTS
        return at + self._work_s()

    def end(self) -> None:
        now = self._ctx.clock.time
        if self._sending:
            client = "" if self.is_background else self._call.sender
            self._ctx.emit(EventsSent(client, now - self._sending_since, self._work_s()))
        if not self._is_closed:
            for event in self._sending:
                self._call.send(event)
        self._sending = []
        self._has_job = bool(self._waiting)
        if self._has_job:
            self._service.workers.submit(self, now)

    def _work_s(self) -> float:
        return len(self._sending) * self._service.capacity.watch_event_s

    def _cut_off(self) -> None:
        self._ctx.emit(WatcherCutOff(self._call.sender, self._kind, self._ctx.clock.time - self._waiting_since))
        self._call.reply(_TOO_FAR_BEHIND)
        self.close()
