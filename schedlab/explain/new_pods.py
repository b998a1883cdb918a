"""This module makes the next pod of a workload. Its controller's own code builds it, and admission checks it."""

from collections.abc import Iterator

from apiserver_fake.request_context import RequestContext
from controllers_fake import job_pods, statefulset_pods
from controllers_fake.cronjob import job_for
from controllers_fake.daemonset import new_daemon_pods
from controllers_fake.daemonset_nodes import nodes_that_get_a_pod
from controllers_fake.deployment import has_template, new_replica_set
from controllers_fake.pod_control import pod_from_template
from controllers_fake.revisions import template_hash
from kube_model.api import CONTROLLERS, ApiError
from kube_model.daemon import target_node
from kube_model.defaulting import with_defaults
from kube_model.kinds import POD_GROUP
from kube_model.node import Node
from kube_model.objects import (
    EMPTY,
    Obj,
    dig,
    key_of,
    timestamp,
    with_metadata,
    with_spec,
)
from kube_model.pod import Pod
from kube_model.workloads import pod_template_of
from schedlab.explain.snapshot import Snapshot
from schedlab.explain.updates import (
    NoNewPod,
    StatefulUpdate,
    active_pods_of,
    daemon_nodes,
    removed_first,
    stateful_update,
    surges,
)
from schedlab.sentences import counted
from scheduler_shard.plugins.coscheduling import group_of

_DRY_RUN = RequestContext(CONTROLLERS, dry_run=True)


def new_pod_of(snapshot: Snapshot, workload: Obj) -> Pod:
    """Return the pod that the workload would get next. The snapshot knows if it would be refused."""
    try:
        if refusal := snapshot.refusals.get(workload["metadata"]["uid"]):
            raise ApiError(403, "Forbidden", refusal)
        if workload["spec"].get("paused") and not _current_replica_set(snapshot, workload):
            raise NoNewPod("the Deployment is paused")
        owner = _direct_owner(snapshot, workload)
        pod = _daemon_pod(snapshot, owner) if owner["kind"] == "DaemonSet" else _next_pod(snapshot, workload, owner)
    except NoNewPod as reason:
        pod = _stand_in(workload)
        snapshot.obstacles[pod.uid] = str(reason)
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


def _current_replica_set(snapshot: Snapshot, deployment: Obj) -> Obj | None:
    replica_sets = snapshot.stored.owned_by("ReplicaSet", deployment)
    return next((each for each in replica_sets if has_template(each, deployment["spec"]["template"])), None)


def _next_pod(snapshot: Snapshot, workload: Obj, owner: Obj) -> Pod:
    notes = []
    if owner["kind"] == "StatefulSet":
        update = stateful_update(snapshot, owner)
        old_pods, obj = update.removed, _stateful_pod(snapshot, owner, update)
        if update.revision.template != owner["spec"]["template"]:
            notes.append(f"with the old template, since {obj['metadata']['name']} is below the partition")
    else:
        old_pods, obj = removed_first(snapshot, workload), _build(owner)
    with snapshot.stored.without_pods(old_pods):
        pod = _admitted(snapshot, obj)
    if old_pods := [old for old in old_pods if not old.finished]:
        snapshot.replaced[pod.uid] = old_pods
        notes.append(f"after its update has removed {counted(len(old_pods), 'old pod')}")
    if notes:
        snapshot.notes[pod.uid] = "; ".join(notes)
    return pod


def _build(owner: Obj) -> Obj:
    if owner["kind"] != "Job":
        return pod_from_template(owner)
    if owner["spec"]["completionMode"] == "Indexed":
        return job_pods.new_indexed_pod(owner, index=0, annotations={})
    return job_pods.new_pod(owner)


def _stateful_pod(snapshot: Snapshot, stateful_set: Obj, update: StatefulUpdate) -> Obj:
    """Return the StatefulSet's next pod, and create its claims."""
    pod = statefulset_pods.new_pod(stateful_set, update.ordinal, update.revision)
    for claim in statefulset_pods.new_claims(stateful_set, pod["metadata"]["name"]):
        snapshot.stored.create(claim)
    return pod


def _daemon_pod(snapshot: Snapshot, daemon_set: Obj) -> Pod:
    """Return the pod for the first node that has no room for it, or else for the first node."""
    eligible = nodes_that_get_a_pod(daemon_set, (Node(node) for _, node in sorted(snapshot.objects["Node"].items())))
    if not eligible:
        raise NoNewPod("no node suits its node selector, its affinity and its tolerations")
    own_pods = {target_node(pod): pod for pod in active_pods_of(snapshot, daemon_set)}
    names = daemon_nodes(snapshot, daemon_set, eligible, [name for name in eligible if name not in own_pods])
    has_surge = surges(snapshot, daemon_set)
    pods = []
    for name, obj in zip(
        names, new_daemon_pods(daemon_set, template_hash(daemon_set["spec"]["template"]), names), strict=True
    ):
        old_pods = [own_pods[name]] if name in own_pods else []
        with snapshot.stored.without_pods([] if has_surge else old_pods):
            pods.append(_admitted(snapshot, obj))
        # With a surge, an old pod that is not Ready is deleted as soon as the new one exists.
        snapshot.replaced[pods[-1].uid] = [old for old in old_pods if not has_surge or not old.ready or old.terminating]
    stuck = [pod for pod in pods if snapshot.ask(pod, preempt=False).message]
    chosen = (stuck or pods)[0]
    node = target_node(chosen)
    is_beside_old_pod = node in own_pods and not snapshot.replaced[chosen.uid]
    place = f"{node}, beside its old pod because of maxSurge" if is_beside_old_pod else node
    snapshot.notes[chosen.uid] = f"the pod for {place}; {len(pods) - len(stuck):,} of its {len(pods):,} pods fit"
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
