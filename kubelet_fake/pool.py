"""A pool is a group of identical machines. It describes the Node that each machine registers."""

import math

from msgspec import Struct

from kube_model.node import BETA_ZONE, HOSTNAME, POOL, ZONE
from kube_model.objects import Obj
from kube_model.quantity import Resources, add, amount, amounts, format_quantity
from kube_model.taints import Taint

DEFAULT_CAPACITY = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}
DEFAULT_EVICTION_HARD = {"memory.available": "100Mi"}
#: This maps eviction signals to resources. The threshold of each is subtracted from a node's allocatable.
EVICTION_SIGNALS = {"memory.available": "memory", "nodefs.available": "ephemeral-storage"}

_PLATFORM_LABELS = {
    "kubernetes.io/os": "linux",
    "beta.kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/arch": "amd64",
}


class Pool(Struct, frozen=True):
    name: str = ""
    count: int = 0
    capacity: dict[str, str] = {}
    kube_reserved: dict[str, str] = {}
    system_reserved: dict[str, str] = {}
    eviction_hard: dict[str, str] = {}
    zones: list[str] = []
    labels: dict[str, str] = {}
    taints: list[str] = []
    pod_startup_s: float = 1.0
    pod_shutdown_s: float = 1.0
    #: The system's daemons use this many bytes, whether or not the memory is reserved for them.
    system_memory_usage: int = 0
    image_size: int = 100 * 2**20

    def node_name(self, index: int) -> str:
        return f"{self.name}-{index}"

    def node(self, index: int, status: Obj) -> Obj:
        """Return the Node object of machine number `index`. Upstream: initialNode."""
        name = self.node_name(index)
        labels = {HOSTNAME: name, **_PLATFORM_LABELS, POOL: self.name}
        if self.zones:
            labels[ZONE] = labels[BETA_ZONE] = self.zones[index % len(self.zones)]
        spec = {"taints": [Taint.from_text(taint).as_object() for taint in self.taints]} if self.taints else {}
        metadata = {"name": name, "labels": labels | self.labels}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}

    def resources(self) -> Obj:
        """Return the capacity and allocatable fields of a Node's status."""
        allocatable = {resource: format_quantity(resource, value) for resource, value in self.allocatable().items()}
        return {"capacity": self.capacity, "allocatable": allocatable}

    def allocatable(self) -> Resources:
        """Return what is left for pods. The eviction thresholds are subtracted even if nothing is reserved."""
        capacity = amounts(self.capacity)
        reserved = add(amounts(self.kube_reserved), amounts(self.system_reserved), self.thresholds())
        return {resource: value - reserved.get(resource, 0) for resource, value in capacity.items()}

    @property
    def memory_threshold(self) -> int:
        return self.thresholds().get("memory", 0)

    def thresholds(self) -> Resources:
        """Return the hard eviction threshold of each resource, with percentages turned into amounts."""
        capacity = amounts(self.capacity)
        thresholds = {}
        for signal, threshold in self.eviction_hard.items():
            resource = EVICTION_SIGNALS[signal]
            if threshold.endswith("%"):
                thresholds[resource] = math.floor(capacity.get(resource, 0) * float(threshold[:-1]) / 100)
            else:
                thresholds[resource] = amount(resource, threshold)
        return thresholds


#: A Node that was created as an object, and belongs to no pool, gets these settings.
NO_POOL = Pool(capacity=DEFAULT_CAPACITY, eviction_hard=DEFAULT_EVICTION_HARD)
