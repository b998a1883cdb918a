"""The kubelet's own check of a pod. It is the first to see two schedulers' pods side by side."""

from typing import NamedTuple

from kube_model.node import Node
from kube_model.pod import Pod
from kube_model.quantity import Resources
from kube_model.resources import first_shortage, is_extended
from kube_model.selectors import ANY_NODE
from kube_model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, untolerated


class Refusal(NamedTuple):
    reason: str
    message: str


class Ledger:
    """The pods that hold resources on a node."""

    __slots__ = ("pods", "used")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.used: Resources = {}

    def admit(self, pod: Pod, node: Node) -> Refusal | None:
        refusal = self._lacks_room(pod, node) or self._misplaced(pod, node)
        if not refusal:
            self.hold(pod)
        return refusal

    def displaced_by(self, pod: Pod, node: Node) -> list[Pod]:
        """Whom a critical pod pushes out if it lacks only room: the lowest QoS classes first."""
        trial, victims = Ledger(), list[Pod]()
        trial.pods, trial.used = dict(self.pods), dict(self.used)
        weaker = [other for other in self.pods.values() if not other.critical or other.priority < pod.priority]
        weaker.sort(key=lambda other: ("BestEffort", "Burstable", "Guaranteed").index(other.spec.qos_class))
        while refusal := trial._lacks_room(pod, node):
            short = refusal.reason.removeprefix("OutOf")
            victim = next((other for other in weaker if other.uid in trial.pods and other.requests.get(short)), None)
            if victim is None:
                return []
            trial.release(victim.uid)
            victims.append(victim)
        return [] if self._misplaced(pod, node) else victims

    def hold(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        for resource, amount in pod.requests.items():
            self.used[resource] = self.used.get(resource, 0) + amount

    def release(self, uid: str) -> None:
        for resource, amount in self.pods.pop(uid).requests.items():
            self.used[resource] -= amount

    def _lacks_room(self, pod: Pod, node: Node) -> Refusal | None:
        # An extended resource that the node has never heard of may be the cluster's, and is not the kubelet's to judge.
        wanted = pod.requests
        if not wanted.keys() <= node.allocatable.keys():
            wanted = {
                name: amount for name, amount in wanted.items() if name in node.allocatable or not is_extended(name)
            }
        short = first_shortage(wanted, self.used, node.allocatable)
        if short is None:
            return None
        numbers = (
            f"requested: {wanted[short]}, used: {self.used.get(short, 0)}, capacity: {node.allocatable.get(short, 0)}"
        )
        return Refusal(f"OutOf{short}", f"Node didn't have enough resource: {short}, {numbers}")

    def _misplaced(self, pod: Pod, node: Node) -> Refusal | None:
        spec = pod.spec
        if spec.required_nodes != ANY_NODE and not spec.required_nodes.matches(node.name, node.labels):
            return _predicate("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
        if spec.host_ports and any(
            port.conflicts(used)
            for port in spec.host_ports
            for other in self.pods.values()
            for used in other.spec.host_ports
        ):
            return _predicate("NodePorts", "node(s) didn't have free ports for the requested pod ports")
        if node.taints and untolerated(node.taints, spec.tolerations, NO_EXECUTE):
            return _predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate")
        return None


def refusal_under_pressure(pod: Pod, conditions: list[str]) -> Refusal | None:
    """Short of memory alone, a node still takes pods that say how much they need."""
    if not conditions or pod.critical:
        return None
    if set(conditions) == {"MemoryPressure"}:
        taint = Taint("node.kubernetes.io/memory-pressure", "", NO_SCHEDULE)
        if pod.spec.qos_class != "BestEffort" or not untolerated([taint], pod.spec.tolerations, NO_SCHEDULE):
            return None
    return Refusal("Evicted", f"The node had condition: [{' '.join(dict.fromkeys(conditions))}]. ")


def _predicate(name: str, reason: str) -> Refusal:
    return Refusal(name, f"Predicate {name} failed: {reason}")
