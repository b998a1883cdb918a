from kube_model.pod import HostPort, Pod, PodSpec
from scheduler_shard.cache.aggregates import PodMetric
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

PORT_CONFLICT = Rejection("node(s) didn't have free ports for the requested pod ports")


class UsesPorts(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods that use a host port that conflicts with one of `ports`."""

    ports: tuple[HostPort, ...]

    def value(self, pod: Pod) -> int:
        return any(port.conflicts(used) for port in self.ports for used in pod.spec.host_ports)


class NodePorts(Plugin):
    """This plugin rejects nodes on which a host port of the pod is already in use. Upstream: nodeports.NodePorts."""

    events_to_register = (PLACED_POD, "Node")
    requeues_on_any_taint_change = True

    def skips(self, spec: PodSpec) -> bool:
        return not spec.host_ports

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        return reject_nodes((nodes.total(UsesPorts(pod.spec.host_ports)) > 0, PORT_CONFLICT))

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind == "Node":
            return event.old is None
        return event.new is None and bool(UsesPorts(pod.spec.host_ports).value(event.old))

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        return "; ".join(
            f"host port {port} is used by {other.key}"
            for port in pod.spec.host_ports
            for other in node.pods
            if UsesPorts((port,)).value(other)
        )
