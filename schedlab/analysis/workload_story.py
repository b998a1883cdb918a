"""Builds the story of one workload: its sizes, its shortfalls, and what happened to its nodes and pods."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kube_model.api import APISERVER, CONTROLLERS
from kube_model.duration import format_duration
from kube_model.objects import Obj
from schedlab.analysis.history import NEVER, History, PodHistory
from schedlab.analysis.panel import BAD, WARNING, Panel, Row
from schedlab.analysis.pod_story import problems_first
from schedlab.analysis.story import Line, Story, fault_line, shortened
from schedlab.analysis.workload_history import Resize, WorkloadHistory
from schedlab.analysis.workload_rows import describe_availability, describe_refusals, has_known_sizes, workload_tone
from schedlab.sentences import amounts, counted, describe_pod_event, node_change, some_of

#: Unless the story is asked for in full, it lists this many pods.
MAX_LISTED_PODS = 20
#: Events of one kind share a line if they happen within this time of the first.
GROUP_S = 5.0


class _Event(NamedTuple):
    """Something that happened to one pod or node. In `text`, SUBJECT stands for its name."""

    at: float
    actor: str
    text: str
    name: str
    tone: str
    uid: str = ""


_SUBJECT = "\0"


def workload_story(
    history: History, workload: WorkloadHistory, pods: list[PodHistory], summary: Obj, *, full: bool = False
) -> Story:
    """Build the story of `workload`, which has had `pods`. Shorten a long story, unless `full` is true."""
    figures = summary["workloads"].get(workload.name, {})
    resizes = workload.resizes if has_known_sizes(figures) else []
    lines = [
        *(Line(resize.at, workload.kind, _describe_resize(resize)) for resize in resizes),
        *_rollouts(workload, pods),
        *_faults(history, pods, figures),
        *_grouped(_node_events(history, pods), "node"),
        *_grouped(_pod_events(history, pods), "pod"),
    ]
    lines.sort(key=lambda line: line.at)
    # The shortfalls are few, and are never omitted.
    lines = [*(lines if full else shortened(lines)), *_shortfalls(workload, figures)]
    lines.sort(key=lambda line: line.at)
    facts = workload.kind
    if pods:
        facts += f"; its newest pod requests {amounts(pods[-1].requests)}"
    outcome = _job_outcome(workload) if workload.kind == "Job" else describe_availability(workload, summary)
    panels = [Panel("Admission", text) for text in describe_refusals(figures.get("refusals", ()))]
    return Story(
        title=workload.key,
        facts=facts,
        outcome=outcome,
        tone=BAD if workload.outcome == "Failed" else workload_tone(workload.name, summary),
        lines=lines,
        panels=[*_notes(workload, summary), *panels, _pods_panel(pods, full)],
    )


def listed_pods(pods: list[PodHistory]) -> list[PodHistory]:
    """Return the pods that a workload's story lists."""
    return sorted(pods, key=problems_first)[:MAX_LISTED_PODS]


def _job_outcome(job: WorkloadHistory) -> str:
    if job.outcome:
        return f"The Job is {job.outcome}."
    return "The Job has not finished." if job.exists else "The Job was deleted before it finished."


def _notes(workload: WorkloadHistory, summary: Obj) -> Iterator[Panel]:
    """Yield what the run's answer says of the workload, and a note if the story omits some shortfalls."""
    for line in summary["answer"]:
        if line["workload"] == workload.name:
            yield Panel("In short", line["text"])
    figures = summary["workloads"].get(workload.name, {})
    shortfalls = figures.get("shortfalls", ())
    told_s = sum((each["untilSeconds"] or summary["clockSeconds"]) - each["fromSeconds"] for each in shortfalls)
    if (untold_s := (figures.get("secondsBelowDesired") or 0) - told_s) > 0.001:
        yield Panel(
            "Other shortfalls", f"The story tells the worst. The others took {format_duration(untold_s)} in all."
        )


# The lines.


def _describe_resize(resize: Resize) -> str:
    if resize.after is None:
        return "was deleted"
    if resize.before is None:
        return f"was created, and wants {counted(resize.after, 'pod')}"
    return f"was scaled from {resize.before:,} to {resize.after:,}"


def _rollouts(workload: WorkloadHistory, pods: list[PodHistory]) -> Iterator[Line]:
    first_by_owner: dict[str, PodHistory] = {}
    for pod in pods:
        if pod.last and pod.last.created.owner:
            first_by_owner.setdefault(pod.last.created.owner, pod)
    for owner, pod in list(first_by_owner.items())[1:]:
        yield Line(pod.created_at, workload.kind, f"got the first pod of {owner}, in a rollout", uid=pod.uid)


