"""Claims, volumes and storage classes: the rules that the scheduler and the volume controller share."""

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
    """A pod's own ephemeral volumes have claims too, named after it."""
    return [
        f"{pod.key}-{volume['name']}"
        if "ephemeral" in volume
        else f"{pod.namespace}/{volume['persistentVolumeClaim']['claimName']}"
        for volume in pod.spec.claimed_volumes
    ]


def class_name(obj: Obj) -> str:
    """Of a claim or a volume."""
    name: str = annotations_of(obj).get(
        "volume.beta.kubernetes.io/storage-class", obj["spec"].get("storageClassName", "")
    )
    return name


def default_class(classes: Iterable[Obj]) -> str | None:
    defaults = [each["metadata"] for each in classes if annotations_of(each).get(DEFAULT_CLASS) == "true"]
    newest = max(defaults, key=lambda metadata: int(metadata.get("resourceVersion") or 0), default=None)
    return newest["name"] if newest else None


def is_bound(claim: Obj) -> bool:
    return bool(claim["spec"].get("volumeName")) and BIND_COMPLETED in annotations_of(claim)


def waits_for_pod(claim: Obj, classes: Mapping[str, Obj]) -> bool:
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


def is_promised_to(volume: Obj, claim: Obj) -> bool:
    reference, metadata = volume["spec"].get("claimRef", EMPTY), claim["metadata"]
    same_name = (reference.get("namespace"), reference.get("name")) == (metadata["namespace"], metadata["name"])
    return same_name and reference.get("uid", metadata["uid"]) == metadata["uid"]


def suitable_volumes(claim: Obj, volumes: Iterable[Obj]) -> list[Obj]:
    """Smallest first. A volume that is promised to the claim is the only one."""
    spec, needed, wanted_class, found = claim["spec"], requested_bytes(claim), class_name(claim), []
    selector = Selector.parse(spec.get("selector", EMPTY))
    for volume in volumes:
        own = volume["spec"]
        promised = is_promised_to(volume, claim)
        if ("claimRef" in own and not promised) or is_terminating(volume):
            continue
        if (
            capacity_bytes(volume) < needed
            or own["volumeMode"] != spec["volumeMode"]
            or class_name(volume) != wanted_class
        ):
            continue
        if promised:
            return [volume]
        available = dig(volume, "status", "phase") == "Available"
        if available and selector.matches(labels_of(volume)) and {*spec["accessModes"]} <= {*own["accessModes"]}:
            found.append(volume)
    return sorted(found, key=capacity_bytes)


def reachable_from(volume: Obj) -> NodeSelector:
    return NodeSelector.parse(dig(volume, "spec", "nodeAffinity", "required"))


def provisions_on(storage_class: Obj | None) -> NodeSelector:
    """The nodes for which a class can make a volume."""
    if storage_class is None or storage_class["provisioner"] == NO_PROVISIONER:
        return NodeSelector()
    terms = [
        NodeTerm(
            Selector(Requirement(each["key"], "In", tuple(each["values"])) for each in term["matchLabelExpressions"])
        )
        for term in storage_class.get("allowedTopologies", ())
    ]
    return NodeSelector(terms) or ANY_NODE
