"""Warns about manifests that Kubernetes would accept, but that would not do what their author meant."""

from collections.abc import Iterator

from apiserver_fake.runtime_class import with_runtime_class
from controllers_fake.deletion_order import DELETION_COST
from kube_model.api import ApiError
from kube_model.behaviour import SHARD
from kube_model.kinds import HPA, has_retired_version, kind_of
from kube_model.objects import EMPTY, Obj, dig
from kube_model.pod import DEFAULT_SCHEDULER
from kube_model.resource_policy import RESOURCE_POLICY, selects
from kube_model.shapes import Path, Problem
from kube_model.workloads import WORKLOAD_KINDS, containers_of, pod_template_of
from schedlab.experiment.load import Source
from schedlab.scheduling.load import PLUGIN_FOR
from schedlab.timeline.inventory import Inventory

_DELETION_COST_WARNING = (
    "a ResourcePolicy decides first which pods are deleted, so pod-deletion-cost counts only within a subset."
)
_NO_STORAGE_WARNING = "this asks for ephemeral-storage, which no node has. Add it to the status of your Node objects."
_OVERHEAD_ADVICE = "Move the overhead to a RuntimeClass, as overhead.podFixed, and name that in runtimeClassName."

#: A warning is the path of a field, and a message about it.
_Warning = tuple[Path, str]


def lint_manifest(obj: Obj, source: Source, inventory: Inventory) -> Iterator[Problem]:
    """Yield the warnings about `obj`, given the experiment and the objects that earlier steps create."""
    return (Problem(path, message, is_warning=True) for path, message in _lint_object(obj, source, inventory))


def _lint_object(obj: Obj, source: Source, inventory: Inventory) -> Iterator[_Warning]:
    kind = kind_of(obj)
    if kind == "Node":
        resources = dig(obj, "status", "allocatable") or dig(obj, "status", "capacity")
        if resources and "pods" not in resources:
            yield ("status",), 'the node has no room for pods. Add pods: "110" to its allocatable.'
    if kind in (*PLUGIN_FOR, RESOURCE_POLICY) and source.experiment.scheduler.real:
        yield ("kind",), "kube-scheduler has no plugin for this kind. It has no effect, unless your own build adds one."
    elif kind in PLUGIN_FOR and any(source.configs):
        yield from _lint_missing_plugin(kind, source)
    with_cost = inventory.with_deletion_cost.values()
    if kind == RESOURCE_POLICY and any(_has_deletion_cost_under(other, obj) for other in with_cost):
        yield ("spec", "selector"), _DELETION_COST_WARNING
    if has_retired_version(obj):
        return
    if kind == "CronJob" and source.experiment.duration is None and not obj["spec"].get("suspend"):
        yield ("spec", "schedule"), "a run does not wait for a schedule, so it may end before any Job. Set `duration`."
    if kind == HPA and source.experiment.duration is None and source.experiment.controllers.real:
        yield ("kind",), "a run does not wait for the real autoscaler, so it may end too soon. Set `duration`."
    if kind in ("Pod", "CronJob", *WORKLOAD_KINDS):
        yield from _lint_pod(obj, source, inventory)


def _lint_missing_plugin(kind: str, source: Source) -> Iterator[_Warning]:
    """Warn if no profile has the plugin that this kind needs, or if only some shards have it in one profile."""
    plugin = PLUGIN_FOR[kind]
    profiles = [
        (shard, profile) for shard, config in enumerate(source.scheduler_configs([kind])) for profile in config.profiles
    ]
    names_with_plugin = {profile.scheduler_name for _, profile in profiles if plugin in profile.plugins["preFilter"]}
    if not names_with_plugin:
        yield ("kind",), f"this has no effect until a profile enables {plugin} under multiPoint."
    for shard, profile in profiles:
        if profile.scheduler_name in names_with_plugin and plugin not in profile.plugins["preFilter"]:
            yield ("kind",), f"this has no effect on shard {shard}. Enable {plugin} under multiPoint there too."
            return


