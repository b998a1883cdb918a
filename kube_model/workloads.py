"""Reads from a workload object which pods it wants."""

from collections.abc import Iterator

from kube_model.daemon import daemon_spec
from kube_model.job_indexes import IndexSet
from kube_model.kinds import has_retired_version, kind_of
from kube_model.objects import (
    EMPTY,
    OWNER_NOT_IN_DUMP,
    Obj,
    annotations_of,
    condition_of,
    controller_of,
    dig,
    is_terminating,
    labels_of,
)
from kube_model.selectors import Selector
from kube_model.shapes import Path
from kube_model.trace import WorkloadSpec

WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "DaemonSet", "StatefulSet", "Job")
JOB_CONTROLLER = "kubernetes.io/job-controller"


def pod_template_of(obj: Obj) -> tuple[Path, Obj]:
    """Return a pod itself or the template of a workload or a CronJob, with its path. Any other kind gives {}."""
    kind = kind_of(obj)
    if kind == "Pod":
        return (), obj
    if kind not in (*WORKLOAD_KINDS, "CronJob") or has_retired_version(obj):
        return (), EMPTY
    path = ("spec", "jobTemplate", "spec", "template") if kind == "CronJob" else ("spec", "template")
    return path, dig(obj, *path)


def containers_of(spec: Obj) -> Iterator[tuple[Path, Obj]]:
    """Yield each init container and container of a pod's spec, with its path."""
    for field in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(field, ())):
            yield (field, index), container


def selector_of(workload: Obj) -> Selector:
    """Return the selector of a workload that has its defaults. A ReplicationController's is a plain map of labels."""
    selector = workload["spec"].get("selector")
    return Selector.parse({"matchLabels": selector} if workload["kind"] == "ReplicationController" else selector)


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
    generated_parts = {"ReplicaSet": 2, "ReplicationController": 1, "DaemonSet": 1, "Job": 1}.get(owner_kind, 0)
    return pod_key.rsplit("-", generated_parts)[0]
