"""These functions decide which volume a claim gets, and build provisioned volumes and ephemeral claims."""

from collections.abc import Iterator, Mapping

from kube_model import volumes
from kube_model.held import held_states
from kube_model.node import ZONE, Node
from kube_model.objects import EMPTY, Obj, annotations_of, controller_reference, dig, key_of
from kube_model.pod import Pod

CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"


def existing_volume_for(claim: Obj, candidates: Mapping[str, Obj], classes: Mapping[str, Obj]) -> Obj | None:
    """Return the one of `candidates` that `claim` can be bound to now, if there is one."""
    if name := claim["spec"].get("volumeName"):
        volume = candidates.get(name)
        is_free = volume and ("claimRef" not in volume["spec"] or volumes.is_pre_bound_to(volume, claim))
        return volume if is_free else None
    suitable = volumes.suitable_volumes(claim, candidates.values())
    if suitable and (
        not volumes.waits_for_first_consumer(claim, classes) or volumes.is_pre_bound_to(suitable[0], claim)
    ):
        return suitable[0]
    return None


def waits_for_node(claim: Obj, classes: Mapping[str, Obj]) -> bool:
    return volumes.waits_for_first_consumer(claim, classes) and not annotations_of(claim).get(volumes.SELECTED_NODE)


def can_provision(claim: Obj, classes: Mapping[str, Obj]) -> bool:
    provisioner = classes.get(volumes.class_name(claim), EMPTY).get("provisioner")
    return provisioner not in (None, volumes.NO_PROVISIONER) and not held_states(claim)


def ephemeral_claims(pod: Pod) -> Iterator[Obj]:
    """Yield the claim of each ephemeral volume of `pod`."""
    for volume, key in zip(pod.spec.claimed_volumes, volumes.claim_keys(pod), strict=True):
        if template := dig(volume, "ephemeral", "volumeClaimTemplate"):
            identity = {
                "name": key.partition("/")[2],
                "namespace": pod.namespace,
                "ownerReferences": [controller_reference(pod.raw)],
            }
            metadata = template.get("metadata", EMPTY) | identity
            yield {"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": template["spec"]}


def provisioned_volume(claim: Obj, storage_class: Obj, node: Node | None) -> Obj:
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