def _lint_pod(obj: Obj, source: Source, inventory: Inventory) -> Iterator[_Warning]:
    """Yield the warnings about a pod, or about the pod template of a workload."""
    path, pod = pod_template_of(obj)
    shards = source.experiment.scheduler.shards
    shard = int(dig(pod, "metadata", "annotations", SHARD, default=0))
    if shards and shard >= shards:
        yield (
            (*path, "metadata", "annotations", SHARD),
            f"the shards are numbered from 0 to {shards - 1}, so the pod goes to shard {shard % shards}.",
        )
    node = pod["spec"].get("nodeName")
    scheduler = pod["spec"].get("schedulerName") or DEFAULT_SCHEDULER
    with_profile = source.shards_by_profile().get(scheduler)
    if with_profile and shards > shard and shard not in with_profile and dig(pod, "metadata", "annotations", SHARD):
        yield (
            (*path, "metadata", "annotations", SHARD),
            f'shard {shard} has no profile "{scheduler}", so the pod goes to the next shard that has one.',
        )
    if shards and not node and not with_profile:
        yield (*path, "spec", "schedulerName"), f'no profile is named "{scheduler}", so the pod will stay Pending.'
    if node and node not in inventory.targets["node"]:
        yield (
            (*path, "spec", "nodeName"),
            f'there is no node "{node}" yet. Unless the node is created within a minute, the pod is deleted.',
        )
    is_restored_pod = obj["kind"] == "Pod" and "uid" in obj["metadata"]
    if inventory.resources and "ephemeral-storage" not in inventory.resources:
        for container_path, container in containers_of(pod["spec"]):
            if any(dig(container, "resources", field, "ephemeral-storage") for field in ("requests", "limits")):
                yield (*path, "spec", *container_path), _NO_STORAGE_WARNING
    if obj["kind"] == "Pod" and not is_restored_pod and dig(obj, "status", "phase"):
        yield ("status",), "the pod has no uid, so it is created afresh, and this is dropped. A dump keeps its uids."
    if not is_restored_pod:
        yield from _lint_runtime_class(pod["spec"], (*path, "spec"), inventory)
    policies = inventory.objects.get(RESOURCE_POLICY, EMPTY).values()
    has_cost = DELETION_COST in dig(pod, "metadata", "annotations", default=EMPTY)
    if has_cost and any(policy and _has_deletion_cost_under(obj, policy) for policy in policies):
        yield (*path, "metadata", "annotations", DELETION_COST), _DELETION_COST_WARNING


def _lint_runtime_class(spec: Obj, path: Path, inventory: Inventory) -> Iterator[_Warning]:
    """Yield a warning if the RuntimeClasses that exist so far make admission refuse a pod with this spec."""
    name = spec.get("runtimeClassName")
    classes = {key: obj for key, obj in inventory.objects.get("RuntimeClass", EMPTY).items() if obj}
    if name and name not in classes:
        yield (*path, "runtimeClassName"), f'there is no RuntimeClass "{name}" yet. Until there is, the pod is refused.'
        return
    if not name and spec.get("overhead"):
        yield (*path, "overhead"), f"the lab counts this, but Kubernetes would refuse the pod. {_OVERHEAD_ADVICE}"
    try:
        with_runtime_class({"metadata": {"name": "pod"}, "spec": spec}, classes)
    except ApiError as error:
        why = error.message.partition(" is forbidden: ")[2]
        if why.startswith("conflict"):
            yield (*path, "nodeSelector"), f"the pod will be refused ({why}). Remove that label here."
        else:
            problem = "the pod will be refused, because only its RuntimeClass may set this."
            yield (*path, "overhead"), f"{problem} {_OVERHEAD_ADVICE}"


def _has_deletion_cost_under(obj: Obj, policy: Obj) -> bool:
    """Return whether the pods of `obj` have a pod-deletion-cost and are selected by the ResourcePolicy."""
    _, pod = pod_template_of(obj)
    metadata = pod.get("metadata", EMPTY)
    has_cost = DELETION_COST in metadata.get("annotations", EMPTY)
    return has_cost and selects(policy, obj["metadata"]["namespace"], metadata.get("labels", EMPTY))
