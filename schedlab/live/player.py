"""Plays a run on sim for the live view: at a chosen speed, or from one event to the next.

The run itself does not follow the wall clock. The player moves it forward in small parts, and answers the page between
them. So the speed, the pauses and the steps have no effect on what happens in the run.
"""

import contextlib
import itertools
import queue
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from kube_model.objects import Obj
from schedlab.analysis.panel import BAD
from schedlab.analysis.story import Story
from schedlab.inputs.errors import InputError
from schedlab.live.futures import Futures, ShownRun
from schedlab.live.opening import Opening
from schedlab.live.server import Control, LiveServer, RequestKind
from schedlab.pages.comparison import figure_rows
from schedlab.running.commands import handle_command
from schedlab.session import Outcome
from schedlab.stepping.events import MAX_KEPT, is_conflict
from schedlab.stepping.stepper import START, Cancelled, Moment, moment_at
from schedlab.timeline.plan import Plan
from schedlab_actors.messages import AnyRecord

#: While the run plays, its clock moves this often.
TICK_S = 0.02
#: If the machine is too slow for the speed, the run does not try to make up for more real time than this.
MAX_DELAY_S = 1.0
MAX_LISTED_EVENTS = 6

Request = tuple[Callable[[], None], RequestKind]


class Player:
    def __init__(self, plan: Plan, out: Path | None, opening: Opening | None) -> None:
        """With an `opening`, the run begins paused."""
        original = ShownRun(plan, out, between_slices=self._between_slices)
        self.session = original.session
        self._futures = Futures(original)
        self._opening = opening
        self._speed = plan.source.experiment.speed
        self._is_playing = opening is None
        #: Once its user has used the clock's controls, the view stays open when the run's `duration` is over.
        self._was_controlled = opening is not None
        self._is_quitting = False
        #: This is true while the clock moves for a control or a command.
        self._is_moving = False
        self._last_tick = 0.0
        #: A None only wakes the player. Unlike an Event, this queue is safe in a signal handler.
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        #: These requests came while the clock was moving.
        self._waiting: deque[Request] = deque()

    def run(self, on_ready: Callable[[str], None]) -> list[Outcome]:
        """Play until `quit` is called or the run ends. Return the outcome of the original, and then of each fork."""
        server = LiveServer(self)
        try:
            self._futures.shown.go_to(START)
            if not self.session.has_ended:
                with contextlib.suppress(Cancelled):
                    self._open()
                on_ready(server.start())
                self._serve()
                self._is_quitting = False  # Another Ctrl-C cancels this last move.
                self._is_moving = True
                with contextlib.suppress(Cancelled):
                    self._futures.even_out()
        finally:
            self._is_quitting = True
            server.stop()
            outcomes = self._futures.stop()
        return outcomes

    def quit(self) -> None:
        """End the run at the time that it has reached. This is safe in a signal handler."""
        if self._is_quitting or not self.session.has_booted:
            self.session.interrupt()
        self._is_quitting = True
        self._requests.put(None)

    def _open(self) -> None:
        if opening := self._opening:
            self._futures.go_to(moment_at(opening.at))
            if opening.event or opening.pod:
                self._futures.step(self._futures.shown.log.matcher(event=opening.event, pod=opening.pod))

    def _serve(self) -> None:
        self._last_tick = time.monotonic()
        while not self._is_quitting and (self._was_controlled or not self.session.has_ended):
            with contextlib.suppress(queue.Empty):
                request = self._waiting.popleft() if self._waiting else self._requests.get(timeout=TICK_S)
                if request:
                    request[0]()
            if self._is_playing and not self._waiting:
                with contextlib.suppress(Cancelled):
                    self._tick()

    def _tick(self) -> None:
        futures, now = self._futures, time.monotonic()
        passed_s = min(MAX_DELAY_S, now - self._last_tick)
        self._last_tick = now
        futures.go_to(
            Moment(max(futures.shown.moment.seconds, round(futures.shown.moment.seconds + passed_s * self._speed, 6)))
        )
        with contextlib.suppress(InputError):
            futures.align_comparison()
        self._is_playing = not futures.shown.session.has_ended

    def _between_slices(self) -> None:
        """Answer the requests that only read. End the move if another request cannot wait for it."""
        for _ in range(self._requests.qsize()):
            if request := self._requests.get():
                work, kind = request
                if kind == "read":
                    work()
                else:
                    self._waiting.append(request)
        if self._is_quitting or any(kind == "pause" or not self._is_moving for _, kind in self._waiting):
            raise Cancelled

    # The server calls the methods below.

    def call_soon(self, work: Callable[[], None], kind: RequestKind) -> bool:
        self._requests.put((work, kind))
        return not self._is_quitting

    def command(self, payload: bytes) -> Obj:
        future = self._futures.current
        reply = self._moving(lambda: handle_command(payload, self._futures.submit))
        return reply if self._futures.current is future else reply | {"fork": self._futures.current.name}

    def control(self, control: Control) -> Obj:
        def carry_out() -> Obj:
            note = self._carry_out(control)
            self._futures.align_comparison()
            return {"ok": True, "note": note}

        self._was_controlled = True
        return self._moving(carry_out)

    def _moving(self, work: Callable[[], Obj]) -> Obj:
        self._is_moving = True
        try:
            return work()
        except InputError as error:
            return {"ok": False, "error": str(error)}
        except Cancelled:
            return {"ok": False, "error": "A pause has cancelled this."}
        finally:
            self._is_moving = False

    def _carry_out(self, control: Control) -> str:
        """Return a sentence for the user, or ""."""
        futures = self._futures
        if control.action in ("play", "pause", "step", "back", "go"):
            self._is_playing = control.action == "play"
            self._last_tick = time.monotonic()
        match control.action:
            case "speed":
                self._speed = control.speed
            case "step":
                if record := futures.step(self._matcher(control)):
                    return self._describe(record)
                return self._describe_failed_search("such event")
            case "back":
                return self._step_back(self._matcher(control))
            case "skip":
                if change := futures.skip():
                    return f"At {change[0]:.3f}s, {change[1]}."
                return self._describe_failed_search("change")
            case "go":
                futures.go_to(moment_at(control.seconds))
            case "show":
                futures.switch_to(control.future)
            case "compare":
                futures.compare_with(control.future)
        return ""

    def _matcher(self, control: Control) -> Callable[[AnyRecord], bool]:
        if control.pod:
            self._futures.current.head.check_pod_name(control.pod)
        # In the past, a step can end in the head. The head knows every pod of the past too.
        return self._futures.current.head.log.matcher(event=control.event, pod=control.pod)

    def _step_back(self, matches: Callable[[AnyRecord], bool]) -> str:
        shown = self._futures.shown
        is_at_event = shown.moment.record is not None
        for entry in shown.log.back_from(shown.position - is_at_event):
            if matches(entry.record):
                self._futures.go_to(Moment(entry.record.at, entry.number))
                return self._describe(entry.record)
        if len(shown.log.entries) < MAX_KEPT:
            return "There was no such event before this moment."
        return f"There is no such event among the last {MAX_KEPT:,}. To go further back, choose a time."

    def _describe(self, record: AnyRecord) -> str:
        return f"At {record.at:.3f}s, {self._futures.shown.log.describe(record)}"

    def _describe_failed_search(self, noun: str) -> str:
        session = self._futures.shown.session
        text = f"There was no {noun} up to {session.now:.3f}s, where the clock is now."
        if session.has_ended:
            return f"{text} The run has ended."
        return text if session.settled_at is None else f"{text} The cluster is idle."

    def story(self, query: Mapping[str, str]) -> Story | None:
        compared = self._futures.compared
        run = compared[1] if compared and query.get("future") == compared[0].name else self._futures.shown
        return run.page_data.story(query)

    def state(self, query: Mapping[str, str]) -> Obj:
        futures = self._futures
        shown, current = futures.shown, futures.current
        summary = shown.page_data.summary()
        state = self._state_of(shown, current.name, summary, query)
        state["clock"] = {
            "playing": self._is_playing,
            "moving": self._is_moving,
            "speed": self._speed,
            "now": shown.session.now,
            "head": current.head.session.now,
            "isInPast": futures.is_in_past,
            "hasEnded": shown.session.has_ended,
            "failure": str(shown.session.failure or ""),
        }
        state["futures"] = [
            {
                "name": future.name,
                "parent": future.parent,
                "forkedAt": future.forked_at,
                "head": future.head.session.now,
                "steps": future.head.describe_submitted_steps(),
            }
            for future in futures.by_name.values()
        ]
        if futures.compared:
            future, other = futures.compared
            summaries = [summary, other.page_data.summary()]
            # The page looks inside the shards of the current future only.
            state["other"] = self._state_of(other, future.name, summaries[1], query={})
            times = ["Figures up to", *(f"{each['clockSeconds']:.3f}s" for each in summaries)]
            state["comparison"] = [times, *figure_rows(summaries)]
        if self._opening and self._opening.title:
            state["lesson"] = {"title": self._opening.title, "text": self._opening.text}
        return state

    def _state_of(self, run: ShownRun, name: str, summary: Obj, query: Mapping[str, str]) -> Obj:
        position = run.log.record_count if self._is_moving or self._is_playing else run.position
        latest = [entry.record for entry in itertools.islice(run.log.back_from(position), MAX_LISTED_EVENTS)]
        events = [
            {
                "at": each.at,
                "uid": each.event.uid,
                "text": run.log.describe(each),
                "tone": BAD if is_conflict(each) else "",
            }
            for each in latest
        ]
        folder = str(self._futures.by_name[name].head.session.folder)
        title = folder if len(self._futures.by_name) == 1 else name
        return run.page_data.state(summary, query, latest) | {
            "name": title,
            "future": name,
            "folder": folder,
            "events": events,
        }
