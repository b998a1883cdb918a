"""This module gives a typed view of a node."""

import zlib
from collections.abc import Mapping

from kube_model.caches import parse_cache, remembers_last_call
from kube_model.objects import EMPTY, Obj, parsed_once
from kube_model.quantity import Resources, amounts
from kube_model.taints import Taint

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
POOL = "schedlab/pool"
KUBERNETES_VERSION = "v1.34.3"


class Node:
    """A Node is one version of a node, for reading only. `raw` is the whole object."""

    __slots__ = (
        "allocatable",
        "conditions",
        "images",
        "key",
        "labels",
        "name",
        "raw",
        "ready",
        "taints",
        "unschedulable",
        "zone",
    )

    def __init__(self, raw: Obj) -> None:
        spec, status = raw.get("spec", EMPTY), raw.get("status", EMPTY)
        self.raw = raw
        self.name: str = raw["metadata"]["name"]
        self.key = self.name
        self.labels: dict[str, str] = raw["metadata"].get("labels", EMPTY)
        self.taints = tuple(map(Taint.parse, spec["taints"])) if "taints" in spec else ()
        self.unschedulable: bool = spec.get("unschedulable", False)
        #: `images` maps the name of each image on the node to its size in bytes.
        self.allocatable, self.conditions, self.images, self.ready = _parse_status(status)
        label = self.labels.get
        #: This is the pair (region, zone).
        self.zone = label(BETA_REGION) or label(REGION, ""), label(BETA_ZONE) or label(ZONE, "")

    def __repr__(self) -> str:
        return f"<Node {self.name}>"


node_view = parsed_once(Node)


@remembers_last_call
def _parse_status(status: Obj) -> tuple[Resources, dict[str, str], dict[str, int], bool]:
    conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", ())}
    images = {name: image.get("sizeBytes", 0) for image in status.get("images", ()) for name in image.get("names", ())}
    return _amounts(*status.get("allocatable", EMPTY).items()), conditions, images, conditions.get("Ready") == "True"


@parse_cache
def _amounts(*quantities: tuple[str, str]) -> Resources:
    return amounts(dict(quantities))


def kubelet_host(node_name: str, hosts: int) -> int:
    """Return the index of the kubelet host that runs the node's kubelet."""
    return zlib.crc32(node_name.encode()) % hosts


def last_heartbeat(node_name: str, heartbeats: Mapping[str, Obj]) -> float | None:
    """Return when a node last renewed its Lease, according to the Heartbeat objects of the kubelet hosts."""
    if not heartbeats:
        return None
    hosts = next(iter(heartbeats.values()))["hosts"]
    heartbeat = heartbeats.get(str(kubelet_host(node_name, hosts)))
    return float(heartbeat["silent"].get(node_name, heartbeat["time"])) if heartbeat else None
