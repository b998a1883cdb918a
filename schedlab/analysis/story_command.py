"""Implements `schedlab story`: finds a pod, workload or node by its name, and writes its story as text."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from kube_model.shapes import nearest
from schedlab.analysis.history import History, PodHistory
from schedlab.analysis.node_story import node_story
from schedlab.analysis.panel import BAD, GOOD, WARNING, Panel
from schedlab.analysis.pod_story import pod_story, problems_first
from schedlab.analysis.replay import replay_attempts
from schedlab.analysis.stored_run import StoredRun
from schedlab.analysis.story import Story
from schedlab.analysis.workload_rows import worst_first
from schedlab.analysis.workload_story import workload_story
from schedlab.inputs.errors import InputError
from schedlab.sentences import some_of
from schedlab.state.cluster_state import ClusterState
from schedlab.terminal import Styled, printable, table

#: Several pods can have one name in turn, as in a StatefulSet. The command shows the last ones.
MAX_PODS_WITH_ONE_NAME = 5
#: A misspelt name is compared with this many workloads, nodes and pods.
MAX_SPELLING_CANDIDATES = 5000
#: A name may begin with one of these kinds, as in `deployment/web`.
_KINDS = ("pod", "pods", "deployment", "job", "statefulset", "daemonset", "replicaset", "replicationcontroller")
_STYLES = {BAD: "red", WARNING: "yellow", GOOD: "green", "": ""}
_PANEL_MARGIN = " " * 12 + "│ "


def story_lines(run: StoredRun, name: str, *, full: bool = False, replay: bool | None = None) -> Iterator[Styled]:
    """Yield the story of the pod, workload or node `name`. `full` is the flag --all, and `replay` is --replay."""
    for sentence in run.incompleteness():
        yield f"{sentence}\n", "bold red"
    state = ClusterState()
    history = History(state)
    state.read(run.records())
    pods = _pods_named(history, name)
    note = ""
    if len(pods) > MAX_PODS_WITH_ONE_NAME:
        note = f"{len(pods):,} pods have had this name. These are the last {MAX_PODS_WITH_ONE_NAME}."
        pods = pods[-MAX_PODS_WITH_ONE_NAME:]
    if pods:
        yield from _pod_stories(run, history, pods, note, full=full, replay=replay)
        return
    if name.removeprefix("node/") in history.nodes:
        yield from _story_as_text(node_story(history, name.removeprefix("node/"), run.records(), full=full), full)
        return

    if names := worst_first(_workloads_named(history, name), run.summary):
        if len(names) > 1:
            yield f"{len(names):,} workloads have such a name: {some_of(names)}. This is the worst of them.\n", "dim"
        pods = history.pods_by_workload()[names[0]]
        story = workload_story(history, history.workloads.by_name[names[0]], pods, run.summary, full=full)
        yield from _story_as_text(story, full)
        note = "\nThis is the story of one of its pods."
    else:
        pods = _pods_with_prefix(history, name)
        if len(pods) > 1:
            note = f"{len(pods):,} pods are named {_split_kind(name)[1]}-…. This is one of them."
    if pods:
        yield from _pod_stories(run, history, [min(pods, key=problems_first)], note, full=full, replay=replay)


def story_text(folder: Path, name: str) -> str:
    """Return what `schedlab story` prints for the pod, workload or node `name`, as plain text."""
    return "\n".join(printable(text) for text, _ in story_lines(StoredRun(folder), name))


def _pod_stories(
    run: StoredRun, history: History, pods: list[PodHistory], note: str, *, full: bool, replay: bool | None
) -> Iterator[Styled]:
    run.keep_records(history, {pod.uid for pod in pods})
    details, replay_note = replay_attempts(run, pods, replay)
    if note:
        yield f"{note}\n", "dim"
    for index, pod in enumerate(pods):
        if index > 0:
            yield "", ""
        yield from _story_as_text(pod_story(history, pod, details, full=full), full)
    if replay_note:
        yield f"\n{replay_note}", "dim"
    if pods[-1].is_waiting_for_node:
        command = shlex.join(["schedlab", "explain", "-f", str(run.folder), pods[-1].key])
        yield f"\nTo see what would make the pod fit, run: {command}", ""


def _story_as_text(story: Story, expand_all: bool) -> Iterator[Styled]:
    yield f"{story.title} ({story.facts})", "bold"
    yield f"{story.outcome}\n", _STYLES[story.tone]
    width = max((len(line.actor) for line in story.lines), default=0)
    for line in story.lines:
        yield f"{line.at:9.3f}s  {line.actor:{width}}  {line.text}", _STYLES[line.tone]
        if line.expanded or expand_all:
            for text, style in _panels_as_text(line.panels):
                yield (_PANEL_MARGIN + text).rstrip(), style
    if story.panels:
        yield "", ""
        yield from _panels_as_text(story.panels)


def _panels_as_text(panels: list[Panel]) -> Iterator[Styled]:
    for index, panel in enumerate(panels):
        if index > 0:
            yield "", ""
        yield f"{panel.title}: {panel.text}" if panel.text else panel.title, "bold"
        if panel.rows:
            lines = table([panel.headings, *(row.cells for row in panel.rows)])
            yield from zip(lines, ["dim", *(_STYLES[row.tone] for row in panel.rows)], strict=True)


# Finding what a name means.


def _split_kind(name: str) -> tuple[str, str]:
    """Return the kind that a name begins with, in lower case, and the rest. The kind is "" if there is none."""
    kind, _, rest = name.partition("/")
    return (kind.lower(), rest) if rest and kind.lower() in _KINDS else ("", name)


def _pods_named(history: History, name: str) -> list[PodHistory]:
    """Return the pods that have had this name. A node's name, or one such as `deployment/web`, gives none."""
    kind, bare_name = _split_kind(name)
    if kind not in ("", "pod", "pods") and _workloads_named(history, name):
        return []
    pods = history.pods.values()
    matches = [pod for pod in pods if {name, bare_name} & {pod.name, pod.key, pod.uid}]
    if not matches and name.removeprefix("node/") not in history.nodes:
        matches = [pod for pod in pods if pod.key.endswith(f"/{bare_name}")]
    if len(keys := sorted({pod.key for pod in matches})) > 1:
        raise InputError(f'several pods are called "{name}". Name one of {", ".join(keys[:5])}.')
    return matches


