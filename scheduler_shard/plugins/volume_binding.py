from functools import cached_property

import numpy as np

from kube_model import volumes
from kube_model.api import ApiError
from kube_model.objects import Obj, annotations_of, dig, is_terminating, key_of, with_metadata, with_spec
from kube_model.pod import Pod, PodSpec
from kube_model.volumes import SELECTED_NODE, claim_keys, class_name, is_bound
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, SchedulerError
from scheduler_shard.plugins.volume_assumptions import VOLUMES, VolumeAssumptions
from scheduler_shard.plugins.volume_restrictions import CLAIMS, claim_not_found, named_claims
from scheduler_shard.plugins.volume_search import CLASSES, VolumeSearch
from scheduler_shard.plugins.volume_waits import VolumeWaits

MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
UNBOUND_IMMEDIATE_CLAIMS = Rejection("pod has unbound immediate PersistentVolumeClaims", preemption_helps=False)

# A node's filter code is a combination of these bits.
NODE_CONFLICT = 1
BIND_CONFLICT = 2
VOLUME_NOT_FOUND = 4
REASONS = {
    NODE_CONFLICT: "node(s) didn't match PersistentVolume's node affinity",
    BIND_CONFLICT: "node(s) didn't find available persistent volumes to bind",
    VOLUME_NOT_FOUND: "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
}


