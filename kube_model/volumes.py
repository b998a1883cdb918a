"""The scheduler and the volume controller share these rules about claims, volumes and storage classes."""

from collections.abc import Iterable, Mapping

from kube_model.objects import EMPTY, Obj, annotations_of, dig, is_terminating, labels_of
from kube_model.pod import Pod
from kube_model.quantity import amount
from kube_model.selectors import ANY_NODE, NodeSelector, NodeTerm, Requirement, Selector

NO_PROVISIONER = "kubernetes.io/no-provisioner"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def claim_keys(pod: Pod) -> list[str]:
    """Return the keys of the claims that `pod` uses. The claim of an ephemeral volume is named after the pod."""
    keys = []
    for volume in pod.spec.claimed_volumes:
        if "ephemeral" in volume:
            keys.append(f"{pod.key}-{volume['name']}")
        else:
            keys.append(f"{pod.namespace}/{volume['persistentVolumeClaim']['claimName']}")
    return keys


def class_name(obj: Obj) -> str:
    """Return the storage class name of a claim or a volume."""
    name: str = annotations_of(obj).get(
        "volume.beta.kubernetes.io/storage-class", obj["spec"].get("storageClassName", "")
    )
    return name


def default_class(classes: Iterable[Obj]) -> str | None:
    """Return the name of the newest default storage class, or None. Upstream: GetDefaultClass."""
    defaults = [
        storage_class["metadata"]
        for storage_class in classes
        if annotations_of(storage_class).get(DEFAULT_CLASS) == "true"
    ]
    newest = max(defaults, key=lambda metadata: int(metadata.get("resourceVersion") or 0), default=None)
    return newest["name"] if newest else None


def is_bound(claim: Obj) -> bool:
    return bool(claim["spec"].get("volumeName")) and BIND_COMPLETED in annotations_of(claim)


def waits_for_first_consumer(claim: Obj, classes: Mapping[str, Obj]) -> bool:
    """Return whether `claim` gets no volume until the scheduler picks a node for a pod that uses it."""
    mode = classes.get(class_name(claim), EMPTY).get("volumeBindingMode")
    return mode == "WaitForFirstConsumer" and not claim["spec"].get("volumeName")


def requested_bytes(claim: Obj) -> int:
    return amount("storage", claim["spec"]["resources"]["requests"]["storage"])


def capacity_bytes(volume: Obj) -> int:
    return amount("storage", volume["spec"]["capacity"]["storage"])


def claim_reference(claim: Obj) -> Obj:
    metadata = claim["metadata"]
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim"} | {
        field: metadata[field] for field in ("namespace", "name", "uid")
    }


def is_pre_bound_to(volume: Obj, claim: Obj) -> bool:
    """Return whether the claimRef of `volume` names `claim`. Upstream: IsVolumeBoundToClaim."""
    reference, metadata = volume["spec"].get("claimRef", EMPTY), claim["metadata"]
    same_name = (reference.get("namespace"), reference.get("name")) == (metadata["namespace"], metadata["name"])
    return same_name and reference.get("uid", metadata["uid"]) == metadata["uid"]


def is_free(volume: Obj) -> bool:
    """Return whether any claim may take `volume`."""
    is_available = dig(volume, "status", "phase") == "Available"
    return is_available and "claimRef" not in volume["spec"] and not is_terminating(volume)


def suitable_volumes(claim: Obj, volumes: Iterable[Obj]) -> list[Obj]:
    """Return the volumes that could be bound to `claim`, smallest first. Upstream: FindMatchingVolume.

    If a suitable volume is pre-bound to the claim, return only that volume.
    """
    spec = claim["spec"]
    needed = requested_bytes(claim)
    wanted_class = class_name(claim)
    selector = Selector.parse(spec.get("selector", EMPTY))
    found = []
    for volume in volumes:
        volume_spec = volume["spec"]
        pre_bound = is_pre_bound_to(volume, claim)
        if ("claimRef" in volume_spec and not pre_bound) or is_terminating(volume):
            continue
        if (
            capacity_bytes(volume) < needed
            or volume_spec["volumeMode"] != spec["volumeMode"]
            or class_name(volume) != wanted_class
        ):
            continue
        if pre_bound:
            return [volume]
        if (
            is_free(volume)
            and selector.matches(labels_of(volume))
            and {*spec["accessModes"]} <= {*volume_spec["accessModes"]}
        ):
            found.append(volume)
    return sorted(found, key=capacity_bytes)


def volume_node_selector(volume: Obj) -> NodeSelector:
    """Return the selector of the nodes that can use `volume`."""
    return NodeSelector.parse(dig(volume, "spec", "nodeAffinity", "required"))


def provisioning_node_selector(storage_class: Obj | None) -> NodeSelector:
    """Return the selector of the nodes for which `storage_class` can provision a volume."""
    if storage_class is None or storage_class["provisioner"] == NO_PROVISIONER:
        return NodeSelector()
    terms = [
        NodeTerm(
            Selector(Requirement(label["key"], "In", tuple(label["values"])) for label in term["matchLabelExpressions"])
        )
        for term in storage_class.get("allowedTopologies", ())
    ]
    return NodeSelector(terms) or ANY_NODE
