"""This module keeps the faults of the nodes of one kubelet host."""

from collections.abc import Collection

from kubelet_fake.signals import NodeFault


class NodeFaults:
    def __init__(self) -> None:
        self._by_node: dict[str, dict[int, NodeFault]] = {}
        self._nodes_by_fault: dict[int, set[str]] = {}
        #: These are the active faults of whole zones and pools.
        self.of_groups: dict[int, NodeFault] = {}

    def on(self, node: str) -> Collection[NodeFault]:
        return self._by_node.get(node, {}).values()

    def effects_on(self, node: str) -> list[str]:
        return [fault.effect for fault in self.on(node)]

    def has(self, node: str, fault: NodeFault) -> bool:
        return fault.id in self._by_node.get(node, ())

    def nodes_with(self, fault: NodeFault) -> list[str]:
        return sorted(self._nodes_by_fault.get(fault.id, ()))

    def silent_nodes(self) -> tuple[str, ...]:
        return tuple(node for node in self._by_node if any(fault.stops_heartbeats for fault in self.on(node)))

    def can_register(self, labels: dict[str, str]) -> bool:
        """Return whether a new machine with these labels could reach the API server."""
        return not any(fault.stops_heartbeats and fault.covers_group_of(labels) for fault in self.of_groups.values())

    def apply(self, node: str, fault: NodeFault) -> None:
        """Begin or end `fault` on one node."""
        faults = self._by_node.setdefault(node, {})
        if fault.active:
            faults[fault.id] = fault
            self._nodes_by_fault.setdefault(fault.id, set()).add(node)
        else:
            del faults[fault.id]
            self._remove_from_fault(node, fault.id)
        if not faults:
            del self._by_node[node]

    def remove_node(self, node: str) -> Collection[NodeFault]:
        """Forget a node, and return the faults that it had."""
        faults = self._by_node.pop(node, {})
        for fault_id in faults:
            self._remove_from_fault(node, fault_id)
        return faults.values()

    def _remove_from_fault(self, node: str, fault_id: int) -> None:
        self._nodes_by_fault[fault_id].remove(node)
        if not self._nodes_by_fault[fault_id]:
            del self._nodes_by_fault[fault_id]
