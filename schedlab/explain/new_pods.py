"""This module makes the next pod of a workload. Its controller's own code builds it, and admission checks it."""

from collections.abc import Iterable, Iterator

from apiserver_fake.request_context import RequestContext
from controllers_fake import job_pods, statefulset_pods
from controllers_fake.controller_history import Revision
from controllers_fake.cronjob import job_for
from controllers_fake.daemonset import new_daemon_pods
from controllers_fake.daemonset_nodes import nodes_that_get_a_pod
from controllers_fake.deployment import has_template, new_replica_set
from controllers_fake.pod_control import pod_from_template
from controllers_fake.revisions import revision_name, template_hash
from kube_model.api import CONTROLLERS, ApiError
from kube_model.daemon import target_node
from kube_model.defaulting import with_defaults
from kube_model.kinds import POD_GROUP
from kube_model.node import Node
from kube_model.objects import (
    EMPTY,
    Obj,
    controller_of,
    dig,
    int_or_percent,
    key_of,
    timestamp,
    with_metadata,
    with_spec,
)
from kube_model.pod import Pod
from kube_model.workloads import pod_template_of
from schedlab.explain.snapshot import Snapshot
from schedlab.sentences import counted
from scheduler_shard.plugins.coscheduling import group_of

_DRY_RUN = RequestContext(CONTROLLERS, dry_run=True)


def new_pod_of(snapshot: Snapshot, workload: Obj) -> Pod:
    """Return the pod that the workload would get next. The snapshot knows if it would be refused."""
    try:
        if refusal := snapshot.refusals.get(workload["metadata"]["uid"]):
            raise ApiError(403, "Forbidden", refusal)
        if workload["spec"].get("paused") and not _current_replica_set(snapshot, workload):
            return _not_created(snapshot, workload, "the Deployment is paused")
        owner = _direct_owner(snapshot, workload)
        pod = _daemon_pod(snapshot, owner) if owner["kind"] == "DaemonSet" else _next_pod(snapshot, workload, owner)
    except ApiError as error:
        pod = _stand_in(workload)
        snapshot.refusals[pod.uid] = str(error)
    else:
        for member in (pod, *_gang_members(snapshot, pod, owner)):
            snapshot.observe_new(member)
    snapshot.shown_names[pod.uid] = key_of(workload)
    return pod


def _direct_owner(snapshot: Snapshot, workload: Obj) -> Obj:
    """Return the object that creates the pods: a Deployment's ReplicaSet, a CronJob's Job, or else the workload."""
    if workload["kind"] == "CronJob":
        return snapshot.stored.create(job_for(workload, due=0))
    if workload["kind"] != "Deployment":
        return workload
    replica_set = _current_replica_set(snapshot, workload)
    return replica_set or snapshot.stored.create(
        new_replica_set(workload, workload["spec"]["replicas"], {}, collisions=0)
    )


def _owned_by(objects: Iterable[Obj], owners: Iterable[Obj]) -> list[Obj]:
    uids = {owner["metadata"]["uid"] for owner in owners}
    return [obj for obj in objects if (controller_of(obj) or EMPTY).get("uid") in uids]


def _current_replica_set(snapshot: Snapshot, deployment: Obj) -> Obj | None:
    replica_sets = _owned_by(snapshot.objects["ReplicaSet"].values(), [deployment])
    return next((each for each in replica_sets if has_template(each, deployment["spec"]["template"])), None)


def _active_pods_of(snapshot: Snapshot, workload: Obj) -> list[Pod]:
    owners = [workload, *_owned_by(snapshot.objects["ReplicaSet"].values(), [workload])]
    pods = (snapshot.pods[key_of(obj)] for obj in _owned_by(snapshot.objects["Pod"].values(), owners))
    return sorted((pod for pod in pods if not pod.finished), key=lambda pod: (len(pod.name), pod.name))


def has_new_template(snapshot: Snapshot, workload: Obj) -> bool:
    """Return whether a manifest has changed the template of a dumped workload."""
    before = snapshot.stored.before_apply.get(workload["metadata"]["uid"])
    return before is not None and pod_template_of(before) != pod_template_of(workload)


def _removed_first(snapshot: Snapshot, workload: Obj) -> list[Pod]:
    """Return the old pods that an update deletes without waiting for a new one."""
    if not has_new_template(snapshot, workload):
        return []
    spec = workload["spec"]
    pods = _active_pods_of(snapshot, workload)
    if workload["kind"] == "StatefulSet":
        return pods[-1:] if len(pods) >= spec["replicas"] else []
    if workload["kind"] != "Deployment":
        return []
    if spec["strategy"]["type"] == "Recreate":
        return pods
    return pods[: int_or_percent(spec["strategy"]["rollingUpdate"]["maxUnavailable"], spec["replicas"], round_up=False)]


