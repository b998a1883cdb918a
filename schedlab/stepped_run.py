"""The public class `schedlab.Session`, with which Python code pauses, steps and forks a run."""

import os
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from kube_model.duration import format_duration
from schedlab.api import Experiment, Result, plan_from_arguments, result_of
from schedlab.experiment.fields import read_duration
from schedlab.experiment.load import validated
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.inputs.python_values import plain_value
from schedlab.stepping.stepper import START, Cancelled, Moment, Stepper, moment_at

T = TypeVar("T")

#: In a thread that moves a run, `_mover.is_interrupted` is an Event that Ctrl-C sets.
_mover = threading.local()


class Session:
    """A run on sim that you move by hand. Looking into it and stepping it change nothing in the run.

    The arguments are those of `schedlab.run`. The clock begins at 0, before the timeline's first step.
    """

    def __init__(
        self,
        experiment: Experiment = None,
        *,
        seed: int | None = None,
        settings: Mapping[str, Any] | None = None,
        out: str | os.PathLike[str] | None = None,
    ) -> None:
        plan = plan_from_arguments(experiment, None, seed, settings)
        if reason := plan.why_clock_is_fixed:
            raise InputError(
                f"{plan.source.name}: a Session cannot pause this run. {reason} Use `schedlab.run`, or a run on sim "
                "that has no real components and no `mqtt`."
            )

        def start(folder: Path) -> Stepper:
            stepper = Stepper(plan, folder, between_slices=_stop_if_interrupted)
            stepper.go_to(START)
            return stepper

        self._open(start, out)

    def _open(self, start: Callable[[Path], Stepper], out: str | os.PathLike[str] | None) -> None:
        # A notebook may change its working directory while the session is open.
        folder = Path(out).absolute() if out else Path(tempfile.mkdtemp(prefix="schedlab-"))
        self._is_temporary = not out
        self._result: Result | None = None
        self._lock = threading.Lock()
        try:
            self._stepper = self._call(lambda: start(folder))
        except BaseException:
            if not out:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        # This ends a run that nobody has finished.
        self._close = weakref.finalize(self, self._stepper.stop if out else self._stepper.discard)
        self._raise_failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop a run that was not finished. If it has an `out`, that folder is complete, and replays to this time."""
        self._call(self._close)

    def __repr__(self) -> str:
        state = "finished" if self._result else "paused" if self._close.alive else "closed"
        return f"<Session: {state} at {format_duration(self.now)}>"

    @property
    def now(self) -> float:
        """Return the time on the run's clock, in seconds."""
        return self._stepper.moment.seconds

    def run_until(self, seconds: float | str) -> None:
        """Run until everything that is due by this time has happened, or until the experiment's `duration` is over."""
        self._require_open()
        target = self._seconds(seconds, "seconds")
        if target < self.now:
            raise InputError(f"seconds: the clock is at {self.now:.6f} already. To go back, use fork(at={target}).")
        self._call(lambda: self._stepper.go_to(Moment(target)))
        self._raise_failure()

    def step(self, *, pod: str | None = None, event: str | None = None) -> dict[str, Any] | None:
        """Run to the next scheduling event, and return it. Return None if the run has none left.

        `pod` names a pod or a workload that the event must be about. `event` is an event's name, or "conflict".
        """
        self._require_open()
        stepper = self._stepper
        matches = stepper.log.matcher(event=_text(event, "event"), pod=_text(pod, "pod"))
        if pod:
            stepper.check_pod_name(pod)
        record = self._call(lambda: stepper.step(matches))
        self._raise_failure()
        return msgspec.to_builtins(stepper.log.as_dict(record)) if record else None

    def shard(self, index: int) -> dict[str, Any]:
        """Return a shard's queues, assumed pods, binds in flight and last decision, and its view of each node."""
        self._require_open()
        count = self._stepper.session.experiment.scheduler.shards
        index = plain_value(index, "index")
        if type(index) is not int or not 0 <= index < count:
            fix = f"Use a number from 0 to {count - 1}." if count else "The experiment has no shards."
            raise InputError(f"index: there is no shard {index!r}. {fix}")
        inspector = self._stepper.inspector
        return inspector.shard(index) | {"nodes": inspector.nodes(index)}

    def submit(self, step: Mapping[str, Any]) -> float | None:
        """Add a timeline step, and return its time: the next millisecond, unless the step has a later `at`.

        The time is None if the step comes `after` one that has not ended.
        """
        self._require_open()
        if self._stepper.session.has_ended:
            raise InputError(f"the run has ended, at {self.now:g}s. To act before that, use fork(at=SECONDS).")
        checked = validated(Step, plain_value(step, "step"), lambda path: "the step")
        at, problems = self._stepper.submit(checked)
        if 0 < checked.at < self.now - 1e-9 and not checked.after:
            problems.append(f"the step's time has passed, so it happens now. To go back, use fork(at={checked.at}).")
        for problem in problems:
            warnings.warn(problem, stacklevel=2)
        return at

    def fork(self, *, at: float | str | None = None, out: str | os.PathLike[str] | None = None) -> "Session":
        """Return a new session that has the same past. From then on, neither affects the other.

        With `at`, it goes back to that time, and has only the steps that were submitted before it.
        """
        if not self._result:
            self._require_open()
        stepper = self._stepper
        moment, step_count = stepper.moment, stepper.submitted_count
        if at is not None:
            seconds = self._seconds(at, "at")
            if seconds > self.now:
                fix = "The run ended there, so choose an earlier time." if self._result else "Use run_until first."
                raise InputError(f"at: the clock is at {self.now:.6f}, before that time. {fix}")
            moment, step_count = moment_at(seconds), stepper.submitted_before(seconds)
        other = object.__new__(type(self))
        other._open(lambda folder: stepper.fork(moment, folder, step_count), out)
        return other

    def finish(self) -> Result:
        """Run to the end, and return the result."""
        if self._result is None:
            self._require_open()
            outcome = self._call(self._stepper.finish)
            self._result = result_of(outcome, is_temporary=self._is_temporary)
            self._close.detach()
        return self._result

    def _seconds(self, value: object, name: str) -> float:
        """Read a time. One that differs from `now` only by rounding means now."""
        try:
            seconds = read_duration(plain_value(value, name))
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
        return self.now if abs(seconds - self.now) < 1e-9 else seconds

    def _require_open(self) -> None:
        if self._result:
            raise InputError("this session has finished. To go back into its run, use fork(at=SECONDS).")
        if not self._close.alive:
            raise InputError("this session was closed at the end of its `with` block. Open a new one.")

    def _raise_failure(self) -> None:
        if failure := self._stepper.session.failure:
            raise failure

    def _call(self, work: Callable[[], T]) -> T:
        """Call `work` on a thread of its own, so that Ctrl-C pauses the run and cannot break it."""
        is_interrupted = threading.Event()

        def call() -> T:
            _mover.is_interrupted = is_interrupted
            with self._lock:
                return work()

        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(call).result()
            finally:
                is_interrupted.set()


def _stop_if_interrupted() -> None:
    if _mover.is_interrupted.is_set():
        raise Cancelled


def _text(value: object, name: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{name}: {value!r} is not a name. Pass text.")
    return value or ""
