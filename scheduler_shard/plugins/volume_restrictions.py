from typing import NamedTuple

import numpy as np

from kube_model.caches import parse_cache
from kube_model.objects import key_of
from kube_model.pod import Pod, PodSpec
from scheduler_shard.cache.aggregates import CLAIM_LABEL, NAMESPACE_LABEL, Label, PodMetric
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

CLAIMS = "PersistentVolumeClaim"
DISK_CONFLICT = Rejection("node(s) had no available disk")
READ_WRITE_ONCE_POD_CONFLICT = Rejection(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
#: For each kind of inline volume, this is the field that identifies the disk.
_ID_FIELDS = {"gcePersistentDisk": "pdName", "awsElasticBlockStore": "volumeID", "iscsi": "iqn"}


class Disk(NamedTuple):
    """This is a disk that a pod's spec names directly, without a claim."""

    kind: str
    name: str
    #: Two pods on one node can share a disk if both mount it read-only, unless it is an EBS volume.
    shareable: bool

    def conflicts(self, other: "Disk") -> bool:
        """Return whether the two uses cannot be on one node. Upstream: isVolumeConflict."""
        return self.kind == other.kind and self.name == other.name and not (self.shareable and other.shareable)


@parse_cache
def disks(spec: PodSpec) -> tuple[Disk, ...]:
    """Return the GCE, EBS, iSCSI and RBD disks in the spec. An RBD image gives one disk for each of its monitors."""
    found = []
    for volume in spec.raw.get("volumes", ()):
        for kind, id_field in _ID_FIELDS.items():
            if kind in volume:
                shareable = kind != "awsElasticBlockStore" and bool(volume[kind].get("readOnly"))
                found.append(Disk(kind, volume[kind][id_field], shareable))
        if rbd := volume.get("rbd"):
            image = f"{rbd.get('pool') or 'rbd'}/{rbd['image']}"
            found += [Disk("rbd", f"{image} at {monitor}", bool(rbd.get("readOnly"))) for monitor in rbd["monitors"]]
    return tuple(found)


def named_claims(pod: Pod) -> list[str]:
    """Return the keys of the claims that the pod names. The claims of its ephemeral volumes are left out."""
    return [
        f"{pod.namespace}/{volume['persistentVolumeClaim']['claimName']}"
        for volume in pod.spec.claimed_volumes
        if "persistentVolumeClaim" in volume
    ]


def claim_not_found(key: str) -> Rejection:
    return Rejection(f'persistentvolumeclaim "{key.partition("/")[2]}" not found', preemption_helps=False)


class UsesDisks(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods that use a disk in a way that conflicts with one of `needed`."""

    needed: tuple[Disk, ...]

    def value(self, pod: Pod) -> int:
        return any(disk.conflicts(used) for disk in self.needed for used in disks(pod.spec))


class UsesClaim(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods that name the claim with this key."""

    key: str

    def value(self, pod: Pod) -> int:
        return self.key in named_claims(pod)

    def index_labels(self) -> list[Label]:
        namespace, _, name = self.key.partition("/")
        return [(CLAIM_LABEL, name), (NAMESPACE_LABEL, namespace)]


class VolumeRestrictions(Plugin):
    """This plugin rejects nodes where the pod would share a volume that cannot be shared.

    Some kinds of disk allow only one writer on a node. A ReadWriteOncePod claim allows only one pod in the cluster.

    Upstream: volumerestrictions.VolumeRestrictions.
    """

    watches = (CLAIMS,)
    events_to_register = (PLACED_POD, "Node", CLAIMS)
    requeues_on_any_taint_change = True

    def skips(self, spec: PodSpec) -> bool:
        return "volumes" not in spec.raw

    def pre_filter(self, pod: Pod) -> Rejection | None:
        return next((claim_not_found(key) for key in named_claims(pod) if key not in self.handle.objects[CLAIMS]), None)

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        rules = []
        if needed := disks(pod.spec):
            rules.append((nodes.total(UsesDisks(needed)) > 0, DISK_CONFLICT))
        if metrics := self._read_write_once_pod_metrics(pod):
            in_use = np.zeros(len(nodes), np.int64)
            for metric in metrics:
                delta = nodes.delta(metric)
                in_use += int(nodes.cache.aggregates.sum_of(metric).on_node.any())
                if delta is not None:
                    in_use += delta
            rules.append((in_use > 0, READ_WRITE_ONCE_POD_CONFLICT))
        return reject_nodes(*rules)

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if kind != PLACED_POD:
            return old is None and (kind == "Node" or key_of(new) in named_claims(pod))
        # A pod of another namespace can hold the disk too, but Kubernetes ignores its deletion.
        if new is not None or old.namespace != pod.namespace:
            return False
        metrics = UsesDisks(disks(pod.spec)), *map(UsesClaim, named_claims(pod))
        return any(metric.value(old) for metric in metrics)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        if rejection is DISK_CONFLICT:
            return "; ".join(
                f"{disk.kind} {disk.name} is used by {other.key}"
                for disk in disks(pod.spec)
                for other in node.pods
                if UsesDisks((disk,)).value(other)
            )
        return "; ".join(
            f"ReadWriteOncePod claim {metric.key} is used by {entry.pod.key}"
            for metric in self._read_write_once_pod_metrics(pod)
            for entry in self.handle.cache.placed.values()
            if metric.value(entry.pod)
        )

    def _read_write_once_pod_metrics(self, pod: Pod) -> list[UsesClaim]:
        """Return a metric for each of the pod's ReadWriteOncePod claims, which counts the users of that claim."""
        claims = self.handle.objects[CLAIMS]
        return [
            UsesClaim(key)
            for key in named_claims(pod)
            if key in claims and "ReadWriteOncePod" in claims[key]["spec"]["accessModes"]
        ]
