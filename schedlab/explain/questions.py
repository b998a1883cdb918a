"""This module chooses the pods to explain."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from kube_model.kinds import has_retired_version
from kube_model.label_index import LabelIndex
from kube_model.objects import EMPTY, Obj, condition_of, controller_of, key_of, short_name, without
from kube_model.pod import Pod
from kube_model.shapes import nearest
from kube_model.workloads import selector_of, workload_spec
from schedlab.explain.new_pods import new_pod_of
from schedlab.explain.snapshot import Snapshot
from schedlab.explain.updates import has_new_template
from schedlab.inputs.errors import InputError
from schedlab.sentences import some_of

#: For each kind, these are the words that may come before the slash in a name such as `deployment/web`.
_KIND_ALIASES = {
    "Pod": ("pod", "pods", "po"),
    "Deployment": ("deployment", "deployments", "deploy"),
    "StatefulSet": ("statefulset", "statefulsets", "sts"),
    "Job": ("job", "jobs"),
    "ReplicaSet": ("replicaset", "replicasets", "rs"),
    "DaemonSet": ("daemonset", "daemonsets", "ds"),
    "CronJob": ("cronjob", "cronjobs", "cj"),
    "ReplicationController": ("replicationcontroller", "replicationcontrollers", "rc"),
}
_WORKLOAD_KINDS = list(_KIND_ALIASES)[1:]
_WANTS_NONE = "they want no pod now"


class _PodFinder:
    """Tells whether an unfinished pod matches a workload's selector."""

    def __init__(self, snapshot: Snapshot) -> None:
        #: This has each different set of labels once for each namespace.
        self._label_sets: LabelIndex[Hashable] = LabelIndex()
        #: These uids of the pods' owners, and of their owners, save most workloads a search.
        self._owners: set[str] = set()
        for pod in snapshot.pods.values():
            if not pod.finished:
                self._label_sets.put((pod.namespace, *pod.labels.items()), pod.namespace, pod.labels)
                self._owners.add((pod.controller or EMPTY).get("uid", ""))
        for replica_set in snapshot.objects["ReplicaSet"].values():
            if replica_set["metadata"]["uid"] in self._owners:
                self._owners.add((controller_of(replica_set) or EMPTY).get("uid", ""))

    def has_pods(self, workload: Obj) -> bool:
        if workload["metadata"]["uid"] in self._owners:
            return True
        return bool(self._label_sets.matching(workload["metadata"]["namespace"], selector_of(workload)))


def pending_pods(snapshot: Snapshot) -> list[Pod]:
    """Return every unfinished pod that has no node, and one new pod for each workload that is about to create one."""
    pods = [pod for pod in snapshot.pods.values() if not (pod.node_name or pod.finished or pod.terminating)]
    has_pods = _PodFinder(snapshot).has_pods
    workloads = [workload for kind in _WORKLOAD_KINDS for workload in _objects_of(snapshot, kind)]
    uids = {workload["metadata"]["uid"] for workload in workloads}
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for workload in workloads:
        is_written = (workload["kind"], key_of(workload)) in snapshot.stored.written
        if workload["kind"] == "ReplicaSet" and (controller_of(workload) or EMPTY).get("uid") in uids:
            continue  # Its Deployment stands for it.
        if not (reason := _reason_to_skip(snapshot, workload, has_pods, is_written)):
            pod = new_pod_of(snapshot, workload)
            if is_written or pod.uid not in snapshot.obstacles:
                pods.append(pod)
        elif is_written:
            skipped[reason].append(f"{workload['kind']} {key_of(workload)}")
    for reason, names in skipped.items():
        snapshot.warnings.append(f"these are skipped, since {reason}: {some_of(names)}. Name one to see its next pod.")
    return pods


def _objects_of(snapshot: Snapshot, kind: str) -> list[Obj]:
    return [obj for obj in snapshot.objects[kind].values() if not has_retired_version(obj)]


def _reason_to_skip(snapshot: Snapshot, workload: Obj, has_pods: Callable[[Obj], bool], is_written: bool) -> str:
    """Return why the workload is not about to create a pod, or "" if it is."""
    spec = workload["spec"]
    if workload["kind"] == "CronJob":
        return "" if is_written and not spec["suspend"] else _WANTS_NONE
    is_idle = spec.get("paused") or workload["status"].get("completionTime")
    if is_idle or (workload["kind"] != "DaemonSet" and not workload_spec(workload).replicas):
        return _WANTS_NONE
    before = snapshot.stored.before_apply.get(workload["metadata"]["uid"], workload)
    has_grown = spec.get("replicas", 0) > before["spec"].get("replicas", 0)
    was_refused = condition_of(workload, "ReplicaFailure").get("status") == "True"
    if has_grown or was_refused or has_new_template(snapshot, workload) or not has_pods(workload):
        return ""
    return "pods in the files match their selectors"


def pod_named(snapshot: Snapshot, name: str) -> Pod:
    """Return the pod with this name, taken off its node, or a new pod of the workload with this name."""
    prefix, _, rest = name.partition("/")
    named_kinds = [kind for kind, aliases in _KIND_ALIASES.items() if rest and prefix.lower() in aliases]
    object_name = rest if named_kinds else name
    for kind in named_kinds or _KIND_ALIASES:
        keys = [key for key in map(key_of, _objects_of(snapshot, kind)) if object_name in (key, key.partition("/")[2])]
        if not keys:
            continue
        key = keys[0] if len(keys) == 1 else f"default/{object_name}"
        if key not in keys:
            raise InputError(f'"{name}" is in more than one namespace. Say which: {", ".join(keys)}.')
        if kind == "Pod":
            return _unbind(snapshot, snapshot.pods[key])
        return new_pod_of(snapshot, snapshot.objects[kind][key])
    known = [short_name(key) for kind in _KIND_ALIASES for key in snapshot.objects[kind]]
    suggestion = nearest(object_name, known)
    advice = f'Did you mean "{suggestion}"?' if suggestion else "Leave it out to see every pending pod."
    raise InputError(f'there is no pod or workload "{name}" in these files. {advice}')


def _unbind(snapshot: Snapshot, pod: Pod) -> Pod:
    """Remove the pod from the snapshot's cache, and return it without its node."""
    snapshot.cache.remove_pod(pod.uid)
    return Pod(pod.raw | {"spec": without(pod.raw["spec"], "nodeName")})