def _next_pod(snapshot: Snapshot, workload: Obj, owner: Obj) -> Pod:
    old_pods = _removed_first(snapshot, workload)
    with snapshot.stored.without_pods(old_pods):
        pod = _admitted(snapshot, _build(snapshot, owner))
    if old_pods:
        snapshot.replaced[pod.uid] = old_pods
        snapshot.notes[pod.uid] = f"after its update has removed {counted(len(old_pods), 'old pod')}"
    return pod


def _build(snapshot: Snapshot, owner: Obj) -> Obj:
    if owner["kind"] == "StatefulSet":
        return _stateful_pod(snapshot, owner)
    if owner["kind"] != "Job":
        return pod_from_template(owner)
    if owner["spec"]["completionMode"] == "Indexed":
        return job_pods.new_indexed_pod(owner, index=0, annotations={})
    return job_pods.new_pod(owner)


def _stateful_pod(snapshot: Snapshot, stateful_set: Obj) -> Obj:
    """Return the pod with the lowest free ordinal, and create its claims."""
    ordinal = statefulset_pods.desired_ordinals(stateful_set["spec"]).start
    while f"{key_of(stateful_set)}-{ordinal}" in snapshot.objects["Pod"]:
        ordinal += 1
    revision = Revision(1, revision_name(stateful_set), stateful_set["spec"]["template"], raw={})
    pod = statefulset_pods.new_pod(stateful_set, ordinal, revision)
    for claim in statefulset_pods.new_claims(stateful_set, pod["metadata"]["name"]):
        snapshot.stored.create(claim)
    return pod


def _daemon_pod(snapshot: Snapshot, daemon_set: Obj) -> Pod:
    """Return the pod for the first node that has no room for it, or else for the first node."""
    eligible = nodes_that_get_a_pod(daemon_set, (Node(node) for _, node in sorted(snapshot.objects["Node"].items())))
    if not eligible:
        return _not_created(snapshot, daemon_set, "no node suits its node selector, its affinity and its tolerations")
    own_pods = {target_node(pod): pod for pod in _active_pods_of(snapshot, daemon_set)}
    names = [name for name in eligible if name not in own_pods]
    if not names or has_new_template(snapshot, daemon_set):
        names = eligible
    pods = []
    for name, obj in zip(
        names, new_daemon_pods(daemon_set, template_hash(daemon_set["spec"]["template"]), names), strict=True
    ):
        old_pods = [own_pods[name]] if name in own_pods else []
        with snapshot.stored.without_pods(old_pods):
            pods.append(_admitted(snapshot, obj))
        snapshot.replaced[pods[-1].uid] = old_pods
    stuck = [pod for pod in pods if snapshot.ask(pod, preempt=False).message]
    chosen = (stuck or pods)[0]
    snapshot.notes[chosen.uid] = (
        f"the pod for {target_node(chosen)}; {len(pods) - len(stuck):,} of its {len(pods):,} pods fit"
    )
    return chosen


def _admitted(snapshot: Snapshot, obj: Obj) -> Pod:
    """Put the pod through admission, or raise ApiError. It is not stored, so it uses no quota."""
    pod = Pod(with_metadata(snapshot.stored.registry.create(obj, _DRY_RUN), resourceVersion="0"))
    snapshot.stored.create_ephemeral_claims(pod)
    return pod


def _gang_members(snapshot: Snapshot, pod: Pod, owner: Obj) -> Iterator[Pod]:
    """Yield copies of the pod for its workload's other replicas, since a gang gets no attempt until it is complete."""
    needed = dig(snapshot.objects[POD_GROUP].get(group_of(pod), EMPTY), "spec", "minMember", default=1)
    replicas = owner["spec"].get("replicas", owner["spec"].get("parallelism", 1))
    if needed > 1:
        snapshot.notes.setdefault(pod.uid, f"judged alone, though its gang needs {needed:,} pods to fit")
    for number in range(1, min(needed, replicas)):
        yield Pod(with_metadata(pod.raw, name=f"{pod.name}-{number}", uid=f"{pod.uid}-{number}"))


def _not_created(snapshot: Snapshot, workload: Obj, reason: str) -> Pod:
    pod = _stand_in(workload)
    snapshot.obstacles[pod.uid] = reason
    snapshot.shown_names[pod.uid] = key_of(workload)
    return pod


def _stand_in(workload: Obj) -> Pod:
    """Return a pod from the workload's template, to show in place of one that would not be created."""
    _, template = pod_template_of(workload)
    metadata = {
        "name": workload["metadata"]["name"],
        "namespace": workload["metadata"]["namespace"],
        "uid": f"a pod of {workload['metadata']['uid']}",
        "creationTimestamp": timestamp(0),
    }
    pod = with_spec({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}, **template["spec"])
    return Pod(with_defaults(pod) | {"status": {"phase": "Pending"}})
