"""The Job controller keeps each Job's pods in groups, so that a sync need not read the pods that it has counted."""

import re

from controllers_fake.pod_control import pod_from_template
from controllers_fake.pod_index import ready_since
from kube_model.objects import Obj, annotations_of, labels_of, with_spec
from kube_model.pod import Pod, container_statuses

#: This finalizer keeps a pod in the store until its Job's status has counted it.
TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
NO_INDEX = -1
_MAX_GENERATE_NAME_LENGTH = 58
_PHASE_ORDER = ("Pending", "Unknown", "Running")
_INDEX_VARIABLE = {
    "name": "JOB_COMPLETION_INDEX",
    "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.labels['{COMPLETION_INDEX}']"}},
}


class JobPods:
    """These are the pods of one Job, by uid. A finished pod that has been counted is in no group."""

    def __init__(self) -> None:
        self.active: dict[str, Pod] = {}
        self.active_by_index: dict[int, dict[str, Pod]] = {}
        #: These pods are terminating, or have finished and still have the tracking finalizer.
        self.ended: dict[str, Pod] = {}
        self.ready = 0
        #: This is the sum of the container restarts of the pods that have not finished.
        self.restarts = 0

    def add(self, pod: Pod) -> None:
        if not pod.finished:
            self.restarts += sum(_restart_counts(pod))
        if not pod.finished and not pod.terminating:
            self.active[pod.uid] = pod
            self.active_by_index.setdefault(completion_index(pod), {})[pod.uid] = pod
            self.ready += int(pod.ready)
        elif pod.terminating or is_tracked(pod):
            self.ended[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        if not pod.finished:
            self.restarts -= sum(_restart_counts(pod))
        self.ended.pop(pod.uid, None)
        if self.active.pop(pod.uid, None):
            self.ready -= int(pod.ready)
            index = completion_index(pod)
            del self.active_by_index[index][pod.uid]
            if not self.active_by_index[index]:
                del self.active_by_index[index]

    def for_removal(self, spec: Obj, at_least: int) -> list[Pod]:
        """Return the active pods to delete. Upstream: activePodsForRemoval.

        An Indexed Job always loses the pods whose index is not valid, and all but one pod of each index.
        """
        surplus: dict[str, Pod] = {}
        if spec["completionMode"] == "Indexed":
            for index, pods in self.active_by_index.items():
                if not 0 <= index < spec["completions"]:
                    surplus |= pods
                elif len(pods) > 1:
                    surplus |= {pod.uid: pod for pod in sorted(pods.values(), key=_progress)[:-1]}
        if len(surplus) >= at_least:
            return list(surplus.values())
        others = [pod for pod in self.active.values() if pod.uid not in surplus]
        others.sort(key=lambda pod: (_progress(pod), completion_index(pod), pod.uid))
        return [*surplus.values(), *others][:at_least]


def is_tracked(pod: Pod) -> bool:
    return TRACKING_FINALIZER in pod.raw["metadata"].get("finalizers", ())


def completion_index(pod: Pod) -> int:
    return annotated_number(pod, COMPLETION_INDEX, default=NO_INDEX)


def annotated_number(pod: Pod, annotation: str, default: int = 0) -> int:
    text = pod.annotations.get(annotation)
    return int(text) if text and re.fullmatch(r"[0-9]{1,10}", text) else default


def with_tracking_finalizer(obj: Obj) -> list[str]:
    """Return the finalizers of a pod or a template, with the tracking finalizer among them."""
    return list(dict.fromkeys([*obj["metadata"].get("finalizers", ()), TRACKING_FINALIZER]))


def new_pod(job: Obj) -> Obj:
    """Return a pod from the template of `job`, with the tracking finalizer."""
    return pod_from_template(job, finalizers=with_tracking_finalizer(job["spec"]["template"]))


def new_indexed_pod(job: Obj, index: int, annotations: dict[str, str]) -> Obj:
    """Return a pod that has `index` in its name, hostname, label, annotation and environment."""
    pod = new_pod(job)
    name = job["metadata"]["name"]
    suffix = f"-{index}-"
    pod["metadata"] |= {
        "generateName": name[: _MAX_GENERATE_NAME_LENGTH - len(suffix)] + suffix,
        "labels": labels_of(pod) | {COMPLETION_INDEX: str(index)},
        "annotations": annotations_of(pod) | {COMPLETION_INDEX: str(index)} | annotations,
    }
    containers = {
        field: [_with_index_variable(container) for container in pod["spec"][field]]
        for field in ("initContainers", "containers")
        if field in pod["spec"]
    }
    return with_spec(pod, hostname=f"{name}-{index}", **containers)


def _with_index_variable(container: Obj) -> Obj:
    variables = container.get("env", [])
    if any(variable.get("name") == _INDEX_VARIABLE["name"] for variable in variables):
        return container
    return container | {"env": [*variables, _INDEX_VARIABLE]}


def _restart_counts(pod: Pod) -> list[int]:
    return [container.get("restartCount", 0) for container in container_statuses(pod.raw)]


def _progress(pod: Pod) -> tuple[float, ...]:
    """Return a key that sorts first the pod whose loss costs least. Upstream: ActivePods."""
    return (
        bool(pod.node_name),
        _PHASE_ORDER.index(pod.phase),
        pod.ready,
        -ready_since(pod) if pod.ready else 0,
        -max(_restart_counts(pod), default=0),
        -pod.created,
    )