def _workloads_named(history: History, name: str) -> list[str]:
    """Return the workloads with this name: in the default namespace, or else in any, or else those of such a load."""
    kind, bare_name = _split_kind(name)
    workloads = history.workloads.by_name
    if name in workloads:
        return [name]
    escaped = re.escape(bare_name)
    of_kind = [workload for workload in workloads.values() if kind in ("", workload.kind.lower())]
    for pattern in (f"(default/)?{escaped}", f".+/{escaped}", rf"(.+/)?{escaped}-\d+"):
        if matches := [workload.name for workload in of_kind if re.fullmatch(pattern, workload.key)]:
            return matches
    return []


def _pods_with_prefix(history: History, name: str) -> list[PodHistory]:
    """Return the pods whose names begin with `name` and a dash, such as those of one ReplicaSet of a Deployment."""
    _, bare_name = _split_kind(name)
    pods = [pod for pod in history.pods.values() if pod.key.startswith(f"{bare_name}-") or f"/{bare_name}-" in pod.key]
    if not pods:
        raise InputError(f'the run has no pod, workload or node "{name}".{_suggestion(history, bare_name)}')
    return pods


def _suggestion(history: History, name: str) -> str:
    """Return a sentence that begins with a space and offers a name that exists, or "" if there is none."""
    pods = list(history.pods.values())
    node_names = list(history.nodes)[:MAX_SPELLING_CANDIDATES]
    pod_names = [pod.name for pod in pods[:MAX_SPELLING_CANDIDATES]]
    workloads = list(history.workloads.by_name.values())[:MAX_SPELLING_CANDIDATES]
    workload_names = [workload.key if "/" in name else workload.key.partition("/")[2] for workload in workloads]
    if similar := nearest(name, [*workload_names, *node_names, *pod_names]):
        return f' Did you mean "{similar}"?'
    if pods:
        return f' One of its pods is "{min(pods, key=problems_first).name}".'
    return ""
