import numpy as np

from kube_model.pod import HostPort, Pod, PodSpec
from scheduler_shard.cache.aggregates import PORT_LABEL, Label, PodMetric
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

PORT_CONFLICT = Rejection("node(s) didn't have free ports for the requested pod ports")


class UsesPort(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods that use a host port that conflicts with `port`."""

    port: HostPort

    def value(self, pod: Pod) -> int:
        return any(map(self.port.conflicts, pod.spec.host_ports))

    def index_labels(self) -> list[Label]:
        return [(PORT_LABEL, self.port.port)]


class NodePorts(Plugin):
    """This plugin rejects nodes on which a host port of the pod is already in use. Upstream: nodeports.NodePorts."""

    events_to_register = (PLACED_POD, "Node")
    requeues_on_any_taint_change = True

    def skips(self, spec: PodSpec) -> bool:
        return not spec.host_ports

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        has_conflict = np.any([nodes.total(UsesPort(port)) for port in pod.spec.host_ports], axis=0)
        return reject_nodes((has_conflict, PORT_CONFLICT))

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind == "Node":
            return event.old is None
        return event.new is None and any(UsesPort(port).value(event.old) for port in pod.spec.host_ports)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        return "; ".join(
            f"host port {port} is used by {other.key}"
            for port in pod.spec.host_ports
            for other in node.pods
            if UsesPort(port).value(other)
        )
