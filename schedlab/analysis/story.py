"""Defines a story, which is the history of one pod, workload or node, and the parts that these kinds share."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct, field

from kube_model import trace
from kube_model.duration import format_duration
from schedlab.analysis.history import NEVER, History
from schedlab.analysis.panel import BAD, GOOD, WARNING, Panel
from schedlab.sentences import describe_fault
from schedlab_actors.messages import AnyRecord

# A shortened story keeps this many lines from its beginning and from its end.
FIRST_LINES = 20
LAST_LINES = 40


class Arrow(NamedTuple):
    """A sequence diagram draws a message as this arrow."""

    sender: str
    receiver: str
    is_watch_event: bool = False


class Line(Struct, omit_defaults=True):
    at: float
    actor: str
    text: str
    tone: str = ""
    arrow: Arrow | None = None
    panels: list[Panel] = []
    #: This is true if the panels explain the story's outcome, and so are shown by default.
    expanded: bool = field(default=False, name="telling")
    #: A page links the line to the story of the pod with this uid.
    uid: str = ""


class Story(Struct):
    title: str
    facts: str
    outcome: str
    tone: str
    lines: list[Line]
    #: These follow the lines.
    panels: list[Panel] = []
    #: A page links a pod's story to the story of this workload.
    workload: str = ""


Item = TypeVar("Item", bound=AnyRecord | Line)


def shortened(items: Sequence[Item]) -> list[Item | Line]:
    """Replace the middle of a long story with one line that says how many events are omitted."""
    omitted = len(items) - FIRST_LINES - LAST_LINES
    if omitted < 2:
        return list(items)
    gap = Line(items[FIRST_LINES].at, "", f"… {omitted:,} more events, which `schedlab story --all` shows")
    return [*items[:FIRST_LINES], gap, *items[-LAST_LINES:]]


def faults_affecting(history: History, actors: set[str], start: float = 0.0, end: float = NEVER) -> list[AnyRecord]:
    """Return the records of the faults that affected one of `actors` at some time from `start` to `end`."""
    records = history.faults.records_of(actors)
    ended_steps = {
        record.event.index
        for record in records
        if type(record.event) is trace.FaultChanged and not record.event.active and record.at < start
    }

    def is_in_period(record: AnyRecord) -> bool:
        if type(record.event) is trace.HostLost:
            return start <= record.at <= end
        return record.at <= end and record.event.index not in ended_steps

    return list(filter(is_in_period, records))


def fault_line(record: AnyRecord) -> Line:
    event = record.event
    text = describe_fault(event)
    if isinstance(event, trace.FaultChanged) and event.active and event.lag_s:
        text += f", with a lag of {format_duration(event.lag_s)}"
    return Line(record.at, "fault", text, WARNING)


def tone_of(event: object) -> str:
    match event:
        case trace.Rejected() | trace.BindRefused() | trace.OomKilled() | trace.PluginFailed() | trace.Expired():
            return BAD
        case trace.Evicted() | trace.Forgotten() | trace.Attempted(node=""):
            return WARNING
        case trace.PodChanged(ready=True, terminating=False):
            return GOOD
    return ""
