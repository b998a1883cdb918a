"""Admission is the kubelet's own check that a pod can run on its node.

It is the first check that sees the pods of two schedulers together.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kube_model.gpu_shares import why_devices_do_not_fit
from kube_model.node import Node
from kube_model.pod import Pod
from kube_model.quantity import Resources
from kube_model.resources import first_insufficient_resource, is_extended
from kube_model.selectors import ANY_NODE
from kube_model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, untolerated
from kubelet_fake.preemption import get_pods_to_preempt, preemptable_by, still_short

UNEXPECTED_ERROR = "UnexpectedAdmissionError"


class AdmissionFailure(NamedTuple):
    """An admission failure says why the kubelet rejects a pod. Both fields go into the pod's status."""

    reason: str
    message: str


class AdmittedPods:
    """This class tracks the pods that hold resources on a node, and the sum of their requests."""

    __slots__ = ("pods", "used")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.used: Resources = {}

    def admit(self, pod: Pod, node: Node) -> AdmissionFailure | None:
        """Add `pod` if it can run on `node`, or else return the reason why it cannot. Upstream: canAdmitPod."""
        failure = (
            self._check_resources(pod, node)
            or self._check_predicates(pod, node)
            or _check_devices(pod, node, self.pods.values())
        )
        if not failure:
            self.add(pod)
        return failure

    def admit_critical(self, pod: Pod, node: Node, evict: Callable[[Pod], None]) -> AdmissionFailure | None:
        """Add the critical `pod`, and call `evict` for each pod that must go first. `evict` must remove that pod.

        Nothing is evicted unless that gets `pod` admitted. Upstream: HandleAdmissionFailure.
        """
        if failure := self._check_predicates(pod, node):
            return failure
        shortage = {}
        for resource, amount in _checked_requests(pod, node).items():
            missing = amount + self.used.get(resource, 0) - node.allocatable.get(resource, 0)
            if missing > 0:
                shortage[resource] = missing
        victims: list[Pod] = []
        if shortage:
            candidates = preemptable_by(pod, self.pods.values())
            if unmet := still_short(shortage, candidates):
                return _preemption_failure(unmet)
            victims = get_pods_to_preempt(candidates, shortage)
        if failure := _check_devices(pod, node, (other for other in self.pods.values() if other not in victims)):
            return failure
        for victim in victims:
            evict(victim)
        self.add(pod)
        return None

    def add(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        for resource, amount in pod.requests.items():
            self.used[resource] = self.used.get(resource, 0) + amount

    def refresh(self, pod: Pod) -> None:
        """Keep a newer version of a pod that admission cannot tell from the older, whose memory is then freed."""
        old = self.pods[pod.uid]
        if old.spec is pod.spec and old.requests is pod.requests and old.annotations == pod.annotations:
            self.pods[pod.uid] = pod

    def remove(self, uid: str) -> None:
        for resource, amount in self.pods.pop(uid).requests.items():
            self.used[resource] -= amount

    def _check_resources(self, pod: Pod, node: Node) -> AdmissionFailure | None:
        requests = _checked_requests(pod, node)
        resource = first_insufficient_resource(requests, self.used, node.allocatable)
        if resource is None:
            return None
        return AdmissionFailure(
            f"OutOf{resource}",
            f"Node didn't have enough resource: {resource}, requested: {requests[resource]}, "
            f"used: {self.used.get(resource, 0)}, capacity: {node.allocatable.get(resource, 0)}",
        )

    def _check_predicates(self, pod: Pod, node: Node) -> AdmissionFailure | None:
        """Check the node affinity of `pod`, its host ports, and its tolerations of NoExecute taints."""
        spec = pod.spec
        if spec.required_nodes != ANY_NODE and not spec.required_nodes.matches(node.name, node.labels):
            return _predicate_failure("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
        if spec.host_ports and any(
            port.conflicts(used_port)
            for port in spec.host_ports
            for other in self.pods.values()
            for used_port in other.spec.host_ports
        ):
            return _predicate_failure("NodePorts", "node(s) didn't have free ports for the requested pod ports")
        if node.taints and untolerated(node.taints, spec.tolerations, NO_EXECUTE):
            return _predicate_failure("TaintToleration", "node(s) had taints that the pod didn't tolerate")
        return None


def check_node_pressure(pod: Pod, conditions: list[str]) -> AdmissionFailure | None:
    """Return a failure if the node's pressure `conditions` keep `pod` out. Upstream: the eviction manager's Admit.

    A node whose only condition is MemoryPressure still admits the pods that are not BestEffort.
    """
    if not conditions or pod.critical:
        return None
    if set(conditions) == {"MemoryPressure"}:
        taint = Taint("node.kubernetes.io/memory-pressure", "", NO_SCHEDULE)
        if pod.spec.qos_class != "BestEffort" or not untolerated([taint], pod.spec.tolerations, NO_SCHEDULE):
            return None
    return AdmissionFailure("Evicted", f"The node had condition: [{' '.join(dict.fromkeys(conditions))}]. ")


def rejection_reasons(resources: Iterable[str]) -> list[str]:
    """Return every reason with which a kubelet can reject a pod that asks for these resources or for standard ones."""
    all_resources = dict.fromkeys(["cpu", "memory", "pods", "ephemeral-storage", *resources])
    predicates = ["NodeAffinity", "NodePorts", "TaintToleration"]
    return [*(f"OutOf{name}" for name in all_resources), *predicates, "Evicted", UNEXPECTED_ERROR]


def _checked_requests(pod: Pod, node: Node) -> Resources:
    """Return the pod's requests without the extended resources that the node does not list.

    Those may be cluster-level resources. Upstream: removeMissingExtendedResources.
    """
    requests = pod.requests
    if requests.keys() <= node.allocatable.keys():
        return requests
    return {name: amount for name, amount in requests.items() if name in node.allocatable or not is_extended(name)}


def _check_devices(pod: Pod, node: Node, others: Iterable[Pod]) -> AdmissionFailure | None:
    """Check the GPUs that the scheduler chose for `pod`. Upstream: a failure of the device manager's Allocate."""
    why = why_devices_do_not_fit(pod, node, others)
    return AdmissionFailure(UNEXPECTED_ERROR, f"Allocate failed: {why}") if why else None


def _preemption_failure(unmet: Resources) -> AdmissionFailure:
    listed = "".join(f"(res: {resource}, q: {amount}), " for resource, amount in unmet.items())
    return AdmissionFailure(
        UNEXPECTED_ERROR,
        "Unexpected error while attempting to recover from admission failure: preemption: error finding a set of pods "
        f"to preempt: no set of running pods found to reclaim resources: [{listed}]",
    )


def _predicate_failure(name: str, reason: str) -> AdmissionFailure:
    return AdmissionFailure(name, f"Predicate {name} failed: {reason}")
