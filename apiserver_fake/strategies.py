"""These rules say what the server itself sets on an object of each kind. Kubernetes calls them REST strategies."""

from apiserver_fake.admission import admit_update, validate_and_default
from apiserver_fake.store import Store
from kube_model.kinds import API_VERSIONS, HPA
from kube_model.objects import EMPTY, Obj, dig, with_spec, without
from kube_model.patch import merge
from kube_model.pod import PodSpec

#: Only the server sets these fields of an object's metadata.
SYSTEM_METADATA = (
    "uid",
    "creationTimestamp",
    "resourceVersion",
    "generation",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
KINDS_WITH_GENERATION = (
    "Pod",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "DaemonSet",
    "StatefulSet",
    "Job",
    "CronJob",
    "PodDisruptionBudget",
)
#: Clients refuse a status that lacks these counters.
_REQUIRED_COUNTERS = {
    HPA: ("desiredReplicas",),
    "ReplicaSet": ("replicas",),
    "ReplicationController": ("replicas",),
    "StatefulSet": ("replicas", "availableReplicas"),
    "DaemonSet": ("currentNumberScheduled", "desiredNumberScheduled", "numberMisscheduled", "numberReady"),
    "PodDisruptionBudget": ("currentHealthy", "desiredHealthy", "disruptionsAllowed", "expectedPods"),
}
_GATED_CONDITION = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}


def initial_fields(kind: str, obj: Obj) -> Obj:
    """Return the top-level fields that the server sets on a new object: its status and, for a Namespace, its spec."""
    if kind == "Pod":
        status: Obj = {"phase": "Pending", "qosClass": PodSpec.parse(obj["spec"]).qos_class}
        if obj["spec"].get("schedulingGates"):
            status["conditions"] = [_GATED_CONDITION]
        return {"status": status}
    if kind == "Namespace":
        return {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
    if kind in ("PersistentVolume", "PersistentVolumeClaim"):
        return {"status": {"phase": "Pending"}}
    if kind in KINDS_WITH_GENERATION or kind == HPA:
        return {"status": dict.fromkeys(_REQUIRED_COUNTERS.get(kind, ()), 0)}
    return EMPTY


def with_generated_selector(job: Obj) -> Obj:
    """Return `job` with a selector and pod labels made from its uid, unless it has a manual selector.

    Upstream: generateSelector.
    """
    if job["spec"].get("manualSelector") and "selector" in job["spec"]:
        return job
    labels = {"controller-uid": job["metadata"]["uid"], "job-name": job["metadata"]["name"][:63].rstrip("-.")}
    labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
    selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}}
    return merge(with_spec(job, selector=selector), {"spec": {"template": {"metadata": {"labels": labels}}}})


def with_required_status_fields(kind: str, old: Obj, status: Obj) -> Obj:
    """Return `status` with the fields that other components rely on, even if the client left them out."""
    if kind == "Node":
        return {"allocatable": status.get("capacity", {}), **status}
    kept = {field: old["status"][field] for field in ("phase", "qosClass") if field in old.get("status", EMPTY)}
    return dict.fromkeys(_REQUIRED_COUNTERS.get(kind, ()), 0) | kept | status


def prepare_for_update(kind: str, old: Obj, given: Obj, store: Store) -> Obj:
    """Return the object to store when `given` replaces `old`.

    An update cannot change the system metadata, or the status of a kind that schedlab models. Upstream: BeforeUpdate.
    """
    is_modelled = kind in API_VERSIONS
    if is_modelled:
        given = without(given, "status")
    new = admit_update(old, validate_and_default(given), store)
    system_metadata = {field: old["metadata"][field] for field in SYSTEM_METADATA if field in old["metadata"]}
    if "generation" in system_metadata and new.get("spec") != old.get("spec"):
        system_metadata["generation"] += 1
    new = {**new, "metadata": without(new["metadata"], *SYSTEM_METADATA) | system_metadata}
    if is_modelled and "status" in old:
        new["status"] = old["status"]
    return new


def is_ready_for_removal(kind: str, obj: Obj) -> bool:
    """Return whether `obj` is being deleted, and has neither a grace period nor a finalizer left."""
    metadata = obj["metadata"]
    if "deletionTimestamp" not in metadata or metadata.get("deletionGracePeriodSeconds") or metadata.get("finalizers"):
        return False
    return kind != "Namespace" or not dig(obj, "spec", "finalizers")
