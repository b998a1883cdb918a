"""Finds the volumes that a pod's unbound claims would get on each node."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from kube_model import volumes
from kube_model.objects import Obj, annotations_of, key_of
from kube_model.selectors import NodeSelector
from kube_model.volumes import SELECTED_NODE, class_name
from scheduler_shard.cache.arrays import Mask, evict_if_full
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.handle import Handle
from scheduler_shard.plugins.volume_assumptions import VolumeAssumptions

CLASSES = "StorageClass"
#: For at most this many nodes, it is faster to look up their volumes by their labels than to try every volume.
FEW_NODES = 64


class Binding(NamedTuple):
    """This is a possible binding of an unbound claim."""

    claim: Obj
    #: None means that a new volume would be provisioned.
    volume: Obj | None
    #: The claim would get this binding on these nodes.
    nodes: Mask


class _Memoized(Struct):
    #: This says for each row whether all the claims can be bound there.
    can_bind: Mask
    #: The column was right at these versions of the node table and of the free volumes.
    nodes_version: int
    volumes_version: int


class VolumeSearch:
    def __init__(self, handle: Handle, assumed: VolumeAssumptions) -> None:
        self._handle = handle
        self._assumed = assumed
        self._memoized: dict[Hashable, _Memoized] = {}

    def bindings(self, unbound: list[Obj], nodes: Nodes) -> Iterator[Binding]:
        """Yield the bindings that the claims would get. Upstream: findMatchingVolumes and checkVolumeProvisions.

        On each node, the smallest claim chooses first, and takes the smallest suitable volume that is left. A claim
        that finds no volume is provisioned, if its StorageClass can do that on the node.
        """
        table = nodes.table
        node_labels = None
        if len(nodes) <= FEW_NODES:
            node_labels = [node.labels for row in nodes.rows.tolist() if (node := table.nodes[row])]
        # For each volume, this holds the nodes on which an earlier claim has taken it.
        taken_on: dict[str, Mask] = {}
        for claim in sorted(unbound, key=volumes.requested_bytes):
            if selected_node := annotations_of(claim).get(SELECTED_NODE):
                # Provisioning has already started for that node.
                unmatched = nodes.rows == table.row_of.get(selected_node, -1)
            else:
                unmatched = np.ones(len(nodes), bool)
                candidates = self._assumed.volumes.candidates(claim, len(unbound), node_labels)
                for volume in volumes.suitable_volumes(claim, candidates.values()):
                    taken = taken_on.get(key_of(volume), np.False_)
                    matched = unmatched & table.matching(volumes.volume_node_selector(volume))[nodes.rows] & ~taken
                    taken_on[key_of(volume)] = matched | taken
                    unmatched = unmatched & ~matched
                    yield Binding(claim, volume, matched)
                    if not unmatched.any():
                        break
            yield Binding(claim, None, unmatched & table.matching(self._provisioning_nodes(claim))[nodes.rows])

    def can_bind(self, unbound: list[Obj], nodes: Nodes) -> Mask:
        """Return whether each node has a binding for every claim.

        Many pods have equal claims. So keep the answer, and search again only on the nodes whose volumes have changed.
        """
        index, table = self._assumed.volumes, nodes.table
        if any(SELECTED_NODE in annotations_of(claim) or index.has_volume_for(claim) for claim in unbound):
            return self._search(unbound, nodes)
        key = tuple(
            (msgspec.json.encode(claim["spec"]), class_name(claim), self._provisioning_nodes(claim))
            for claim in unbound
        )
        memoized = self._memoized.pop(key, None)
        changed = None
        if memoized and memoized.nodes_version == table.version:
            changed = self._assumed.changes_since(memoized.volumes_version)
        if memoized is None or changed is None:
            can_bind = self._search(unbound, Nodes(nodes.cache, np.arange(len(table.nodes))))
        else:
            can_bind = memoized.can_bind
            if changed:
                stale = np.logical_or.reduce(list(map(table.matching, changed))).nonzero()[0]
                can_bind[stale] = self._search(unbound, Nodes(nodes.cache, stale))
        evict_if_full(self._memoized, table.row_count)
        self._memoized[key] = _Memoized(can_bind, table.version, self._assumed.version)
        return can_bind[nodes.rows]

    def _search(self, unbound: list[Obj], nodes: Nodes) -> Mask:
        counts = np.zeros(len(nodes), np.int64)
        for binding in self.bindings(unbound, nodes):
            counts += binding.nodes
        return counts >= len(unbound)

    def _provisioning_nodes(self, claim: Obj) -> NodeSelector:
        return volumes.provisioning_node_selector(self._handle.objects[CLASSES].get(class_name(claim)))
