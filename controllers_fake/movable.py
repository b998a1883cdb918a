"""What the autoscaler and the descheduler both ask about a node and its pods."""

from collections.abc import Iterable

from kube_model.node import Node
from kube_model.pod import MIRROR, Pod
from kube_model.quantity import add


def belongs_to_node(pod: Pod) -> bool:
    """It has no reason to run anywhere else."""
    return pod.owner_kind == "DaemonSet" or MIRROR in pod.annotations


def is_replaceable(pod: Pod) -> bool:
    return bool(pod.owner_kind) and not belongs_to_node(pod) and not pod.critical


def utilization(node: Node, pods: Iterable[Pod]) -> float:
    """The requested share of CPU or of memory, whichever is larger."""
    requested = add(*(pod.requests for pod in pods))
    return max(requested.get(name, 0) / max(1, node.allocatable.get(name, 0)) for name in ("cpu", "memory"))
