"""Implements `schedlab story`: finds a pod or node by its name, and writes its story as text."""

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
from schedlab.inputs.errors import InputError
from schedlab.state.cluster_state import ClusterState
from schedlab.terminal import Styled, printable, table

#: Several pods can have one name in turn, as in a StatefulSet. The command shows the last ones.
MAX_PODS_WITH_ONE_NAME = 5
#: A misspelt name is compared with this many nodes and this many pods.
MAX_SPELLING_CANDIDATES = 5000
#: A name may begin with one of these kinds, as in `deployment/web`.
_KINDS = ("pod", "pods", "deployment", "job", "statefulset", "daemonset", "replicaset")
_STYLES = {BAD: "red", WARNING: "yellow", GOOD: "green", "": ""}
_PANEL_MARGIN = " " * 12 + "│ "


def story_lines(run: StoredRun, name: str, *, full: bool = False, replay: bool | None = None) -> Iterator[Styled]:
    """Yield the story of the pod, workload or node `name`. `full` is the flag --all, and `replay` is --replay."""
    state = ClusterState()
    history = History(state)
    state.read(run.records())
    pods, selection_note = _find_pods(history, name)
    if not pods:
        yield from _story_as_text(node_story(history, name.removeprefix("node/"), run.records(), full=full), full)
        return

    run.keep_records(history, {pod.uid for pod in pods})
    details, replay_note = replay_attempts(run, pods, replay)
    if selection_note:
        yield f"{selection_note}\n", "dim"
    for index, pod in enumerate(pods):
        if index > 0:
            yield "", ""
        yield from _story_as_text(pod_story(history, pod, details, full=full), full)
    if replay_note:
        yield f"\n{replay_note}", "dim"
    if pods[-1].is_waiting_for_node:
        command = shlex.join(["schedlab", "explain", "-f", str(run.folder), pods[-1].key])
        yield f"\nTo see what would make the pod fit, run: {command}", ""


def story_text(folder: Path, name: str) -> str:
    """Return what `schedlab story` prints for the pod, workload or node `name`, as plain text."""
    return "\n".join(printable(text) for text, _ in story_lines(StoredRun(folder), name))


def _story_as_text(story: Story, expand_all: bool) -> Iterator[Styled]:
    yield f"{story.title} ({story.facts})", "bold"
    yield f"{story.outcome}\n", _STYLES[story.tone]
    width = max((len(line.actor) for line in story.lines), default=0)
    for line in story.lines:
        yield f"{line.at:9.3f}s  {line.actor:{width}}  {line.text}", _STYLES[line.tone]
        if line.expanded or expand_all:
            for text, style in _panels_as_text(line.panels):
                yield (_PANEL_MARGIN + text).rstrip(), style


def _panels_as_text(panels: list[Panel]) -> Iterator[Styled]:
    for index, panel in enumerate(panels):
        if index > 0:
            yield "", ""
        yield f"{panel.title}: {panel.text}" if panel.text else panel.title, "bold"
        if panel.rows:
            lines = table([panel.headings, *(row.cells for row in panel.rows)])
            yield from zip(lines, ["dim", *(_STYLES[row.tone] for row in panel.rows)], strict=True)


def _find_pods(history: History, name: str) -> tuple[list[PodHistory], str]:
    """Return the pods that `name` refers to, and a note if they are a selection.

    A node's name gives no pods. A workload's name gives one of its pods, if possible one with a problem.
    """
    kind, _, rest = name.partition("/")
    bare_name = rest if kind.lower() in _KINDS else name
    pods = history.pods.values()

    matches = [pod for pod in pods if {name, bare_name} & {pod.name, pod.key, pod.uid}]
    if not matches and name.removeprefix("node/") in history.nodes:
        return [], ""
    if not matches:
        matches = [pod for pod in pods if pod.key.endswith(f"/{bare_name}")]
    if len(keys := sorted({pod.key for pod in matches})) > 1:
        raise InputError(f'several pods are called "{name}". Name one of {", ".join(keys[:5])}.')
    if len(matches) > MAX_PODS_WITH_ONE_NAME:
        note = f"{len(matches):,} pods have had this name. These are the last {MAX_PODS_WITH_ONE_NAME}."
        return matches[-MAX_PODS_WITH_ONE_NAME:], note
    if matches:
        return matches, ""

    workload_pods = [pod for pod in pods if pod.key.startswith(f"{bare_name}-") or f"/{bare_name}-" in pod.key]
    if not workload_pods:
        raise InputError(f'the run has no pod or node "{name}".{_suggestion(history, bare_name)}')
    if len(workload_pods) == 1:
        return workload_pods, ""
    note = f"{len(workload_pods):,} pods are named {bare_name}-…. This is one of them."
    return [min(workload_pods, key=problems_first)], note


def _suggestion(history: History, name: str) -> str:
    """Return a sentence that begins with a space and offers a name that exists, or "" if there is none."""
    pods = list(history.pods.values())
    node_names = list(history.nodes)[:MAX_SPELLING_CANDIDATES]
    pod_names = [pod.name for pod in pods[:MAX_SPELLING_CANDIDATES]]
    if similar := nearest(name, [*node_names, *pod_names]):
        return f' Did you mean "{similar}"?'
    if pods:
        return f' One of its pods is "{min(pods, key=problems_first).name}".'
    return ""
