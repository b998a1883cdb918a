"""This module says what a workload's controller does with the old pods before it creates the next pod."""

from typing import NamedTuple

from controllers_fake.controller_history import CONTROLLER_REVISION, Revision
from controllers_fake.revisions import revision_name
from controllers_fake.rollout import RolloutBounds
from controllers_fake.statefulset_pods import desired_ordinals, ordinal_of
from kube_model.objects import Obj, dig, int_or_percent, key_of
from kube_model.pod import Pod
from kube_model.workloads import pod_template_of
from schedlab.explain.snapshot import Snapshot

ON_DELETE = "its updateStrategy is OnDelete, so an old pod stays until you delete it"


class NoNewPod(Exception):
    """The controller would create no pod. The message says why."""


class StatefulUpdate(NamedTuple):
    """This says which pod a StatefulSet creates next, and which old pods are gone by then."""

    ordinal: int
    revision: Revision
    removed: list[Pod]


def active_pods_of(snapshot: Snapshot, workload: Obj) -> list[Pod]:
    owners = [workload, *snapshot.stored.owned_by("ReplicaSet", workload)]
    pods = (snapshot.pods[key_of(obj)] for owner in owners for obj in snapshot.stored.owned_by("Pod", owner))
    return sorted((pod for pod in pods if not pod.finished), key=lambda pod: (len(pod.name), pod.name))


def has_new_template(snapshot: Snapshot, workload: Obj) -> bool:
    """Return whether a manifest has changed the template of a dumped workload."""
    before = snapshot.stored.before_apply.get(workload["metadata"]["uid"])
    return before is not None and pod_template_of(before) != pod_template_of(workload)


def removed_first(snapshot: Snapshot, workload: Obj) -> list[Pod]:
    """Return the old pods that an update deletes without waiting for a new one, or raise NoNewPod.

    This is for every kind but StatefulSet and DaemonSet.
    """
    if not has_new_template(snapshot, workload):
        return []
    kind, spec = workload["kind"], workload["spec"]
    pods = active_pods_of(snapshot, workload)
    staying = [pod for pod in pods if not pod.terminating]
    if kind in ("ReplicaSet", "ReplicationController") and len(staying) >= spec["replicas"]:
        raise NoNewPod(f"a {kind} does not replace its pods when its template changes")
    if kind != "Deployment":
        return []
    if spec["strategy"]["type"] == "Recreate":
        return pods
    staying.sort(key=lambda pod: (bool(pod.node_name), pod.ready))  # A ReplicaSet deletes its Ready pods last.
    min_available = spec["replicas"] - RolloutBounds.of(workload).max_unavailable
    return staying[: max(0, len(staying) - min_available)]


def stateful_update(snapshot: Snapshot, stateful_set: Obj) -> StatefulUpdate:
    """Return the first missing pod, or else the first that an update replaces, or else one more.

    Raise NoNewPod if an update would create none.
    """
    spec = stateful_set["spec"]
    ordinals = desired_ordinals(spec)
    if not has_new_template(snapshot, stateful_set):
        ordinal = ordinals.start
        while f"{key_of(stateful_set)}-{ordinal}" in snapshot.objects["Pod"]:
            ordinal += 1
        return StatefulUpdate(ordinal, _revision_for(snapshot, stateful_set, ordinal), removed=[])

    set_name = stateful_set["metadata"]["name"]
    numbered = ((ordinal_of(set_name, pod.name), pod) for pod in active_pods_of(snapshot, stateful_set))
    pods = {number: pod for number, pod in numbered if number is not None}
    surplus = [pod for number, pod in pods.items() if number not in ordinals]
    is_ordered = spec["podManagementPolicy"] == "OrderedReady"
    missing = next((number for number in ordinals if number not in pods), None)
    if missing is not None:
        ordinal, waits_for = missing, range(ordinals.start, missing)
        removed = [] if is_ordered else surplus
        if (last := snapshot.pods.get(f"{key_of(stateful_set)}-{missing}")) and last.finished:
            removed.append(last)
    else:
        ordinal, waits_for = _first_replaced(stateful_set), ordinals
        removed = [*surplus, pods[ordinal]]
    if is_ordered and (unready := next((pods[number] for number in waits_for if not pods[number].ready), None)):
        raise NoNewPod(f"its podManagementPolicy is OrderedReady, so it waits until {unready.name} is Ready")
    return StatefulUpdate(ordinal, _revision_for(snapshot, stateful_set, ordinal), removed)


def _first_replaced(stateful_set: Obj) -> int:
    """Return the ordinal that a rolling update begins with, or raise NoNewPod."""
    spec = stateful_set["spec"]
    if spec["updateStrategy"]["type"] == "OnDelete":
        raise NoNewPod(ON_DELETE)
    if not spec["replicas"]:
        raise NoNewPod("it has no replicas")
    if (partition := _partition(stateful_set)) >= spec["replicas"]:
        raise NoNewPod(f"its partition is {partition:,}, so every pod keeps the old template")
    return desired_ordinals(spec)[-1]


def _partition(stateful_set: Obj) -> int:
    strategy = stateful_set["spec"]["updateStrategy"]
    return 0 if strategy["type"] == "OnDelete" else int(dig(strategy, "rollingUpdate", "partition", default=0))


def _revision_for(snapshot: Snapshot, stateful_set: Obj, ordinal: int) -> Revision:
    """Return the revision that a new pod gets. Below the partition, that is the current one and not the newest."""
    source = stateful_set
    if ordinal < desired_ordinals(stateful_set["spec"]).start + _partition(stateful_set):
        key = f"{stateful_set['metadata']['namespace']}/{stateful_set['status'].get('currentRevision')}"
        if (stored := snapshot.objects[CONTROLLER_REVISION].get(key)) and Revision.parse(stored).template:
            return Revision.parse(stored)
        source = snapshot.stored.before_apply.get(stateful_set["metadata"]["uid"], stateful_set)
    return Revision(1, revision_name(source), source["spec"]["template"], raw={})


def daemon_nodes(snapshot: Snapshot, daemon_set: Obj, eligible: list[str], without_pod: list[str]) -> list[str]:
    """Return the nodes for which a DaemonSet's pod is judged, or raise NoNewPod."""
    if not has_new_template(snapshot, daemon_set):
        return without_pod or eligible
    if daemon_set["spec"]["updateStrategy"]["type"] != "OnDelete":
        return eligible
    if not without_pod:
        raise NoNewPod(ON_DELETE)
    return without_pod


def surges(snapshot: Snapshot, daemon_set: Obj) -> bool:
    """Return whether an update of a DaemonSet creates each new pod beside the old one."""
    max_surge = dig(daemon_set, "spec", "updateStrategy", "rollingUpdate", "maxSurge", default=0)
    return has_new_template(snapshot, daemon_set) and int_or_percent(max_surge, 1, round_up=True) > 0
