"""Memory as pods really use it, and who has to go when it runs short."""

from collections.abc import Iterable
from typing import NamedTuple

from kube_model.behaviour import used_memory
from kube_model.node import Node
from kube_model.pod import Pod
from kube_model.quantity import amount
from kubelet_fake.pool import Pool

NODE_CRITICAL = 2_000_001_000


class MemoryBounds(NamedTuple):
    capacity: int
    #: Pods together can have no more: either the machine is full, or their cgroup is.
    ceiling: int
    #: The kubelet evicts when less than this is left below the ceiling.
    threshold: int

    @classmethod
    def of(cls, node: Node, pool: Pool) -> "MemoryBounds":
        allocatable = node.allocatable.get("memory", 0)
        capacity = max(allocatable, amount("memory", node.raw["status"].get("capacity", {}).get("memory", 0)))
        threshold = min(pool.memory_threshold, capacity - allocatable)
        return cls(capacity, min(capacity - pool.system_memory_usage, allocatable + threshold), threshold)


def oom_score_adj(pod: Pod, capacity: int) -> int:
    if pod.spec.qos_class == "Guaranteed" or pod.priority >= NODE_CRITICAL:
        return -997
    if pod.spec.qos_class == "BestEffort":
        return 1000
    return min(999, max(3, 1000 - 1000 * pod.requests.get("memory", 0) // max(1, capacity)))


def oom_victim(pods: Iterable[Pod], capacity: int) -> Pod:
    """The kernel's choice. This is where the QoS class counts."""
    return max(
        filter(used_memory, pods),
        key=lambda pod: 1000 * used_memory(pod) / max(1, capacity) + oom_score_adj(pod, capacity),
    )


def eviction_order(pods: Iterable[Pod]) -> list[Pod]:
    """The kubelet's choice: those above their request, then by priority, then by how far above. Not by QoS class."""

    def standing(pod: Pod) -> tuple[bool, int, int]:
        excess = used_memory(pod) - pod.requests.get("memory", 0)
        return excess <= 0, pod.priority, -excess

    return sorted((pod for pod in pods if not pod.critical), key=standing)
