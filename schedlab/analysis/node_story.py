"""Builds the story of one node: its changes, its pods and its faults."""

from collections.abc import Iterable

from kube_model import trace
from schedlab.analysis.history import NEVER, History
from schedlab.analysis.panel import BAD, GOOD
from schedlab.analysis.story import Line, Story, fault_line, faults_affecting, shortened, tone_of
from schedlab.sentences import amounts, counted, describe_pod_event, node_change
from schedlab_actors.messages import AnyRecord

_EVENTS_WITH_NODE = (
    trace.PodBound,
    trace.BindRefused,
    trace.Nominated,
    trace.Evicted,
    trace.PoolResized,
    trace.ScaleUpFailed,
)


def node_story(history: History, name: str, records: Iterable[AnyRecord], *, full: bool = False) -> Story:
    """Build the story of the node `name` from the run's `records`. Shorten a long story, unless `full` is true."""
    versions = history.nodes[name]
    lines = [
        Line(version.at, version.node.by, f"wrote that the node {node_change(version.previous, version.node)}")
        for version in versions
    ]
    lines += [_line(history, record) for record in records if _is_about_node(record, name)]
    lines += map(fault_line, faults_affecting(history, {f"node/{name}"}))
    lines.sort(key=lambda line: line.at)

    node = versions[-1].node
    facts = f"{amounts(node.allocatable)} allocatable"
    if node.zone:
        facts += f"; zone {node.zone}"
    return Story(
        title=f"node/{name}",
        facts=facts,
        outcome=_outcome(history, node),
        tone=GOOD if node.ready else BAD,
        lines=lines if full else shortened(lines),
    )


def _is_about_node(record: AnyRecord, name: str) -> bool:
    event = record.event
    if type(event) is trace.ObjectWritten:
        return event.kind == "Node" and event.key == name
    if type(event) in _EVENTS_WITH_NODE:
        return bool(event.node == name)
    return record.actor == f"node/{name}" and hasattr(event, "uid")


def _line(history: History, record: AnyRecord) -> Line:
    event = record.event
    if type(event) is trace.ObjectWritten:
        text = f"deleted the node (requested by {event.by})"
    elif type(event) is trace.PoolResized:
        verb = "requested" if event.change > 0 else "removed"
        text = f"{verb} the node: {event.reason}"
    elif type(event) is trace.ScaleUpFailed:
        text = "gave up on the node, which had not come up"
    else:
        text = describe_pod_event(event, history.name_of, pod=history.name_of(event.uid))
    return Line(record.at, record.actor, text, tone_of(event))


def _outcome(history: History, node: trace.NodeWritten) -> str:
    name = node.node
    if name not in history.state.nodes:
        return "The node was deleted."
    pod_count = sum(1 for pod in history.on_node[name].values() if pod.node == name and pod.ended.at == NEVER)
    text = f"The node is {'Ready' if node.ready else 'not Ready'} and has {counted(pod_count, 'pod')}."
    if node.taints:
        text += f" Its taints: {', '.join(node.taints)}."
    return text
