"""The PersistentVolume controller binds claims to volumes.

It also acts as the provisioner of every StorageClass that has one, and creates the claims of ephemeral volumes.
"""

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from kube_model import volumes
from kube_model.api import Patch
from kube_model.client import status_patch
from kube_model.node import ZONE, Node
from kube_model.objects import EMPTY, Obj, annotations_of, controller_reference, dig, is_terminating, key_of, with_spec
from kube_model.pod import Pod
from kube_model.volumes import BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE, class_name, is_bound

CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"


class PersistentVolumeController(Controller):
    name = "persistentvolume-controller"
    #: There is only one worker, so that two claims cannot choose the same volume.
    workers = 1

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_object)
        self._claims = informers.for_kind(CLAIM).objects
        self._volumes = informers.for_kind(VOLUME).objects
        self._classes = informers.for_kind("StorageClass").objects
        self._unbound_claims: dict[str, None] = {}
        #: These volumes have no claim, or their claim is not yet bound to them.
        self._unbound_volumes: dict[str, Obj] = {}
        informers.subscribe(CLAIM, self._on_claim)
        informers.subscribe(VOLUME, self._on_volume)
        informers.subscribe("StorageClass", lambda old, new: self._enqueue_unbound_claims())
        informers.pods.subscribe(self._on_pod)

    async def sync_object(self, work_item: tuple[str, str]) -> None:
        """Sync the claim, volume or pod whose kind and key are in `work_item`."""
        kind, key = work_item
        obj = self.informers.find(kind, key)
        if not obj:
            return
        if kind == CLAIM:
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
        elif name := spec.get("volumeName"):
            volume = self._volumes.get(name)
            if volume and ("claimRef" not in volume["spec"] or volumes.is_pre_bound_to(volume, claim)):
                await self._bind(claim, volume)
        elif not is_terminating(claim):
            await self._find_or_provision_volume(claim)

    async def _find_or_provision_volume(self, claim: Obj) -> None:
        """Bind `claim`, which names no volume, to an existing volume or a new one. Upstream: syncUnboundClaim."""
        waits_for_first_consumer = volumes.waits_for_first_consumer(claim, self._classes)
        selected_node = annotations_of(claim).get(SELECTED_NODE)
        storage_class = self._classes.get(class_name(claim))
        suitable = volumes.suitable_volumes(claim, self._unbound_volumes.values())
        if suitable and (not waits_for_first_consumer or volumes.is_pre_bound_to(suitable[0], claim)):
            await self._bind(claim, suitable[0])
        elif "storageClassName" not in claim["spec"] and (default := volumes.default_class(self._classes.values())):
            await self.client.update(with_spec(claim, storageClassName=default))
        elif waits_for_first_consumer and not selected_node:
            self.recorder.normal(
                claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding"
            )
        elif storage_class and storage_class["provisioner"] != NO_PROVISIONER:
            volume = _provisioned_volume(claim, storage_class, self.informers.nodes.objects.get(selected_node or ""))
            self._unbound_volumes[key_of(volume)] = volume = await self.client.create(volume)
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
            self._unbound_volumes[name] = volume = await self.client.update(with_spec(volume, claimRef=reference))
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
        for volume, key in zip(pod.spec.claimed_volumes, volumes.claim_keys(pod), strict=True):
            if (template := dig(volume, "ephemeral", "volumeClaimTemplate")) and key not in self._claims:
                identity = {
                    "name": key.partition("/")[2],
                    "namespace": pod.namespace,
                    "ownerReferences": [controller_reference(pod.raw)],
                }
                metadata = template.get("metadata", EMPTY) | identity
                await self.client.create(
                    {"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": template["spec"]}
                )

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        if old:
            self._unbound_claims.pop(key_of(old), None)
        if new and new["status"].get("phase") != "Bound":
            self._unbound_claims[key_of(new)] = None
            self.queue.add((CLAIM, key_of(new)))
        if name := dig(new or old or EMPTY, "spec", "volumeName"):
            self._unbound_volumes.pop(name, None)
            if new is None:
                self.queue.add((VOLUME, name))

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._unbound_volumes.pop(key_of(old or EMPTY), None)
            return
        self.queue.add((VOLUME, key_of(new)))
        reference = new["spec"].get("claimRef", EMPTY)
        claim_key = f"{reference.get('namespace')}/{reference.get('name')}"
        if claim_key not in self._claims or not is_bound(self._claims[claim_key]):
            self._unbound_volumes[key_of(new)] = new
        if reference:
            self.queue.add((CLAIM, claim_key))
        else:
            self._enqueue_unbound_claims()

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and any("ephemeral" in volume for volume in new.raw["spec"].get("volumes", ())):
            self.queue.add(("Pod", new.key))

    def _enqueue_unbound_claims(self) -> None:
        for key in self._unbound_claims:
            self.queue.add((CLAIM, key))


def _provisioned_volume(claim: Obj, storage_class: Obj, node: Node | None) -> Obj:
    """Return a new volume for `claim`. `node` is the node that the scheduler selected for the claim's pod, if any."""
    name = f"pvc-{claim['metadata']['uid']}"
    claim_spec = claim["spec"]
    spec = {
        "accessModes": claim_spec["accessModes"],
        "capacity": {"storage": claim_spec["resources"]["requests"]["storage"]},
        "claimRef": volumes.claim_reference(claim),
        "csi": {"driver": storage_class["provisioner"], "volumeHandle": name},
        "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
        "storageClassName": key_of(storage_class),
        "volumeMode": claim_spec["volumeMode"],
    }
    if topology := _volume_topology(claim, storage_class, node):
        expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in topology.items()]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
    return {"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec}


def _volume_topology(claim: Obj, storage_class: Obj, node: Node | None) -> dict[str, str]:
    """Return the labels that a node needs to use the new volume of `claim`.

    Like a cloud disk, the volume is in one zone: the zone of `node`, or else the first one that its class allows.
    A volume that many nodes can mount is limited only by its class.
    """
    topology = {}
    if terms := storage_class.get("allowedTopologies"):
        topology = {expression["key"]: expression["values"][0] for expression in terms[0]["matchLabelExpressions"]}
    if not node:
        return topology
    keys = list(topology)
    if {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(claim["spec"]["accessModes"]):
        keys.append(ZONE)
    return {key: node.labels[key] for key in keys if key in node.labels}
