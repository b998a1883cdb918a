"""Objects that `kubectl get -o yaml` took from a running cluster, made ready to go on from where they were."""

from controllers_fake.revisions import REVISION_HASH, stateful_revision, template_hash
from kube_model.kinds import API_VERSIONS
from kube_model.objects import (
    EMPTY,
    OWNER_ELSEWHERE,
    Obj,
    annotations_of,
    controller_of,
    dig,
    labels_of,
    parse_timestamp,
    with_metadata,
)
from schedlab.inputs.manifests import Manifest


def is_dumped(manifest: Manifest) -> bool:
    """Only an API server gives out uids."""
    return bool(manifest.object["metadata"].get("uid")) and bool(manifest.key)


def is_stale(manifest: Manifest) -> bool:
    """A record of the other cluster's past, which ours keeps for itself."""
    return manifest.kind in ("Event", "Heartbeat") or (
        manifest.kind == "Lease" and manifest.key.startswith("kube-node-lease/")
    )


def resumable(dumped: list[Manifest]) -> list[Obj]:
    by_uid = {each.object["metadata"]["uid"]: each for each in dumped}
    revisions = {uid: _revision(each) for uid, each in by_uid.items() if each.kind in ("DaemonSet", "StatefulSet")}
    objects = []
    for manifest in dumped:
        obj = manifest.object
        if any(reference["uid"] not in by_uid for reference in obj["metadata"].get("ownerReferences", ())):
            obj = with_metadata(obj, annotations=annotations_of(obj) | {OWNER_ELSEWHERE: "true"})
        # Our hash of a template is not Kubernetes's, and a pod with the wrong one would be replaced.
        if manifest.kind == "Pod" and (uid := (controller_of(obj) or EMPTY).get("uid")) in revisions:
            latest = dig(by_uid[uid].object, "status", "updateRevision")
            if latest in (None, labels_of(obj).get(REVISION_HASH)):
                obj = with_metadata(obj, labels=labels_of(obj) | {REVISION_HASH: revisions[uid]})
        objects.append(obj)
    return objects


def implied_priority_classes(dumped: list[Manifest]) -> dict[str, Obj]:
    """Dumped pods carry their class's value, so their replacements can have it too."""
    specs = [each.object["spec"] for each in dumped if each.kind == "Pod"]
    return {
        name: {"apiVersion": API_VERSIONS["PriorityClass"], "kind": "PriorityClass", "metadata": {"name": name}}
        | {"value": spec["priority"], "preemptionPolicy": spec.get("preemptionPolicy", "PreemptLowerPriority")}
        for spec in specs
        if (name := spec.get("priorityClassName")) and "priority" in spec
    }


def latest_moment(dumped: list[Manifest]) -> float:
    stamps = [
        dig(each.object, *path)
        for each in dumped
        for path in (("metadata", "creationTimestamp"), ("status", "startTime"))
    ]
    stamps += [
        each.get("lastTransitionTime")
        for manifest in dumped
        if manifest.kind == "Pod"
        for each in dig(manifest.object, "status", "conditions", default=())
    ]
    return max((_moment(stamp) for stamp in stamps if stamp), default=0.0)


def _moment(stamp: object) -> float:
    try:
        return parse_timestamp(str(stamp))
    except ValueError:
        return 0.0  # the status of a kind that we do not check


def _revision(owner: Manifest) -> str:
    defaulted = owner.defaulted()
    return stateful_revision(defaulted) if owner.kind == "StatefulSet" else template_hash(defaulted["spec"]["template"])