class VolumeBinding(Plugin):
    """This plugin rejects nodes from which the pod's volumes cannot be reached, and binds the pod's unbound claims.

    A WaitForFirstConsumer claim gets its volume after the node is chosen. Upstream: volumebinding.VolumeBinding.
    """

    watches = (CLAIMS, VOLUMES, CLASSES, "CSINode")
    events_to_register = ("Node", *watches)
    requeues_on_any_taint_change = True

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._timeout_s = args.get("bindTimeoutSeconds", 600)
        self._assumed = VolumeAssumptions(handle)
        self._search = VolumeSearch(handle, self._assumed)

    @cached_property
    def _waits(self) -> VolumeWaits:
        """This is made on first use, because it listens to every pod."""
        return VolumeWaits(self.handle, self.handle.require_cluster_access().ctx, self._timeout_s)

    def skips(self, spec: PodSpec) -> bool:
        return not spec.claimed_volumes

    def pre_filter(self, pod: Pod) -> Rejection | None:
        objects = self.handle.objects
        for key in claim_keys(pod):
            claim = objects[CLAIMS].get(key)
            name = key.partition("/")[2]
            if claim is None and key in named_claims(pod):
                return claim_not_found(key)
            if claim is None:
                reason = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
            elif dig(claim, "status", "phase") == "Lost":
                reason = (
                    f'persistentvolumeclaim "{name}" bound to non-existent '
                    f'persistentvolume "{claim["spec"].get("volumeName", "")}"'
                )
            elif is_terminating(claim):
                reason = f'persistentvolumeclaim "{name}" is being deleted'
            else:
                continue
            return Rejection(reason, preemption_helps=False)
        ready = all(
            is_bound(claim) or volumes.waits_for_first_consumer(claim, objects[CLASSES]) for claim in self._claims(pod)
        )
        return None if ready else UNBOUND_IMMEDIATE_CLAIMS

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        """Check that a node can reach the bound volumes and can serve the unbound claims. Upstream: FindPodVolumes."""
        codes = np.zeros(len(nodes), np.int64)
        claims = self._claims(pod)
        for claim in filter(is_bound, claims):
            claim_codes: Ints | int = VOLUME_NOT_FOUND
            if volume := self.handle.objects[VOLUMES].get(claim["spec"]["volumeName"]):
                reachable = nodes.table.matching(volumes.volume_node_selector(volume))[nodes.rows]
                claim_codes = np.where(reachable, 0, NODE_CONFLICT)
            # A node keeps the code of the first claim that fails on it.
            codes = np.where(codes, codes, claim_codes)
        if unbound := [claim for claim in claims if not is_bound(claim)]:
            codes |= np.where(self._search.can_bind(unbound, nodes), 0, BIND_CONFLICT)
        return FilterResult(codes, _rejection)

    def reserve(self, pod: Pod, node: str) -> Rejection | None:
        """Choose a binding on the node for each unbound claim, and assume it. Upstream: AssumePodVolumes."""
        if not pod.spec.claimed_volumes:
            return None
        unbound = [claim for claim in self._claims(pod) if not is_bound(claim)]
        if not unbound:
            return None
        cache = self.handle.cache
        one_node = Nodes(cache, np.array([cache.nodes.row_of[node]]))
        bindings = [binding for binding in self._search.bindings(unbound, one_node) if binding.nodes[0]]
        if len(bindings) < len(unbound):
            return _rejection(BIND_CONFLICT)
        changes = []
        for claim, volume, _ in bindings:
            if volume:
                changes.append(with_spec(volume, claimRef=volumes.claim_reference(claim)))
            else:
                changes.append(with_metadata(claim, annotations=annotations_of(claim) | {SELECTED_NODE: node}))
        self._assumed.assume(pod.uid, changes)
        return None

    def unreserve(self, pod: Pod, node: str) -> None:
        self._assumed.forget(pod.uid)

    async def pre_bind(self, pod: Pod, node: str) -> None:
        """Write the assumed changes, and wait until the claims are bound. Upstream: BindPodVolumes."""
        if pod.uid not in self._assumed.by_pod:
            return
        cluster = self.handle.require_cluster_access()
        prefix = f'running PreBind plugin "{self.name}"'
        try:
            for changed in self._assumed.by_pod[pod.uid]:
                await cluster.client.update(changed)
        except ApiError as error:
            raise SchedulerError(f"{prefix}: {error}") from None
        if problem := await self._waits.wait_until_bound(pod):
            raise SchedulerError(f"{prefix}: binding volumes: {problem}")
        self._assumed.forget(pod.uid)

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if new is None:
            return False
        if kind == CLAIMS:
            return key_of(new) in claim_keys(pod)
        if old is None or kind == VOLUMES:
            return True
        if kind == CLASSES:
            return bool(old.get("allowedTopologies", []) != new.get("allowedTopologies", []))
        if kind == "CSINode":
            return annotations_of(old).get(MIGRATED_PLUGINS, "") != annotations_of(new).get(MIGRATED_PLUGINS, "")
        return bool(old.labels != new.labels)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        objects = self.handle.objects
        parts = []
        for claim in self._claims(pod):
            name = claim["metadata"]["name"]
            storage_class = class_name(claim)
            volume = objects[VOLUMES].get(claim["spec"].get("volumeName", ""))
            if volume and not volumes.volume_node_selector(volume).matches(node.name, node.labels):
                parts.append(f"the volume of claim {name} needs {volumes.volume_node_selector(volume)}")
            elif is_bound(claim):
                continue
            elif rejection is UNBOUND_IMMEDIATE_CLAIMS:
                has = "has" if storage_class in objects[CLASSES] else "has no"
                parts.append(f"claim {name} is not bound, and {has} class {storage_class}".strip())
            elif not volumes.provisioning_node_selector(objects[CLASSES].get(storage_class)).matches(
                node.name, node.labels
            ):
                parts.append(f"claim {name} finds no Available volume here, and class {storage_class} makes none here")
        return "; ".join(parts)

    def _claims(self, pod: Pod) -> list[Obj]:
        """Return the pod's claims that exist, each one once, with the assumed changes."""
        return [claim for key in dict.fromkeys(claim_keys(pod)) if (claim := self._assumed.get(CLAIMS, key))]


def _rejection(code: int) -> Rejection:
    first, *rest = [reason for bit, reason in REASONS.items() if code & bit]
    return Rejection(first, also=tuple(rest), preemption_helps=False)
