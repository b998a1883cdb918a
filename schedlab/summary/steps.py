"""Measures when each named step began, and how long it took."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from kube_model import trace
from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.sentences import some_of
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.answer import INFO, WARNING, answer_line
from schedlab.summary.histogram import rounded
from schedlab_actors.messages import AnyRecord

#: The answer gives the lengths of the steps with these actions. The others take no time, or the time that they state.
_OPERATIONS = ("drain", "resize", "upgrade", "rollout")
MAX_TOLD = 5


class _Step(Struct):
    description: str = ""
    began_at: float | None = None
    ended_at: float | None = None
    refusal: str = ""

    @property
    def finished(self) -> bool:
        return self.ended_at is not None and not self.refusal

    def seconds(self, now: float) -> float | None:
        if self.began_at is None:
            return None
        return max(0.0, (now if self.ended_at is None else self.ended_at) - self.began_at)

    @property
    def action(self) -> str:
        return self.description.partition(" ")[0]


class Steps:
    def __init__(self, state: ClusterState, names: Iterable[str]) -> None:
        self._by_name = {name: _Step() for name in names}
        self._by_index: dict[int, _Step] = {}
        state.subscribe(
            {trace.StepBegan: self._on_began, trace.StepEnded: self._on_ended, trace.StepRefused: self._on_refused}
        )

    def figures(self, now: float, names: Iterable[str] | None = None) -> Obj:
        """Return the figures of the steps with these names, or of all steps."""
        steps = self._by_name
        if names is not None:
            steps = {name: steps[name] for name in names if name in steps}
        return {
            name: {
                "startedAtSeconds": rounded(step.began_at),
                "seconds": rounded(step.seconds(now)),
                "finished": int(step.finished),
            }
            for name, step in steps.items()
        }

    def tells(self, refusal: str) -> bool:
        """Return whether the answer's lines about steps have this message."""
        return any(step.refusal == refusal and not step.finished for step in self._by_name.values())

    def trouble(self, now: float) -> Iterator[Obj]:
        """Yield a line for each step that has not finished. A fault may last until the end."""
        for name, step in self._by_name.items():
            if step.began_at is not None and not step.finished and (step.action != "fault" or step.refusal):
                length = format_duration(step.seconds(now) or 0)
                what = f"had not finished after {length}" if step.ended_at is None else f"gave up after {length}"
                why = step.refusal.rstrip(".") or step.description
                yield answer_line(
                    WARNING, f"The step {name} began at {format_duration(step.began_at)}, and {what}: {why}."
                )

    def lengths(self) -> Iterator[Obj]:
        lengths = [
            f"{name} ({step.description}) took {format_duration(step.seconds(0.0) or 0)}"
            for name, step in self._by_name.items()
            if step.finished and step.action in _OPERATIONS
        ]
        if lengths:
            yield answer_line(INFO, f"The step {some_of(lengths, MAX_TOLD)}.")

    def _on_began(self, record: AnyRecord) -> None:
        event = record.event
        if event.name:
            self._by_index[event.index] = step = self._by_name.setdefault(event.name, _Step())
            step.began_at, step.description = record.at, event.description

    def _on_ended(self, record: AnyRecord) -> None:
        self._by_index[record.event.index].ended_at = record.at

    def _on_refused(self, record: AnyRecord) -> None:
        if step := self._by_index.get(record.event.index):
            step.refusal = step.refusal or record.event.message