def _shortfalls(workload: WorkloadHistory, figures: Obj) -> Iterator[Line]:
    if (full_at := figures.get("fullAtSeconds")) is not None:
        yield Line(full_at, workload.kind, "had all its replicas serving for the first time")
    for shortfall in figures.get("shortfalls", ()):
        start, end, down_s = shortfall["fromSeconds"], shortfall["untilSeconds"], shortfall["secondsDown"]
        length = "until the end" if end is None else f"for {format_duration(end - start)}"
        fewest = f"{shortfall['minServing']:,} of {shortfall['desired']:,}"
        text = f"was below desired {length}, with as few as {fewest} serving"
        if down_s:
            text += f". It was down for {format_duration(down_s)} of that time"
        yield Line(start, workload.kind, " ".join([f"{text}.", *shortfall["why"]]), BAD if down_s else WARNING)
        if end is not None:
            yield Line(end, workload.kind, "was no longer below desired")


def _faults(history: History, pods: list[PodHistory], figures: Obj) -> Iterator[Line]:
    """Yield the faults of a node while it had one of the pods, and those of the control plane during a shortfall."""
    periods = {f"node/{node}": [stay] for node, stay in _stays(pods).items()}
    shortfalls = [(each["fromSeconds"], each["untilSeconds"] or NEVER) for each in figures.get("shortfalls", ())]
    periods |= dict.fromkeys([APISERVER, CONTROLLERS, *history.state.shards], shortfalls)
    for records, actors in history.faults.begun_on(periods):
        began_at = records[0].at
        is_active = getattr(records[-1].event, "active", False)
        ended_at = NEVER if is_active else records[-1].at
        touched = (period for actor in actors for period in periods[actor])
        if any(start <= ended_at and began_at <= end for start, end in touched):
            yield from map(fault_line, records)


def _stays(pods: list[PodHistory]) -> dict[str, tuple[float, float]]:
    """Return for each node when the first of these pods came to it, and when the last one left."""
    stays: dict[str, tuple[float, float]] = {}
    for pod in pods:
        if pod.node:
            start, end = stays.get(pod.node, (NEVER, 0.0))
            stays[pod.node] = min(start, pod.bound.at), max(end, pod.ended.at)
    return stays


def _node_events(history: History, pods: list[PodHistory]) -> Iterator[_Event]:
    """Yield the changes of readiness and of taints of the nodes, while they had one of the pods."""
    for name, (start, end) in _stays(pods).items():
        for at, node, previous in history.nodes.get(name, ()):
            if previous and start <= at <= end and (previous.ready, previous.taints) != (node.ready, node.taints):
                text = f"wrote that {_SUBJECT} {node_change(previous, node)}"
                actor = "kubelet" if node.by.startswith("node/") else node.by
                yield _Event(at, actor, text, name, "" if node.ready else WARNING)


def _pod_events(history: History, pods: list[PodHistory]) -> Iterator[_Event]:
    for pod in pods:
        if eviction := pod.evicted:
            text = describe_pod_event(eviction.event, history.name_of, pod=_SUBJECT)
            yield _Event(eviction.at, eviction.actor, text, pod.name, WARNING, pod.uid)
        for conflict in pod.conflicts:
            yield _Event(conflict.at, "conflict", f"{_SUBJECT}: {conflict.reason}", pod.name, BAD, pod.uid)


def _grouped(events: Iterable[_Event], noun: str) -> Iterator[Line]:
    """Yield one line for the events that have the same text and are close in time."""
    groups_by_text: defaultdict[tuple[str, str], list[list[_Event]]] = defaultdict(list)
    for event in sorted(events, key=lambda event: event.at):
        groups = groups_by_text[event.actor, event.text]
        if not groups or event.at - groups[-1][0].at > GROUP_S:
            groups.append([])
        groups[-1].append(event)
    for groups in groups_by_text.values():
        for group in groups:
            first = group[0]
            names = dict.fromkeys(event.name for event in group)
            subject = f"{counted(len(names), noun)} ({some_of(names)})" if len(names) > 1 else first.name
            yield Line(first.at, first.actor, first.text.replace(_SUBJECT, subject, 1), first.tone, uid=first.uid)


# The pods.


def _pods_panel(pods: list[PodHistory], full: bool) -> Panel:
    if not pods:
        return Panel("Pods", "It has had no pod.")
    fates = Counter(pod.label for pod in pods)
    text = f"It has had {counted(len(pods), 'pod')}: " + "; ".join(f"{n:,} {fate}" for fate, n in fates.most_common())
    listed = sorted(pods, key=problems_first) if full else listed_pods(pods)
    text += "." if len(listed) == len(pods) else f". These are {len(listed)} of them, those with problems first."
    rows = []
    for pod in listed:
        times = [f"{at:.3f}s" if at < NEVER else "-" for at in (pod.created_at, pod.running_at, pod.ended.at)]
        rows.append(Row([pod.name, pod.label, pod.node or "-", *times], uid=pod.uid))
    return Panel("Pods", text, ["Pod", "State", "Node", "Created", "Running", "Ended"], rows, link_column=0)
