"""Records the faults of nodes. A page shows them from their first moment, long before Kubernetes notices them."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from kube_model import trace
from kube_model.duration import format_duration
from schedlab.analysis.history import History
from schedlab.analysis.node_changes import describe_nodes
from schedlab.analysis.node_map import NodeMap
from schedlab.analysis.panel import WARNING, Row
from schedlab.sentences import counted
from schedlab_actors.messages import AnyRecord

MAX_FINDINGS = 5
#: These kinds of fault can stop a node's heartbeats. The words go between "a fault" and the nodes.
_VERBS = {
    "partition": "cut off",
    "powerOff": "switched off",
    "crash": "stopped the kubelet of",
    "pause": "paused the kubelet of",
}


class _NodeFault(Struct):
    kind: str
    text: str
    began_at: float
    ended_at: float | None = None
    #: This has every node that has had the fault.
    zone_by_node: dict[str, str] = {}
    #: These nodes have the fault now.
    nodes: set[str] = set()
    #: This is the first time during the fault at which one of its nodes was not Ready.
    not_ready_at: float | None = None


class NodeFaults:
    def __init__(self, history: History, node_map: NodeMap) -> None:
        self._state = state = history.state
        self._steps = history.steps
        self._node_map = node_map
        #: Both are by the index of the fault's step.
        self._faults: dict[int, _NodeFault] = {}
        self._in_force: dict[int, _NodeFault] = {}
        #: This has the faults that each node has now, by the index of their step.
        self._on: defaultdict[str, dict[int, _NodeFault]] = defaultdict(dict)
        state.subscribe({trace.FaultChanged: self._on_fault_changed})
        state.node_listeners.append(self._on_node)

    def findings(self, *, newest_first: bool = False) -> Iterator[Row]:
        """Yield a row for each of a few faults. Those that are still in force come first."""
        faults = sorted(self._faults.values(), key=lambda fault: fault.began_at, reverse=newest_first)
        faults.sort(key=lambda fault: fault.ended_at is not None)
        for fault in faults[:MAX_FINDINGS]:
            yield Row([self._describe(fault)], WARNING if fault.ended_at is None else "")
        if len(faults) > MAX_FINDINGS:
            yield Row([f"Nodes had {counted(len(faults) - MAX_FINDINGS, 'more fault')}."])

    def _describe(self, fault: _NodeFault) -> str:
        what = f"{_VERBS.get(fault.kind, 'began on')} {describe_nodes(fault.zone_by_node)}"
        sentences = [f"At {format_duration(fault.began_at)}, a fault {what}: {fault.text}."]
        if fault.ended_at is not None:
            sentences.append(f"It ended at {format_duration(fault.ended_at)}.")
        if fault.kind in _VERBS:
            sentences.append(self._describe_readiness(fault))
        return " ".join(filter(None, sentences))

    def _describe_readiness(self, fault: _NodeFault) -> str:
        """Say for how long the API server has shown the nodes as Ready in spite of the fault."""
        them = "the node" if len(fault.zone_by_node) == 1 else "them"
        if ready := sum(1 for name in fault.nodes if self._state.nodes[name].ready):
            which = them if ready == len(fault.zone_by_node) else f"{ready:,} of them"
            return f"The API server still shows {which} as Ready."
        if fault.not_ready_at is None:
            return f"The API server never showed {them} as NotReady during the fault."
        if fault.not_ready_at > fault.began_at:
            return f"The API server showed {them} as Ready until {format_duration(fault.not_ready_at)}."
        return ""

    def _on_fault_changed(self, record: AnyRecord) -> None:
        event = record.event
        if event.active:
            names = [actor.removeprefix("node/") for actor in event.actors if actor.startswith("node/")]
            for node in filter(None, map(self._state.nodes.get, names)):
                self._begin(record, node)
        elif fault := self._in_force.pop(event.index, None):
            fault.ended_at = record.at
            for name in fault.nodes:
                del self._on[name][event.index]
                self._node_map.set_fault(record.at, name, has_fault=bool(self._on[name]))
            fault.nodes = set()

    def _begin(self, record: AnyRecord, node: trace.NodeWritten) -> None:
        event = record.event
        if event.index not in self._faults:
            text = self._steps.texts.get(event.index, event.kind)
            self._faults[event.index] = self._in_force[event.index] = _NodeFault(event.kind, text, record.at)
        if fault := self._in_force.get(event.index):
            fault.zone_by_node[node.node] = node.zone
            fault.nodes.add(node.node)
            self._on[node.node][event.index] = fault
            self._node_map.set_fault(record.at, node.node, has_fault=True)
            if not node.ready and fault.not_ready_at is None:
                fault.not_ready_at = record.at

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        if old and new is None:
            for fault in self._on.pop(old.node, {}).values():
                fault.nodes.discard(old.node)
        elif new and not new.ready:
            for fault in self._on.get(new.node, {}).values():
                if fault.not_ready_at is None:
                    fault.not_ready_at = record.at
