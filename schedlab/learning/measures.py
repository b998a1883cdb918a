"""Gives the figures of a finished run: those of its summary, and the lesson's measures from its trace."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from kube_model import trace
from kube_model.objects import Obj
from kube_model.shapes import suggest
from schedlab.analysis.history import History, PodHistory
from schedlab.analysis.replay import replay_attempts
from schedlab.analysis.stored_run import StoredRun
from schedlab.experiment.expectations import Expectation
from schedlab.inputs.errors import InputError
from schedlab.learning.lesson import Lesson
from schedlab.learning.outline import Measure
from schedlab.running.folder import EVENTS
from schedlab.running.trace_file import EVENT_TYPES, read_trace
from schedlab.session import Outcome
from schedlab.state.cluster_state import ClusterState
from schedlab.summary.paths import value_at
from schedlab_actors.messages import AnyRecord


class RunFigures:
    """The trace is read only if a measure is asked for, so the run's folder must still exist then."""

    def __init__(self, lesson: Lesson, outcome: Outcome) -> None:
        self.folder = outcome.folder
        self.summary = outcome.summary
        self._lesson = lesson
        self._details_by_pod: dict[str, list[trace.AttemptDetails]] = {}

    def value(self, path: str) -> float | None:
        if path in self._lesson.outline.measures:
            return self._measure(path)
        value: float | None = value_at(self.summary, path)
        return value

    def judge(self, expectation: Expectation) -> Obj:
        path = expectation.path
        return expectation.check({path: self._measure(path)} if path in self._lesson.outline.measures else self.summary)

    def times(self, event: str, pod: str = "", where: Obj | None = None) -> Iterator[float]:
        """Yield the time of each event with this name that is about `pod`, and whose fields match `where`."""
        uids = {history.uid for history in self._pods_named(pod)} if pod else None
        for record in self._records_by_type[EVENT_TYPES[event]]:
            if uids is not None and record.event.uid not in uids:
                continue
            if all(_matches(getattr(record.event, field), wanted) for field, wanted in (where or {}).items()):
                yield record.at

    def has_pod(self, name: str) -> bool:
        return bool(self._pods_named(name))

    def _measure(self, name: str) -> float | None:
        measure = self._lesson.outline.measures[name]
        if measure.score:
            return self._score(name, measure)
        where = measure.where | ({"node": measure.node} if measure.node else {})
        times = list(self.times(measure.event, measure.pod, where))
        if measure.count:
            return len(times)
        start = self._measure(measure.since) if measure.since else 0.0
        if not times or start is None:
            return None
        return round((min(times) if measure.first else max(times)) - start, 6)

    def _score(self, name: str, measure: Measure) -> float | None:
        """Return the node's weighted score in the pod's last scored attempt, or None if it was not among the best."""
        if measure.pod not in self._details_by_pod:
            run, pods = StoredRun(self.folder), self._pods_named(measure.pod)[:1]
            run.keep_records(self._history, {pod.uid for pod in pods})
            details, _ = replay_attempts(run, pods, requested=True)
            self._details_by_pod[measure.pod] = [attempt for attempt in details.values() if attempt.plugins]
        if not (attempts := self._details_by_pod[measure.pod]):
            return None
        attempt = attempts[-1]
        if (scores := dict(attempt.best).get(measure.node)) is None:
            return None
        by_plugin = dict(zip(attempt.plugins, scores, strict=True)) | {"total": sum(scores)}
        if measure.score not in by_plugin:
            place = self._lesson.locate(("measures", name, "score"))
            raise InputError(f'{place}: "{measure.score}" gave no score. {suggest(measure.score, by_plugin)}')
        return by_plugin[measure.score]

    def _pods_named(self, name: str) -> list[PodHistory]:
        """Return the pod with this name, or the pods of the workload with this name. A namespace is optional."""
        return [
            pod
            for pod in self._history.pods.values()
            if any(name in (key, key.partition("/")[2]) for key in (pod.key, pod.workload))
        ]

    @cached_property
    def _history(self) -> History:
        state = ClusterState()
        history = History(state)
        state.read(StoredRun(self.folder).records())
        return history

    @cached_property
    def _records_by_type(self) -> dict[type, list[AnyRecord]]:
        records = defaultdict(list)
        for record in read_trace(self.folder / EVENTS):
            records[type(record.event)].append(record)
        return records


def _matches(value: Any, wanted: Any) -> bool:
    """Compare a field of an event with `wanted`, in which * stands for any text. One item of a list is enough."""
    if isinstance(value, list):
        return any(_matches(item, wanted) for item in value)
    if isinstance(value, str):
        return fnmatchcase(value, str(wanted))
    return bool(value == wanted)
