"""The autoscaler and the descheduler use these functions to choose which pods to move, and from which nodes."""

from collections.abc import Iterable

from kube_model.node import Node
from kube_model.objects import Obj
from kube_model.pod import MIRROR, Pod
from kube_model.quantity import add


def is_daemon_or_mirror(pod: Pod) -> bool:
    """Return whether `pod` exists only for its own node, and so never needs to move to another."""
    return pod.owner_kind == "DaemonSet" or MIRROR in pod.annotations


def local_volumes(pod: Pod) -> list[Obj]:
    """Return the volumes of `pod` whose data stays on its node."""
    return [volume for volume in pod.spec.raw.get("volumes", ()) if "hostPath" in volume or "emptyDir" in volume]


def utilization(node: Node, pods: Iterable[Pod]) -> float:
    """Return the fraction of the node's allocatable CPU or memory that `pods` request, whichever is larger."""
    requested = add(*(pod.requests for pod in pods))
    return max(requested.get(name, 0) / max(1, node.allocatable.get(name, 0)) for name in ("cpu", "memory"))
