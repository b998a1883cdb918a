"""Keeps the futures of a live run: the original, and the forks that its user has made by acting in the past.

Each future has a *head*, which is its own run. A head writes a run folder, and only goes forward. To show the past of
a future, a temporary copy repeats it.
"""

import itertools
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.live.page_data import PageData
from schedlab.session import Outcome
from schedlab.stepping.stepper import Moment, Stepper, moment_at
from schedlab_actors.messages import AnyRecord

ORIGINAL = "original"
FORKS = "forks"
#: Each future keeps a whole cluster in memory.
MAX_FORKS = 10


class ShownRun(Stepper):
    """A run that also collects what the page shows."""

    is_live = True

    def _add_observers(self) -> None:
        self.page_data = PageData(self.session, self.inspector)
        self.session.observers.append(self.page_data)


@dataclass
class Future:
    name: str
    head: ShownRun
    parent: str = ""
    forked_at: float = 0.0


def _order(moment: Moment) -> tuple[float, float]:
    return moment.seconds, math.inf if moment.record is None else moment.record


class Futures:
    def __init__(self, original: ShownRun) -> None:
        self.current = Future(ORIGINAL, original)
        self.by_name = {ORIGINAL: self.current}
        #: The page shows this run. It is the head of the current future, or a copy that is in its past.
        self.shown = original
        #: The page may also show another future, at the same time.
        self.compared: tuple[Future, ShownRun] | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="schedlab-")
        self._copy_numbers = itertools.count()

    @property
    def is_in_past(self) -> bool:
        return self.shown is not self.current.head

    # Moving the clock of the current future.

    def go_to(self, moment: Moment) -> None:
        self.shown = self._run_for(moment, self.current, self.shown)
        if self.shown.moment != moment:
            self.shown.go_to(moment)

    def step(self, matches: Callable[[AnyRecord], bool]) -> AnyRecord | None:
        head = self.current.head
        if self.is_in_past:
            record = self.shown.step(matches, until=head.moment.seconds)
            if record and self.shown.position <= head.position:
                self._return_to_head_if_there()
                return record
            self._show(head)
        return head.step(matches)

    def skip(self) -> tuple[float, str] | None:
        head = self.current.head
        if self.is_in_past:
            if change := self.shown.skip(until=head.moment.seconds):
                self._return_to_head_if_there()
                return change
            self._show(head)
        return head.skip()

    def _return_to_head_if_there(self) -> None:
        if _order(self.shown.moment) >= _order(self.current.head.moment):
            self._show(self.current.head)

    def _show(self, head: ShownRun) -> None:
        self._release(self.shown)
        self.shown = head

    def _run_for(self, moment: Moment, future: Future, in_use: ShownRun) -> ShownRun:
        """Return a run of the future that has not passed the moment. It replaces the one that is in use."""
        run = head = future.head
        if _order(head.moment) > _order(moment):
            if _order(in_use.moment) <= _order(moment):
                return in_use
            run = head.fork(moment, Path(self._scratch.name, str(next(self._copy_numbers))), head.submitted_count)
        self._release(in_use)
        return run

    def _release(self, run: ShownRun) -> None:
        if all(run is not future.head for future in self.by_name.values()):
            run.discard()

    # Forks.

    def submit(self, step: Step) -> tuple[float | None, list[str]]:
        """Add a step to the current future. In its past, make a fork for the step, and compare it with its parent."""
        if not self.is_in_past:
            if self.shown.session.has_ended:
                raise InputError("the run has ended. Rewind it, and then act.")
            return self.shown.submit(step)
        number = len(self.by_name)
        if number > MAX_FORKS:
            raise InputError(f"a live run can have {MAX_FORKS} forks. Act at the end of one, or start a new run.")
        parent, moment = self.current, self.shown.moment
        folder = self.by_name[ORIGINAL].head.session.folder / FORKS / str(number)
        head = parent.head.fork(moment, folder, parent.head.submitted_before(moment.seconds))
        try:
            answer = head.submit(step)
        except InputError:
            head.discard()
            raise
        self.compare_with("")
        self.compared = parent, self.shown  # This copy of the parent is at the right moment already.
        self.current = self.by_name[f"fork {number}"] = Future(f"fork {number}", head, parent.name, moment.seconds)
        self.shown = head
        return answer

    def switch_to(self, name: str) -> None:
        """Show another future, at the same time."""
        future, moment = self._named(name), moment_at(self.shown.moment.seconds)
        if self.compared and self.compared[0] is future:
            self.compared, self.shown = (self.current, self.shown), self.compared[1]
        elif future is not self.current:
            self._show(future.head)
        self.current = future
        if self.shown.moment.seconds != moment.seconds:
            self.go_to(moment)

    def compare_with(self, name: str) -> None:
        """Show another future beside the current one, or none if the name is ""."""
        future = self._named(name) if name else None
        if future is self.current:
            raise InputError("a future cannot be compared with itself. Choose another.")
        if self.compared:
            self._release(self.compared[1])
        self.compared = (future, future.head) if future else None

    def align_comparison(self) -> None:
        """Bring the future that is compared to the time that is shown. If that fails, compare with none."""
        if self.compared:
            future, run = self.compared
            moment = moment_at(self.shown.moment.seconds)
            if run.moment.seconds != moment.seconds:
                try:
                    run = self._run_for(moment, future, run)
                except InputError:
                    self.compare_with("")
                    raise
                self.compared = future, run
                run.go_to(moment)

    def _named(self, name: str) -> Future:
        if name not in self.by_name:
            raise InputError(f'there is no future "{name}". Use one of: {", ".join(self.by_name)}.')
        return self.by_name[name]

    def even_out(self) -> None:
        """Run every future to the latest time that one has reached, so that their folders can be compared."""
        latest = max(future.head.moment.seconds for future in self.by_name.values())
        for future in self.by_name.values():
            if future.head.moment.seconds < latest:
                future.head.go_to(Moment(latest))

    def stop(self) -> list[Outcome]:
        """End each future at its latest moment, and complete its folder. The original comes first."""
        self.compare_with("")
        self._show(self.current.head)
        self._scratch.cleanup()
        return [future.head.stop() for future in self.by_name.values()]
