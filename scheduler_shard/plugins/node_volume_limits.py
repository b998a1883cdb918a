from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kube_model.objects import EMPTY, Obj, dig, key_of
from kube_model.pod import Pod, PodSpec
from kube_model.volumes import claim_keys, class_name
from scheduler_shard.cache.aggregates import PodMetric
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes
from scheduler_shard.plugins.volume_restrictions import CLAIMS

MAX_VOLUME_COUNT_EXCEEDED = Rejection("node(s) exceed max volume count")
NO_LIMIT = 2**31
#: Kubernetes counts these volumes: claims, and the inline disks that it migrates to CSI drivers.
_COUNTED_SOURCES = {
    "persistentVolumeClaim",
    "ephemeral",
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cinder",
    "gcePersistentDisk",
    "portworxVolume",
    "vsphereVolume",
}


class ClaimCount(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the volumes that come from a PersistentVolumeClaim."""

    def value(self, pod: Pod) -> int:
        return len(pod.spec.claimed_volumes)


class NodeVolumeLimits(Plugin):
    """This plugin rejects nodes that would have more volumes of a CSI driver than their CSINode allows.

    Upstream: nodevolumelimits.CSILimits.
    """

    watches = ("CSINode", CLAIMS, "PersistentVolume", "StorageClass")
    #: A new node wakes no pod by itself. Its CSINode does.
    events_to_register = (PLACED_POD, "CSINode", CLAIMS)

    def skips(self, spec: PodSpec) -> bool:
        return not spec.claimed_volumes

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        if not self.handle.objects["CSINode"]:
            return None
        over_limit = np.zeros(len(nodes), bool)
        for driver, needed in self._volumes_by_driver([pod]).items():
            limits = self._limits(driver)[nodes.rows]
            # Pods may share a volume, so only nodes that are near the limit need an exact count.
            for position in (nodes.total(ClaimCount()) + len(needed) > limits).nonzero()[0].tolist():
                attached = self._volumes_by_driver(nodes.pods(position))[driver]
                over_limit[position] |= bool(needed - attached) and len(needed | attached) > limits[position]
        return reject_nodes((over_limit, MAX_VOLUME_COUNT_EXCEEDED))

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if kind == PLACED_POD:
            return new is None and any(volume.keys() & _COUNTED_SOURCES for volume in old.spec.raw.get("volumes", ()))
        if kind == CLAIMS:
            return old is None and key_of(new) in claim_keys(pod)
        if old is None or new is None:
            return old is None
        old_limits = _limits_by_driver(old)
        return any(limit > old_limits.get(driver, 0) for driver, limit in _limits_by_driver(new).items())

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        attached = self._volumes_by_driver(node.pods)
        row = self.handle.cache.nodes.row_of[node.name]
        return "; ".join(
            f"{driver} has {len(attached[driver])} of {limit} volumes attached, "
            f"and the pod adds {len(needed - attached[driver])}"
            for driver, needed in self._volumes_by_driver([pod]).items()
            if len(needed | attached[driver]) > (limit := self._limits(driver)[row])
        )

    def _volumes_by_driver(self, pods: Iterable[Pod]) -> defaultdict[str, set[str]]:
        """Return the pods' CSI volumes. A claim that has no volume counts as one for its StorageClass's provisioner."""
        objects = self.handle.objects
        volumes = defaultdict(set)
        for key in (key for pod in pods for key in claim_keys(pod) if key in objects[CLAIMS]):
            claim = objects[CLAIMS][key]
            if volume := objects["PersistentVolume"].get(claim["spec"].get("volumeName", "")):
                if csi := volume["spec"].get("csi"):
                    volumes[csi["driver"]].add(csi["volumeHandle"])
            elif storage_class := objects["StorageClass"].get(class_name(claim)):
                volumes[storage_class["provisioner"]].add(f"claim {key}")
        return volumes

    def _limits(self, driver: str) -> Ints:
        """Return the driver's volume limit for each row of the node table. Upstream: getVolumeLimits."""
        table = self.handle.cache.nodes

        def read_limits() -> Ints:
            limits = np.full(table.row_count, NO_LIMIT)
            for name, csi_node in self.handle.objects["CSINode"].items():
                if name in table.row_of:
                    limits[table.row_of[name]] = _limits_by_driver(csi_node).get(driver, NO_LIMIT)
            return limits

        return table.derived(("volume limits", driver, self.handle.change_counts["CSINode"]), read_limits)


def _limits_by_driver(csi_node: Obj) -> dict[str, int]:
    """Return the volume limit of each driver that has one."""
    drivers = csi_node.get("spec", EMPTY).get("drivers", ())
    return {driver["name"]: count for driver in drivers if (count := dig(driver, "allocatable", "count")) is not None}
