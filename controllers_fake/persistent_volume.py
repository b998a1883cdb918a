"""The PersistentVolume controller binds claims to volumes.

It also acts as the provisioner of every StorageClass that has one, and creates the claims of ephemeral volumes.
"""

import itertools

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.volume_choice import (
    CLAIM,
    VOLUME,
    can_provision,
    ephemeral_claims,
    existing_volume_for,
    provisioned_volume,
    waits_for_node,
)
from kube_model import volumes
from kube_model.api import Patch
from kube_model.client import status_patch
from kube_model.held import held_states
from kube_model.objects import EMPTY, Obj, annotations_of, dig, is_terminating, key_of, with_spec
from kube_model.pod import Pod
from kube_model.volume_index import VolumeIndex
from kube_model.volumes import BIND_COMPLETED, SELECTED_NODE, class_name, is_bound


class PersistentVolumeController(Controller):
    name = "persistentvolume-controller"
    #: There is only one worker, so that two claims cannot choose the same volume.
    workers = 1

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_object)
        self._claims = informers.for_kind(CLAIM).objects
        self._volumes = informers.for_kind(VOLUME).objects
        self._classes = informers.for_kind("StorageClass").objects
        #: This numbers the unbound claims in the order of their last changes.
        self._unbound_claims: dict[str, int] = {}
        self._change_numbers = itertools.count()
        #: These unbound claims have had a sync since they were last queued. The others are still in the queue.
        self._synced_claims: set[str] = set()
        #: These volumes have no claim, or their claim is not yet bound to them.
        self._unbound_volumes = VolumeIndex(by_node=False)
        informers.subscribe(CLAIM, self._on_claim)
        informers.subscribe(VOLUME, self._on_volume)
        informers.subscribe("StorageClass", lambda old, new: self._enqueue_unbound_claims())
        informers.pods.subscribe_without_routine(self._on_pod)

    async def sync_object(self, work_item: tuple[str, str]) -> None:
        """Sync the claim, volume or pod whose kind and key are in `work_item`."""
        kind, key = work_item
        obj = self.informers.find(kind, key)
        if not obj:
            return
        if kind == CLAIM:
            if key in self._unbound_claims:
                self._synced_claims.add(key)
            await self._sync_claim(obj)
        elif kind == VOLUME:
            await self._sync_volume(obj)
        elif not is_terminating(obj):
            await self._create_ephemeral_claims(Pod(obj))

    async def _sync_claim(self, claim: Obj) -> None:
        """Bind `claim` to a volume, or complete a binding that has begun. Upstream: syncClaim."""
        spec = claim["spec"]
        if is_bound(claim):
            if (volume := self._volumes.get(spec["volumeName"])) and claim["status"].get("phase") != "Bound":
                await self._bind(claim, volume)
        elif spec.get("volumeName"):
            if volume := existing_volume_for(claim, self._volumes, self._classes):
                await self._bind(claim, volume)
        elif not is_terminating(claim):
            await self._find_or_provision_volume(claim)

    async def _find_or_provision_volume(self, claim: Obj) -> None:
        """Bind `claim`, which names no volume, to an existing volume or a new one. Upstream: syncUnboundClaim."""
        lacks_class = "storageClassName" not in claim["spec"] and not held_states(claim)
        if volume := existing_volume_for(claim, self._unbound_volumes.candidates(claim), self._classes):
            await self._bind(claim, volume)
        elif lacks_class and (default := volumes.default_class(self._classes.values())):
            await self.client.update(with_spec(claim, storageClassName=default))
        elif waits_for_node(claim, self._classes):
            self.recorder.normal(
                claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding"
            )
        elif can_provision(claim, self._classes):
            node = self.informers.nodes.objects.get(annotations_of(claim).get(SELECTED_NODE, ""))
            volume = provisioned_volume(claim, self._classes[class_name(claim)], node)
            volume = await self.client.create(volume)
            self._unbound_volumes.put(volume)
            await self._bind(claim, volume)
        else:
            self.recorder.normal(claim, "FailedBinding", "no persistent volumes available for this claim")

    async def _bind(self, claim: Obj, volume: Obj) -> None:
        """Bind `claim` and `volume` to each other. Upstream: bind.

        The volume is written first, so its resourceVersion decides between claims that race for it.
        """
        name = key_of(volume)
        reference = volumes.claim_reference(claim)
        if volume["spec"].get("claimRef") != reference:
            volume = await self.client.update(with_spec(volume, claimRef=reference))
            self._unbound_volumes.put(volume)
        await self.client.call(status_patch(volume, {"phase": "Bound"}))
        patch = {
            "metadata": {"uid": reference["uid"], "annotations": {BIND_COMPLETED: "yes"}},
            "spec": {"volumeName": name},
        }
        await self.client.call(Patch(CLAIM, key_of(claim), patch))
        status = {
            "phase": "Bound",
            "accessModes": volume["spec"]["accessModes"],
            "capacity": volume["spec"]["capacity"],
        }
        await self.client.call(status_patch(claim, status))

    async def _sync_volume(self, volume: Obj) -> None:
        """Mark `volume` as Available if it has no claim, or reclaim it if its claim is gone. Upstream: syncVolume."""
        reference = volume["spec"].get("claimRef", EMPTY)
        phase = volume["status"].get("phase")
        if not reference.get("uid"):
            new_phase = "Available"
        elif phase == "Released" or await self._claim_exists(reference):
            return
        elif volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            await self.client.delete(volume)
            return
        else:
            new_phase = "Released"
        if phase != new_phase:
            request = status_patch(volume, {"phase": new_phase})
            request.patch["metadata"]["resourceVersion"] = volume["metadata"]["resourceVersion"]
            await self.client.call(request)

    async def _claim_exists(self, reference: Obj) -> bool:
        key = f"{reference.get('namespace')}/{reference.get('name')}"
        # The watch of claims may be behind the watch of volumes, so ask the API server before a volume is reclaimed.
        claim = self._claims.get(key) or await self.client.find(CLAIM, key)
        return claim is not None and claim["metadata"]["uid"] == reference["uid"]

    async def _create_ephemeral_claims(self, pod: Pod) -> None:
        """Create the missing claims of the ephemeral volumes of `pod`. Upstream: handleVolume."""
        for claim in ephemeral_claims(pod):
            if key_of(claim) not in self._claims:
                await self.client.create(claim)

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        if old:
            self._unbound_claims.pop(key_of(old), None)
            self._synced_claims.discard(key_of(old))
        if new and new["status"].get("phase") != "Bound":
            self._unbound_claims[key_of(new)] = next(self._change_numbers)
            self.queue.add((CLAIM, key_of(new)))
        if name := dig(new or old or EMPTY, "spec", "volumeName"):
            self._unbound_volumes.discard(name)
            if new is None:
                self.queue.add((VOLUME, name))

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._unbound_volumes.discard(key_of(old or EMPTY))
            return
        self.queue.add((VOLUME, key_of(new)))
        reference = new["spec"].get("claimRef", EMPTY)
        claim_key = f"{reference.get('namespace')}/{reference.get('name')}"
        if claim_key not in self._claims or not is_bound(self._claims[claim_key]):
            self._unbound_volumes.put(new)
        if reference:
            self.queue.add((CLAIM, claim_key))
        else:
            self._enqueue_unbound_claims()

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and any("ephemeral" in volume for volume in new.raw["spec"].get("volumes", ())):
            self.queue.add(("Pod", new.key))

    def _enqueue_unbound_claims(self) -> None:
        for key in sorted(self._synced_claims, key=self._unbound_claims.__getitem__):
            self.queue.add((CLAIM, key))
        self._synced_claims.clear()
