from collections.abc import Iterator

import numpy as np

from kube_model.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from kube_model.objects import Obj, key_of, labels_of
from kube_model.pod import Pod, PodSpec
from kube_model.selectors import NodeTerm, Requirement, Selector
from kube_model.volumes import class_name, waits_for_first_consumer
from scheduler_shard.cache.arrays import Mask
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes
from scheduler_shard.plugins.volume_restrictions import CLAIMS, claim_not_found, named_claims

ZONE_CONFLICT = Rejection("node(s) had no available volume zone", preemption_helps=False)
#: This maps each topology label of a volume to the current label that a node may have in its place.
_GA_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


class VolumeZone(Plugin):
    """This plugin rejects nodes that are outside the zone or region in the labels of the pod's volumes.

    Older volumes have these labels in place of node affinity. Upstream: volumezone.VolumeZone.
    """

    watches = (CLAIMS, "PersistentVolume", "StorageClass")
    events_to_register = ("Node", *watches)
    requeues_on_any_taint_change = True

    def skips(self, spec: PodSpec) -> bool:
        return not spec.claimed_volumes

    def pre_filter(self, pod: Pod) -> Rejection | None:
        objects = self.handle.objects
        for key in named_claims(pod):
            if (claim := objects[CLAIMS].get(key)) is None:
                return claim_not_found(key)
            volume = claim["spec"].get("volumeName")
            if volume and volume not in objects["PersistentVolume"]:
                return Rejection(f'persistentvolume "{volume}" not found', preemption_helps=False)
            if not volume and not waits_for_first_consumer(claim, objects["StorageClass"]):
                if class_name(claim):
                    return Rejection("PersistentVolume had no name", preemption_helps=False)
                return Rejection("PersistentVolumeClaim had no pv name and storageClass name", preemption_helps=False)
        return None

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:

        def nodes_with(key: str, operator: str, values: tuple[str, ...] = ()) -> Mask:
            return nodes.table.matching_term(NodeTerm(Selector([Requirement(key, operator, values)])))[nodes.rows]

        reachable = np.ones(len(nodes), bool)
        for _, key, values in self._volume_topologies(pod):
            matches_ga_label = nodes_with(key, "DoesNotExist") & nodes_with(_GA_LABELS[key], "In", values)
            reachable &= nodes_with(key, "In", values) | matches_ga_label
        # A node with none of these labels passes, because it may be in a cluster that has no zones.
        has_topology = np.logical_or.reduce([nodes_with(key, "Exists") for key in _GA_LABELS])
        return reject_nodes((~reachable & has_topology, ZONE_CONFLICT))

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if new is None:
            return False
        if kind == CLAIMS:
            return key_of(new) in named_claims(pod)
        if kind == "StorageClass":
            return old is None and new.get("volumeBindingMode") == "WaitForFirstConsumer"
        if old is None:
            return True
        if kind == "Node":
            return bool(old.labels != new.labels)
        return _topology_sets(old) != _topology_sets(new)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        return "; ".join(
            f"volume {volume['metadata']['name']} is in {' or '.join(values)}, and the node in {node_value or 'none'}"
            for volume, key, values in self._volume_topologies(pod)
            if (node_value := node.labels.get(key, node.labels.get(_GA_LABELS[key]))) not in values
        )

    def _volume_topologies(self, pod: Pod) -> Iterator[tuple[Obj, str, tuple[str, ...]]]:
        """Yield (volume, label, allowed values) for each topology label of the pod's volumes."""
        objects = self.handle.objects
        for claim in filter(None, map(objects[CLAIMS].get, named_claims(pod))):
            if volume := objects["PersistentVolume"].get(claim["spec"].get("volumeName", "")):
                for key, values in _topologies(volume):
                    yield volume, key, values


def _topologies(volume: Obj) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield (label, allowed values) for each topology label of the volume. Upstream: getPVTopologies."""
    for key, value in labels_of(volume).items():
        # "__" separates the zones of a volume that is in several. A label with an empty part is ignored.
        if key in _GA_LABELS and all(values := tuple(value.split("__"))):
            yield key, values


def _topology_sets(volume: Obj) -> dict[str, set[str]]:
    return {key: set(values) for key, values in _topologies(volume)}
