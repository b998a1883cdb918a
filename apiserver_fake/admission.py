"""Admission validates an object, fills in its defaults and may refuse it, before it is stored."""

from collections.abc import Iterable, Mapping

import msgspec

from apiserver_fake.errors import forbidden, invalid, not_found
from apiserver_fake.limit_range import apply_limit_ranges
from apiserver_fake.runtime_class import with_runtime_class
from apiserver_fake.store import Store
from kube_model.api import ApiError
from kube_model.caches import parse_cache
from kube_model.defaulting import with_defaults
from kube_model.kinds import kind_of
from kube_model.node import HOSTNAME
from kube_model.objects import Obj, dig, is_terminating, key_of, labels_of, with_metadata, with_spec, without
from kube_model.schemas import validate
from kube_model.schemas.common import dns_name, label_value
from kube_model.volumes import class_name, default_class

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
#: `admit_creation` reads only objects of these kinds to decide on a pod.
KINDS_THAT_ADMIT_PODS = ("Namespace", "LimitRange", "PriorityClass", "RuntimeClass")

_IMMUTABLE_FIELDS = {
    **dict.fromkeys(["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet"], (("spec", "selector"),)),
    "Job": (("spec", "template", "spec", "containers"), ("spec", "completionMode")),
    "PriorityClass": (("value",), ("preemptionPolicy",)),
    "RuntimeClass": (("handler",),),
}
_MUTABLE_POD_FIELDS = ("activeDeadlineSeconds", "tolerations", "terminationGracePeriodSeconds", "schedulingGates")


def validate_and_default(obj: Obj) -> Obj:
    """Return `obj` with its defaults, or raise 422.

    The pods of one template, and the nodes of one pool, differ only in their names. The name is replaced by a fixed
    one, so that the rest is checked only once and its result is shared.
    """
    kind = obj.get("kind")
    try:
        if kind == "Pod":
            name = dns_name(dig(obj, "metadata", "name"))
            template = with_metadata(obj, name="pod")
            return with_metadata(_validate_and_default_cached(msgspec.msgpack.encode(template)), name=name)
        if kind == "Node" and (hostname := dig(obj, "metadata", "labels", HOSTNAME)):
            template = with_metadata(obj, name="node", labels=labels_of(obj) | {HOSTNAME: "node"})
            node = _validate_and_default_cached(msgspec.msgpack.encode(template))
            labels = labels_of(node) | {HOSTNAME: label_value(hostname)}
            return with_metadata(node, name=dns_name(dig(obj, "metadata", "name")), labels=labels)
    except (ValueError, ApiError):
        pass  # The uncached check below raises the error again, with the object's real name.
    return _validate_and_default(obj)


@parse_cache
def _validate_and_default_cached(encoded: bytes) -> Obj:
    return _validate_and_default(msgspec.msgpack.decode(encoded))


def _validate_and_default(obj: Obj) -> Obj:
    cleaned, problems = validate(obj)
    if errors := [str(problem) for problem in problems if not problem.is_warning]:
        raise invalid(str(obj.get("kind")), str(dig(obj, "metadata", "name", default="")), *errors)
    return with_defaults(cleaned)


def admit_creation(kind: str, obj: Obj, store: Store) -> Obj:
    """Check the namespace of a new object, and apply limit ranges and its storage, priority or runtime class."""
    if name := obj["metadata"].get("namespace"):
        namespace = store.objects["Namespace"].get(name)
        if namespace is None:
            raise not_found("Namespace", name)
        if is_terminating(namespace):
            why = f"unable to create new content in namespace {name} because it is being terminated"
            raise forbidden(kind, key_of(obj), why, ("metadata.namespace", f"namespace {name} is being terminated"))
    if kind in ("Pod", "PersistentVolumeClaim") and (limit_ranges := store.objects["LimitRange"]):
        obj = apply_limit_ranges(kind, obj, limit_ranges.values())
    if kind == "PersistentVolumeClaim":
        return with_default_class(obj, store.objects["StorageClass"].values())
    if kind == "Pod":
        return with_runtime_class(with_priority(obj, store.objects["PriorityClass"]), store.objects["RuntimeClass"])
    return obj


def with_default_class(claim: Obj, classes: Iterable[Obj]) -> Obj:
    """Return `claim` with the default StorageClass, if there is one and the claim names no class."""
    if "storageClassName" in claim["spec"] or class_name(claim):
        return claim
    name = default_class(classes)
    return with_spec(claim, storageClassName=name) if name else claim


def with_priority(pod: Obj, classes: Mapping[str, Obj]) -> Obj:
    """Return `pod` with the priority and preemption policy of its PriorityClass, or of the global default class.

    Upstream: the Priority admission plugin.
    """
    spec = pod["spec"]
    if name := spec.get("priorityClassName"):
        if name not in classes:
            raise forbidden("Pod", key_of(pod), f"no PriorityClass with name {name} was found")
        priority_class = classes[name]
    else:
        defaults = [candidate for candidate in classes.values() if candidate.get("globalDefault")]
        priority_class = min(defaults, key=lambda candidate: candidate["value"]) if defaults else {}
    resolved = {
        "priority": priority_class.get("value", 0),
        "preemptionPolicy": priority_class.get("preemptionPolicy", "PreemptLowerPriority"),
    }
    for field, value in resolved.items():
        if spec.get(field, value) != value:
            why = f"spec.{field} is {spec[field]}, but its priority class gives {value}; set priorityClassName instead"
            raise forbidden("Pod", key_of(pod), why)
    if priority_class and not name:
        resolved["priorityClassName"] = priority_class["metadata"]["name"]
    return with_spec(pod, **resolved)


def admit_update(old: Obj, new: Obj, store: Store) -> Obj:
    """Return the object that replaces `old`, or raise 422 if `new` changes an immutable field."""
    kind = kind_of(old)
    for path in _IMMUTABLE_FIELDS.get(kind, ()):
        if dig(old, *path) != dig(new, *path):
            raise invalid(kind, key_of(old), f"{'.'.join(path)}: field is immutable")
    if kind == "Pod":
        if old["spec"] != new["spec"] and (limit_ranges := store.objects["LimitRange"]):
            # A manifest that is applied again lacks the defaults that the pod got when it was created.
            new = apply_limit_ranges(kind, new, limit_ranges.values())
        _validate_pod_update(old, new)
    return new


def _validate_pod_update(old: Obj, new: Obj) -> None:
    """Raise 422 if `new` changes a part of the spec that may not change. Upstream: ValidatePodUpdate."""
    gates = old["spec"].get("schedulingGates", ())
    mutable_fields: tuple[str, ...] = _MUTABLE_POD_FIELDS
    if gates:  # While a pod is gated, the choice of its nodes may still change.
        mutable_fields += ("nodeSelector", "affinity")
    if _immutable_part(old["spec"], mutable_fields) != _immutable_part(new["spec"], mutable_fields):
        why = f"pod updates may not change fields other than the images and {', '.join(_MUTABLE_POD_FIELDS)}"
        raise invalid("Pod", key_of(old), f"spec: Forbidden: {why}")
    if any(gate not in gates for gate in new["spec"].get("schedulingGates", ())):
        raise invalid("Pod", key_of(old), "spec.schedulingGates: Forbidden: only deletion is allowed")


def _immutable_part(spec: Obj, mutable_fields: tuple[str, ...]) -> Obj:
    """Return a pod's spec without `mutable_fields` and without its containers' images."""
    containers = {
        field: [without(container, "image", "imagePullPolicy") for container in spec[field]]
        for field in ("containers", "initContainers")
        if field in spec
    }
    return without(spec, *mutable_fields) | containers
