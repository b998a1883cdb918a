"""Prepares a dump of a running cluster, from `kubectl get -o yaml`, so that a run can continue from that state."""

from controllers_fake.revisions import REVISION_HASH, revision_name, template_hash
from kube_model.kinds import API_VERSIONS
from kube_model.objects import (
    EMPTY,
    OWNER_NOT_IN_DUMP,
    Obj,
    annotations_of,
    controller_of,
    dig,
    labels_of,
    parse_timestamp,
    with_metadata,
    without,
)
from kube_model.volumes import DEFAULT_CLASS
from schedlab.inputs.manifests import Manifest, in_apply_order

#: If a dump has StorageClasses, the lab's own gets this patch. The dump then decides whether there is a default class.
NOT_DEFAULT = {"metadata": {"annotations": {DEFAULT_CLASS: None}}}


def has_storage_classes(dumped: list[Manifest]) -> bool:
    return any(manifest.kind == "StorageClass" for manifest in dumped)


def is_dumped(manifest: Manifest) -> bool:
    """Return whether the object came from a running cluster. Only an API server assigns a uid."""
    return bool(manifest.object["metadata"].get("uid")) and bool(manifest.key)


def _is_stale(manifest: Manifest) -> bool:
    """Return whether the object is an event or a node heartbeat. The lab makes its own, so these are not restored."""
    return manifest.kind in ("Event", "Heartbeat") or (
        manifest.kind == "Lease" and manifest.key.startswith("kube-node-lease/")
    )


def dumped_and_written(manifests: list[Manifest]) -> tuple[list[Manifest], list[Manifest]]:
    """Return the manifests to restore, and those to apply in their order."""
    dumped = [manifest for manifest in manifests if is_dumped(manifest) and not _is_stale(manifest)]
    return dumped, in_apply_order(manifest for manifest in manifests if not is_dumped(manifest))


def objects_to_restore(dumped: list[Manifest]) -> list[Obj]:
    """Return the dumped objects, adjusted so that the lab's controllers do not delete or replace them."""
    by_uid = {manifest.object["metadata"]["uid"]: manifest for manifest in dumped}
    with_history = {
        (controller_of(manifest.object) or EMPTY).get("uid")
        for manifest in dumped
        if manifest.kind == "ControllerRevision"
    }
    revisions = {
        uid: _revision(owner)
        for uid, owner in by_uid.items()
        if owner.kind in ("DaemonSet", "StatefulSet") and uid not in with_history
    }
    objects = []
    for manifest in dumped:
        obj = manifest.object
        if any(reference["uid"] not in by_uid for reference in obj["metadata"].get("ownerReferences", ())):
            obj = with_metadata(obj, annotations=annotations_of(obj) | {OWNER_NOT_IN_DUMP: "true"})
        # An owner with no ControllerRevisions gets one with the lab's hash, and would replace pods with another hash.
        if manifest.kind == "Pod" and (uid := (controller_of(obj) or EMPTY).get("uid")) in revisions:
            latest = dig(by_uid[uid].object, "status", "updateRevision")
            if latest in (None, labels_of(obj).get(REVISION_HASH)):
                obj = with_metadata(obj, labels=labels_of(obj) | {REVISION_HASH: revisions[uid]})
        objects.append(obj)
    return objects


def implied_classes(dumped: list[Manifest]) -> list[Obj]:
    """Rebuild the PriorityClasses and RuntimeClasses that dumped pods name."""
    return [*_implied_priority_classes(dumped).values(), *_implied_runtime_classes(dumped).values()]


def _implied_priority_classes(dumped: list[Manifest]) -> dict[str, Obj]:
    """Rebuild the PriorityClasses that dumped pods name, so that the pods' replacements get the same priority."""
    specs = [manifest.object["spec"] for manifest in dumped if manifest.kind == "Pod"]
    return {
        name: {
            "apiVersion": API_VERSIONS["PriorityClass"],
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": spec["priority"],
            "preemptionPolicy": spec.get("preemptionPolicy", "PreemptLowerPriority"),
        }
        for spec in specs
        if (name := spec.get("priorityClassName")) and "priority" in spec
    }


def _implied_runtime_classes(dumped: list[Manifest]) -> dict[str, Obj]:
    """Rebuild the RuntimeClasses that dumped pods name, so that the pods' replacements are admitted.

    A class gets its pods' overhead, and the node selector and tolerations that they have beyond their templates.
    """
    by_uid = {manifest.object["metadata"]["uid"]: manifest.object for manifest in dumped}
    classes: dict[str, Obj] = {}
    for manifest in dumped:
        pod = manifest.object
        if manifest.kind != "Pod" or not (name := pod["spec"].get("runtimeClassName")):
            continue
        type_meta = {"apiVersion": API_VERSIONS["RuntimeClass"], "kind": "RuntimeClass"}
        implied = classes.setdefault(name, type_meta | {"metadata": {"name": name}, "handler": "unknown"})
        if overhead := pod["spec"].get("overhead"):
            implied["overhead"] = {"podFixed": overhead}
        owner = by_uid.get((controller_of(pod) or EMPTY).get("uid"), EMPTY)
        if template := dig(owner, "spec", "template", "spec"):
            _add_scheduling(implied.setdefault("scheduling", {}), pod["spec"], template)
    return classes


def _add_scheduling(scheduling: Obj, spec: Obj, template: Obj) -> None:
    """Add the node selector and the tolerations that a pod's `spec` has, and its `template` lacks, to `scheduling`."""
    for key, value in spec.get("nodeSelector", EMPTY).items():
        if key not in template.get("nodeSelector", EMPTY):
            scheduling.setdefault("nodeSelector", {})[key] = value
    for toleration in spec.get("tolerations", ()):
        known = [*template.get("tolerations", ()), *scheduling.get("tolerations", ())]
        is_known = without(toleration, "tolerationSeconds") in [without(other, "tolerationSeconds") for other in known]
        # Kubernetes itself adds the tolerations of its own taints.
        if not is_known and not toleration.get("key", "").startswith("node.kubernetes.io/"):
            scheduling.setdefault("tolerations", []).append(toleration)


def latest_timestamp(dumped: list[Manifest]) -> float:
    """Return the latest time in the dump at which an object was created or started, or a condition was reported."""
    timestamps = []
    for manifest in dumped:
        obj = manifest.object
        timestamps += [dig(obj, "metadata", "creationTimestamp"), dig(obj, "status", "startTime")]
        if manifest.kind in ("Pod", "Node"):
            for condition in dig(obj, "status", "conditions", default=()):
                timestamps += [condition.get("lastTransitionTime"), condition.get("lastHeartbeatTime")]
    return max((seconds_or_zero(timestamp) for timestamp in timestamps if timestamp), default=0.0)


def seconds_or_zero(timestamp: object) -> float:
    try:
        return parse_timestamp(str(timestamp))
    except ValueError:
        return 0.0  # The lab does not validate the status of every kind.


def _revision(owner: Manifest) -> str:
    defaulted = owner.defaulted()
    collisions = dig(defaulted, "status", "collisionCount", default=0)
    if owner.kind == "StatefulSet":
        return revision_name(defaulted, collisions)
    return template_hash(defaulted["spec"]["template"], collisions)
