"""A typed view of a node."""

import zlib
from collections.abc import Mapping

from kube_model.objects import EMPTY, Obj, condition_of
from kube_model.quantity import amounts
from kube_model.taints import Taint

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
POOL = "schedlab/pool"
KUBERNETES_VERSION = "v1.34.3"


class Node:
    __slots__ = ("allocatable", "labels", "name", "raw", "taints", "unschedulable")

    def __init__(self, raw: Obj) -> None:
        spec = raw.get("spec", EMPTY)
        self.raw = raw
        self.name: str = raw["metadata"]["name"]
        self.labels: dict[str, str] = raw["metadata"].get("labels", EMPTY)
        self.taints = tuple(map(Taint.parse, spec.get("taints", ())))
        self.unschedulable: bool = spec.get("unschedulable", False)
        self.allocatable = amounts(raw.get("status", EMPTY).get("allocatable", EMPTY))

    @property
    def zone(self) -> tuple[str, str]:
        """Region and zone."""
        get = self.labels.get
        return get(BETA_REGION) or get(REGION, ""), get(BETA_ZONE) or get(ZONE, "")

    @property
    def images(self) -> dict[str, int]:
        """Sizes in bytes, by name."""
        listed = self.raw.get("status", EMPTY).get("images", ())
        return {name: image.get("sizeBytes", 0) for image in listed for name in image.get("names", ())}

    @property
    def ready(self) -> bool:
        return condition_of(self.raw, "Ready").get("status") == "True"

    def __repr__(self) -> str:
        return f"<Node {self.name}>"


def kubelet_host(node_name: str, hosts: int) -> int:
    """Which of the kubelet hosts carries a node."""
    return zlib.crc32(node_name.encode()) % hosts


def last_heartbeat(node_name: str, heartbeats: Mapping[str, Obj]) -> float | None:
    """When a node last renewed its Lease, going by the Heartbeat objects of the kubelet hosts."""
    if not heartbeats:
        return None
    heartbeat = heartbeats.get(str(kubelet_host(node_name, next(iter(heartbeats.values()))["hosts"])))
    return float(heartbeat["silent"].get(node_name, heartbeat["time"])) if heartbeat else None
