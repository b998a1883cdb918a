"""Binds claims to volumes, and stands in for the provisioner of every class that has one."""

from controllers_fake.base import Controller, Shared
from kube_model import volumes
from kube_model.api import Patch
from kube_model.client import status_patch
from kube_model.node import ZONE, Node
from kube_model.objects import EMPTY, Obj, annotations_of, controller_reference, dig, is_terminating, key_of, with_spec
from kube_model.pod import Pod
from kube_model.volumes import BIND_COMPLETED, NO_PROVISIONER, SELECTED_NODE, class_name, is_bound

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


class VolumeController(Controller):
    name = "persistentvolume-controller"
    #: One, so that two claims cannot choose one volume.
    workers = 1

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._claims = shared.informer(CLAIM).objects
        self._volumes = shared.informer(VOLUME).objects
        self._classes = shared.informer("StorageClass").objects
        self._unbound: dict[str, None] = {}
        #: The volumes that have no claim, or whose claim is not yet bound to them.
        self._open: dict[str, Obj] = {}
        shared.subscribe(CLAIM, self._on_claim)
        shared.subscribe(VOLUME, self._on_volume)
        shared.subscribe("StorageClass", lambda old, new: self._retry_unbound())
        shared.pods.subscribe(self._on_pod)

    async def sync(self, key: tuple[str, str]) -> None:
        kind, name = key
        if obj := self.shared.find(kind, name):
            await {CLAIM: self._sync_claim, VOLUME: self._sync_volume, "Pod": self._make_ephemeral_claims}[kind](obj)

    async def _sync_claim(self, claim: Obj) -> None:
        spec = claim["spec"]
        if is_bound(claim):
            if (volume := self._volumes.get(spec["volumeName"])) and claim["status"].get("phase") != "Bound":
                await self._bind(claim, volume)
        elif name := spec.get("volumeName"):
            volume = self._volumes.get(name)
            if volume and ("claimRef" not in volume["spec"] or volumes.is_promised_to(volume, claim)):
                await self._bind(claim, volume)
        elif not is_terminating(claim):
            await self._find_volume(claim)

    async def _find_volume(self, claim: Obj) -> None:
        waits, selected = volumes.waits_for_pod(claim, self._classes), annotations_of(claim).get(SELECTED_NODE)
        storage_class = self._classes.get(class_name(claim))
        suitable = volumes.suitable_volumes(claim, self._open.values())
        if suitable and (not waits or volumes.is_promised_to(suitable[0], claim)):
            await self._bind(claim, suitable[0])
        elif "storageClassName" not in claim["spec"] and (default := volumes.default_class(self._classes.values())):
            await self.client.update(with_spec(claim, storageClassName=default))
        elif waits and not selected:
            self.recorder.normal(
                claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding"
            )
        elif storage_class and storage_class["provisioner"] != NO_PROVISIONER:
            volume = _provisioned(claim, storage_class, self.shared.nodes.objects.get(selected or ""))
            self._open[key_of(volume)] = volume = await self.client.create(volume)
            await self._bind(claim, volume)
        else:
            self.recorder.normal(claim, "FailedBinding", "no persistent volumes available for this claim")

    async def _bind(self, claim: Obj, volume: Obj) -> None:
        """The volume first: its resourceVersion decides between claims that race for it."""
        name, reference = key_of(volume), volumes.claim_reference(claim)
        if volume["spec"].get("claimRef") != reference:
            self._open[name] = volume = await self.client.update(with_spec(volume, claimRef=reference))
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
        reference = volume["spec"].get("claimRef", EMPTY)
        phase = volume["status"].get("phase")
        if not reference.get("uid"):
            wanted = "Available"
        elif phase == "Released" or await self._claim_exists(reference):
            return
        elif volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            await self.client.delete(volume)
            return
        else:
            wanted = "Released"
        if phase != wanted:
            patch = status_patch(volume, {"phase": wanted})
            patch.patch["metadata"]["resourceVersion"] = volume["metadata"]["resourceVersion"]
            await self.client.call(patch)

    async def _claim_exists(self, reference: Obj) -> bool:
        key = f"{reference.get('namespace')}/{reference.get('name')}"
        # The claims' watch may be behind the volumes', so ask before giving a volume up.
        claim = self._claims.get(key) or await self.client.find(CLAIM, key)
        return claim is not None and claim["metadata"]["uid"] == reference["uid"]

    async def _make_ephemeral_claims(self, raw: Obj) -> None:
        pod = Pod(raw)
        for volume, key in zip(pod.spec.claimed_volumes, volumes.claim_keys(pod), strict=True):
            if (template := dig(volume, "ephemeral", "volumeClaimTemplate")) and key not in self._claims:
                own = {
                    "name": key.partition("/")[2],
                    "namespace": pod.namespace,
                    "ownerReferences": [controller_reference(raw)],
                }
                metadata = template.get("metadata", EMPTY) | own
                await self.client.create(
                    {"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": template["spec"]}
                )

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        if old:
            self._unbound.pop(key_of(old), None)
        if new and new["status"].get("phase") != "Bound":
            self._unbound[key_of(new)] = None
            self.queue.add((CLAIM, key_of(new)))
        if name := dig(new or old or EMPTY, "spec", "volumeName"):
            self._open.pop(name, None)
            if new is None:
                self.queue.add((VOLUME, name))

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._open.pop(key_of(old or EMPTY), None)
            return
        self.queue.add((VOLUME, key_of(new)))
        reference = new["spec"].get("claimRef", EMPTY)
        promised = f"{reference.get('namespace')}/{reference.get('name')}"
        if promised not in self._claims or not is_bound(self._claims[promised]):
            self._open[key_of(new)] = new
        if reference:
            self.queue.add((CLAIM, promised))
        else:
            self._retry_unbound()

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not old and any("ephemeral" in volume for volume in new.raw["spec"].get("volumes", ())):
            self.queue.add(("Pod", new.key))

    def _retry_unbound(self) -> None:
        for key in self._unbound:
            self.queue.add((CLAIM, key))


def _provisioned(claim: Obj, storage_class: Obj, node: Node | None) -> Obj:
    """Like a cloud disk, it lives in one zone: its pod's, or else the first that its class allows."""
    name, wanted = f"pvc-{claim['metadata']['uid']}", claim["spec"]
    spec = {
        "accessModes": wanted["accessModes"],
        "capacity": {"storage": wanted["resources"]["requests"]["storage"]},
        "claimRef": volumes.claim_reference(claim),
        "csi": {"driver": storage_class["provisioner"], "volumeHandle": name},
        "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
        "storageClassName": key_of(storage_class),
        "volumeMode": wanted["volumeMode"],
    }
    allowed = [
        each for term in storage_class.get("allowedTopologies", ())[:1] for each in term["matchLabelExpressions"]
    ]
    where = {each["key"]: each["values"][0] for each in allowed}
    if node:
        shared = {"ReadWriteMany", "ReadOnlyMany"} & {*wanted["accessModes"]}
        where = {key: node.labels[key] for key in (*where, *(() if shared else (ZONE,))) if key in node.labels}
    if where:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in where.items()]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {"apiVersion": "v1", "kind": VOLUME, "metadata": {"name": name}, "spec": spec}
