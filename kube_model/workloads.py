"""Reads from a workload object which pods it wants."""

from kube_model.daemon import daemon_spec
from kube_model.job_indexes import IndexSet
from kube_model.objects import (
    OWNER_NOT_IN_DUMP,
    Obj,
    annotations_of,
    condition_of,
    controller_of,
    dig,
    is_terminating,
    labels_of,
)
from kube_model.trace import WorkloadSpec

WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job")
JOB_CONTROLLER = "kubernetes.io/job-controller"


def workload_spec(obj: Obj) -> WorkloadSpec:
    """Return what a workload wants. `obj` must have its defaults."""
    spec = obj["spec"]
    wanted = WorkloadSpec(spec.get("replicas", 0), labels_of(spec["template"]))
    match obj["kind"]:
        case "ReplicaSet":
            owner = controller_of(obj)
            if owner and owner["kind"] == "Deployment" and OWNER_NOT_IN_DUMP not in annotations_of(obj):
                wanted.deployment = owner["name"]
        case "StatefulSet":
            wanted.ordered = spec["podManagementPolicy"] == "OrderedReady"
        case "DaemonSet":
            pod_spec = spec["template"]["spec"] | daemon_spec(obj)
            fields = ("nodeName", "nodeSelector", "affinity", "tolerations")
            wanted.node_rules = {name: pod_spec[name] for name in fields if name in pod_spec}
        case "Job":
            wanted.outcome = next((outcome for outcome in ("Complete", "Failed") if _is_true(obj, outcome)), "")
            is_ending = wanted.outcome or _is_true(obj, "FailureTarget") or _is_true(obj, "SuccessCriteriaMet")
            wanted.replicas = 0 if spec["suspend"] or is_ending or is_managed_externally(obj) else spec["parallelism"]
            if completions := spec.get("completions"):
                # An index that has failed gets no more pods.
                completions -= len(IndexSet.parse(dig(obj, "status", "failedIndexes", default=""), completions))
            wanted.completions = completions
            wanted.succeeded = dig(obj, "status", "succeeded", default=0)
    if is_terminating(obj):
        wanted.replicas = 0
        wanted.node_rules = None
    return wanted


def is_managed_externally(job: Obj) -> bool:
    """Return whether managedBy gives `job` to a controller other than the Job controller."""
    return bool(job["spec"].get("managedBy", JOB_CONTROLLER) != JOB_CONTROLLER)


def _is_true(obj: Obj, condition_type: str) -> bool:
    return condition_of(obj, condition_type).get("status") == "True"


def stable_name(pod_key: str, owner_kind: str) -> str:
    """Return a pod's key without the parts that differ from run to run: its random suffix and its template's hash."""
    generated_parts = {"ReplicaSet": 2, "DaemonSet": 1, "Job": 1}.get(owner_kind, 0)
    return pod_key.rsplit("-", generated_parts)[0]
