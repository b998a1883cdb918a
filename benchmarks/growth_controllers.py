"""Defines the rows of the growth table that measure controllers.

Most rows keep the default rate limits. Changes then arrive one by one, so a sync that visits every object shows.
"""

from typing import Any

from growth_rows import LATER_S, Obj, experiment, kube_object, pod_spec, pool, run_row, workload
from kube_model.node import HOSTNAME, ZONE

NEW_VERSION = {"terminationGracePeriodSeconds": 20}


def _paced(nodes: Obj, timeline: list[Obj], expect: list[str], **keys: Any) -> Obj:
    """Return an experiment with the default rate limits."""
    return {"nodes": [nodes], "timeline": timeline, "expect": expect, **keys}


def _room_for(pods: int) -> Obj:
    return pool(max(3, pods // 20))


def _names(count: int) -> list[str]:
    """Return the names that `_load` gives to its Deployments. They are also the values of the label `app`."""
    return [f"web-{number}" for number in range(count)]


def _load(count: int, replicas: int, **keys: Any) -> Obj:
    return {"load": {"name": "web", "deployments": count, "replicas": replicas, "requests": {"cpu": "100m"}, **keys}}


def _deletions(kind: str, names: list[str]) -> list[Obj]:
    return [{"at": LATER_S, "delete": {"kind": kind, "name": name}} for name in names]


# ReplicaSets and Deployments.


@run_row(size=300, controllers=["ReplicaSetController"])
def replicaset(size: int) -> Obj:
    """One ReplicaSet grows to N pods, and shrinks to one."""
    steps = [
        {"apply": [workload("ReplicaSet", "web", replicas=size)]},
        {"at": LATER_S, "apply": [workload("ReplicaSet", "web", replicas=1)]},
    ]
    return _paced(_room_for(size), steps, [f"pods.created == {size}", "pods.running == 1"])


@run_row(size=100, controllers=["ReplicationManager"])
def adoptions(size: int) -> Obj:
    """N ReplicationControllers each adopt one pod, and create another."""
    pods, owners = [], []
    for name in _names(size):
        template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec()}
        pods.append(kube_object("v1", "Pod", name, metadata={"name": name, "labels": {"app": name}}, spec=pod_spec()))
        owners.append(kube_object("v1", "ReplicationController", name, spec={"replicas": 2, "template": template}))
    steps = [{"apply": pods}, {"at": LATER_S, "apply": owners}]
    return _paced(_room_for(2 * size), steps, [f"pods.created == {2 * size}", f"pods.running == {2 * size}"])


def _rollouts(count: int, replicas: int, **keys: Any) -> Obj:
    pods = count * replicas
    steps = [
        _load(count, replicas, **keys),
        *({"at": LATER_S, "rollout": {"deployment": name}} for name in _names(count)),
    ]
    return _paced(_room_for(pods), steps, [f"pods.created == {2 * pods}", f"pods.running == {pods}"])


@run_row(size=120, controllers=["DeploymentController"])
def deployment_rollout(size: int) -> Obj:
    """One Deployment of N pods is rolled out."""
    return _rollouts(1, size)


@run_row(size=50, controllers=["DeploymentController", "ReplicaSetController"])
def deployment_slow_rollout(size: int) -> Obj:
    """One Deployment of N pods is rolled out, one pod at a time."""
    return _rollouts(1, size, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})


@run_row(size=30, controllers=["DeploymentController"])
def many_deployments(size: int) -> Obj:
    """N Deployments of two pods are rolled out."""
    return _rollouts(size, 2)


# DaemonSets and StatefulSets.


@run_row(size=80, controllers=["DaemonSetController"])
def daemonset_rollout(size: int) -> Obj:
    """One DaemonSet is rolled out on N nodes, one at a time."""
    steps = [
        {"apply": [workload("DaemonSet", "agent")]},
        {"at": LATER_S, "apply": [workload("DaemonSet", "agent", NEW_VERSION)]},
    ]
    return _paced(pool(size), steps, [f"pods.created == {2 * size}", f"pods.running == {size}"])


@run_row(size=25, controllers=["DaemonSetController"])
def many_daemonsets(size: int) -> Obj:
    """N DaemonSets start on ten nodes."""
    steps = [{"apply": [workload("DaemonSet", name) for name in _names(size)]}]
    return _paced(pool(10, capacity={"cpu": 100, "pods": 500}), steps, [f"pods.running == {10 * size}"])


def _claim_spec(access_mode: str = "ReadWriteOnce", **fields: Any) -> Obj:
    return {"accessModes": [access_mode], "resources": {"requests": {"storage": "1Gi"}}, **fields}


def _stateful_set(name: str, replicas: int, claim: Obj, pod_fields: Obj | None = None, **spec: Any) -> Obj:
    spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    return workload("StatefulSet", name, pod_fields, serviceName=name, replicas=replicas, **spec)


@run_row(size=50, controllers=["StatefulSetController"])
def statefulset_rollout(size: int) -> Obj:
    """One StatefulSet starts N pods with claims in order, and is rolled out."""
    steps = [
        {"apply": [_stateful_set("db", size, _claim_spec())]},
        {"at": 3 * size, "apply": [_stateful_set("db", size, _claim_spec(), NEW_VERSION)]},
    ]
    return _paced(_room_for(size), steps, [f"pods.created == {2 * size}", f"pods.running == {size}"])


@run_row(size=30, controllers=["StatefulSetController"])
def many_statefulsets(size: int) -> Obj:
    """N StatefulSets each start three pods with claims."""
    steps = [{"apply": [_stateful_set(name, 3, _claim_spec()) for name in _names(size)]}]
    return _paced(_room_for(3 * size), steps, [f"pods.running == {3 * size}"])


# Claims and volumes.


def _parallel_set(replicas: int, claim: Obj) -> Obj:
    return _stateful_set("db", replicas, claim, podManagementPolicy="Parallel")


@run_row(size=120, controllers=["PersistentVolumeController"])
def claims(size: int) -> Obj:
    """N pods start together, each with a ReadWriteOncePod claim that gets a new volume."""
    steps = [{"apply": [_parallel_set(size, _claim_spec("ReadWriteOncePod"))]}]
    return _paced(_room_for(size), steps, [f"pods.running == {size}"])


def _pods_for_volumes(nodes: Obj, sources: list[Obj]) -> Obj:
    """Return an experiment with one volume for each of `sources`, and as many pods that each claim one."""
    manual = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "disk"}
    disks = [
        kube_object("v1", "PersistentVolume", f"disk-{number}", spec=spec | source)
        for number, source in enumerate(sources)
    ]
    steps = [
        {"apply": [kube_object("storage.k8s.io/v1", "StorageClass", "disk", **manual), *disks]},
        {"at": LATER_S, "apply": [_parallel_set(len(disks), _claim_spec(storageClassName="disk"))]},
    ]
    return _paced(nodes, steps, [f"pods.running == {len(disks)}"])


@run_row(size=100, controllers=["PersistentVolumeController"])
def existing_volumes(size: int) -> Obj:
    """N pods start together, each with a claim that takes one of N existing volumes."""
    return _pods_for_volumes(_room_for(size), [{"nfs": {"server": "nas", "path": f"/{name}"}} for name in _names(size)])


@run_row(size=100, controllers=["PersistentVolumeController"])
def local_volumes(size: int) -> Obj:
    """N pods start together, each with a claim that takes the local volume of one of N nodes."""

    def on_node(number: int) -> Obj:
        host = {"key": HOSTNAME, "operator": "In", "values": [f"node-{number}"]}
        affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}
        return {"local": {"path": "/disk"}, "nodeAffinity": affinity}

    return _pods_for_volumes(pool(size), list(map(on_node, range(size))))


@run_row(size=100, controllers=["PersistentVolumeController"])
def ephemeral_volumes(size: int) -> Obj:
    """N pods with ephemeral volumes arrive, two a second.

    If they came faster than their claims, each new volume would requeue all the waiting pods, as in Kubernetes.
    """
    volume = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": _claim_spec()}}}
    steps = [_load(size, 1, kind="Pod", over=size // 2, spec={"volumes": [volume]})]
    return _paced(_room_for(size), steps, [f"pods.running == {size}"])


# Jobs.


def _job_spec(**spec: Any) -> Obj:
    return {"template": {"spec": pod_spec(restartPolicy="Never")}, **spec}


def _job(name: str, **spec: Any) -> Obj:
    return kube_object("batch/v1", "Job", name, spec=_job_spec(**spec))


def _cron_job(name: str) -> Obj:
    return kube_object(
        "batch/v1", "CronJob", name, spec={"schedule": "* * * * *", "jobTemplate": {"spec": _job_spec()}}
    )


@run_row(size=200, controllers=["JobController", "TTLAfterFinishedController", "GarbageCollector"])
def job(size: int) -> Obj:
    """One Job runs N pods, a quarter at a time, and is deleted after its time to live."""
    steps = [{"apply": [_job("work", completions=size, parallelism=size // 4, ttlSecondsAfterFinished=30)]}]
    return _paced(_room_for(size), steps, [f"pods.created == {size}", f"pods.deleted == {size}"])


@run_row(size=200, controllers=["JobController"])
def indexed_job(size: int) -> Obj:
    """One Indexed Job runs N pods, a quarter at a time."""
    steps = [{"apply": [_job("work", completions=size, parallelism=size // 4, completionMode="Indexed")]}]
    return _paced(_room_for(size), steps, [f"pods.succeeded == {size}"])


@run_row(size=100, controllers=["JobController", "TTLAfterFinishedController"])
def many_jobs(size: int) -> Obj:
    """N Jobs each run one pod, and are deleted after their time to live."""
    steps = [{"apply": [_job(name, ttlSecondsAfterFinished=30) for name in _names(size)]}]
    return _paced(_room_for(size), steps, [f"pods.created == {size}", f"pods.deleted == {size}"])


@run_row(size=70, controllers=["CronJobController"])
def cronjob(size: int) -> Obj:
    """One CronJob starts a Job in each of N minutes."""
    return _paced(pool(1), [{"apply": [_cron_job("work")]}], [f"pods.created == {size}"], duration=60 * size + 30)


@run_row(size=20, controllers=["CronJobController"])
def many_cronjobs(size: int) -> Obj:
    """N CronJobs each start a Job in each of five minutes."""
    steps = [{"apply": [_cron_job(name) for name in _names(size)]}]
    return experiment(_room_for(size), steps, [f"pods.created == {5 * size}"], duration=330)


# Deletion.


@run_row(size=250, controllers=["GarbageCollector"])
def garbage(size: int) -> Obj:
    """One Deployment of N pods is deleted."""
    return _paced(_room_for(size), [_load(1, size), *_deletions("Deployment", _names(1))], [f"pods.deleted == {size}"])


@run_row(size=70, controllers=["GarbageCollector"])
def garbage_of_many(size: int) -> Obj:
    """N Deployments of two pods are deleted."""
    steps = [_load(size, 2), *_deletions("Deployment", _names(size))]
    return _paced(_room_for(2 * size), steps, [f"pods.deleted == {2 * size}"])


@run_row(size=300, controllers=["PodGarbageCollector"])
def finished_pods(size: int) -> Obj:
    """N pods finish, two a second, and the older half is collected."""
    steps = [_load(size, 1, kind="Pod", lifetime=10, over=size // 2)]
    controllers = {"terminatedPodThreshold": size // 2}
    return _paced(_room_for(size), steps, [f"pods.deleted == {size // 2}"], controllers=controllers)


@run_row(size=60, controllers=["PodGarbageCollector"])
def orphaned_pods(size: int) -> Obj:
    """N nodes are deleted, and their pods are collected."""
    steps = [_load(4 * size, 1, kind="Pod"), *_deletions("Node", [f"node-{number}" for number in range(size)])]
    return _paced(pool(size), steps, [f"pods.deleted == {4 * size}"])


@run_row(size=200, controllers=["NamespaceController"])
def namespace(size: int) -> Obj:
    """One namespace with N pods is deleted."""
    steps = [
        {"apply": [kube_object("v1", "Namespace", "team")]},
        _load(size // 10, 10, namespace="team"),
        *_deletions("Namespace", ["team"]),
    ]
    return _paced(_room_for(size), steps, [f"pods.deleted == {size}"])


@run_row(size=60, controllers=["NamespaceController"])
def many_namespaces(size: int) -> Obj:
    """N namespaces, each with a Deployment of two pods, are deleted."""
    steps = [_load(size, 2, namespaces=size), *_deletions("Namespace", _names(size))]
    return _paced(_room_for(2 * size), steps, [f"pods.deleted == {2 * size}"])


# Nodes and disruptions.


@run_row(size=150, controllers=["NodeLifecycleController"])
def node_lifecycle(size: int) -> Obj:
    """A third of N nodes lose power, and the run goes on for 150 s."""
    steps = [
        {"apply": [workload("DaemonSet", "agent")]},
        {"at": LATER_S, "fault": {"kind": "powerOff", "target": "zone/a"}},
    ]
    return _paced(pool(size), steps, [f"nodes.notReady == {size // 3}"], duration=LATER_S + 150)


@run_row(size=300, controllers=["TaintEvictionController"])
def taint_eviction(size: int) -> Obj:
    """A NoExecute taint evicts N pods."""
    taint = {"target": "pool/node", "taint": "repair=true:NoExecute"}
    steps = [_load(size, 1, kind="Pod"), {"at": LATER_S, "taint": taint}]
    return _paced(_room_for(size), steps, [f"pods.deleted == {size}"])


def _budget(app: str, max_unavailable: int | str = 1) -> Obj:
    spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": max_unavailable}
    return kube_object("policy/v1", "PodDisruptionBudget", app, spec=spec)


@run_row(size=200, controllers=["DisruptionController"])
def budget(size: int) -> Obj:
    """One budget covers N pods, and a third of the nodes are drained."""
    steps = [_load(1, size), {"apply": [_budget("web-0", "10%")]}, {"at": LATER_S, "drain": {"target": "zone/a"}}]
    return _paced(_room_for(size), steps, [f"pods.running == {size}", f"pods.deleted >= {size // 4}"])


@run_row(size=50, controllers=["DisruptionController"])
def many_budgets(size: int) -> Obj:
    """N Deployments of three pods each have a budget, and a third of the nodes are drained."""
    objects = [obj for name in _names(size) for obj in (workload("Deployment", name, replicas=3), _budget(name))]
    steps = [{"apply": objects}, {"at": LATER_S, "drain": {"target": "zone/a"}}]
    return _paced(_room_for(6 * size), steps, [f"pods.running == {3 * size}", f"pods.deleted >= {size // 2}"])


@run_row(size=70, controllers=["DisruptionController"])
def shared_budget(size: int) -> Obj:
    """One budget covers N Deployments of three pods."""
    shared = kube_object("policy/v1", "PodDisruptionBudget", "all", spec={"selector": {}, "maxUnavailable": "10%"})
    return _paced(_room_for(3 * size), [{"apply": [shared]}, _load(size, 3)], [f"pods.running == {3 * size}"])


# Autoscalers, the descheduler and ResourcePolicies.


def _scaled_by_demand(count: int, replicas: int, max_replicas: int) -> Obj:
    steps = [_load(count, replicas)]
    for name in _names(count):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        spec = {"scaleTargetRef": target, "maxReplicas": max_replicas, "targetCPUUtilizationPercentage": 100}
        steps.append({"apply": [kube_object("autoscaling/v1", "HorizontalPodAutoscaler", name, spec=spec)]})
        steps.append({"demand": {"deployment": name, "cpu": max_replicas}})
    pods = count * max_replicas
    return _paced(_room_for(pods), steps, [f"pods.running == {pods}"], duration=600)


@run_row(size=300, controllers=["HorizontalPodAutoscalerController"])
def hpa(size: int) -> Obj:
    """One HorizontalPodAutoscaler takes a Deployment from N/4 to N pods."""
    return _scaled_by_demand(1, size // 4, size)


@run_row(size=25, controllers=["HorizontalPodAutoscalerController"])
def many_hpas(size: int) -> Obj:
    """N HorizontalPodAutoscalers each take a Deployment from one pod to four."""
    return _scaled_by_demand(size, 1, 4)


@run_row(size=40, controllers=["Autoscaler"])
def scale_up(size: int) -> Obj:
    """The cluster autoscaler adds N nodes for the pods of one Deployment."""
    steps = [_load(1, 4 * size, requests={"cpu": 8})]
    return experiment(pool(0, autoscale={"max": size}), steps, [f"pods.running == {4 * size}"])


@run_row(size=25, controllers=["Autoscaler"])
def scale_down(size: int) -> Obj:
    """N Deployments with budgets shrink, and the cluster autoscaler removes most of their N nodes."""
    steps = [
        {"apply": [_budget(name) for name in _names(size)]},
        _load(size, 4, requests={"cpu": 8}),
        *({"at": LATER_S, "scale": {"deployment": name, "replicas": 1}} for name in _names(size)),
    ]
    expect = [f"pods.running == {size}", f"nodes.scaledDown >= {size // 2}"]
    return experiment(pool(0, autoscale={"max": size}), steps, expect)


def _descheduled(nodes: int, load: Obj, strategy: str) -> Obj:
    """Return an experiment in which the pods start in two zones, and one pass moves some to the third."""
    steps = [{"cordon": {"target": "zone/a"}}, load, {"at": LATER_S, "uncordon": {"target": "zone/a"}}]
    descheduler = {"interval": LATER_S + 10, "strategies": [strategy], "overused": 40}
    return _paced(pool(nodes), steps, [f"pods.deleted >= {nodes // 3}"], descheduler=descheduler, duration=2 * LATER_S)


@run_row(size=36, controllers=["Descheduler"])
def deschedule_duplicates(size: int) -> Obj:
    """The descheduler evens out one Deployment's pods over N nodes."""
    return _descheduled(size, _load(1, 6 * size), "duplicates")


@run_row(size=48, controllers=["Descheduler"])
def deschedule_load(size: int) -> Obj:
    """The descheduler moves pods of N Deployments from overused nodes."""
    return _descheduled(size, _load(size, 3, requests={"cpu": 4}), "load")


@run_row(size=36, controllers=["Descheduler"])
def deschedule_spread(size: int) -> Obj:
    """The descheduler restores one Deployment's spread over the zones of N nodes."""
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web-0"}},
        "nodeTaintsPolicy": "Honor",
    }
    return _descheduled(size, _load(1, 6 * size, spec={"topologySpreadConstraints": [constraint]}), "spread")


def _with_policies(count: int, replicas: int) -> Obj:
    """Return an experiment in which each Deployment's policy puts half of its pods in zone a, and half in zone b."""
    first, second = (
        {"name": zone, "nodeSelectorTerm": [{"key": ZONE, "operator": "In", "values": [zone]}]} for zone in "ab"
    )
    subsets = [first | {"maxReplicas": replicas // 2}, second]
    version = "scheduling.vke.volcengine.com/v1beta1"
    policies = [
        kube_object(version, "ResourcePolicy", name, spec={"selector": {"app": name}, "subsets": subsets})
        for name in _names(count)
    ]
    pods = count * replicas
    expect = [f"pods.byZone.{zone} == {pods // 2}" for zone in "ab"]
    return _paced(_room_for(pods), [{"apply": policies}, _load(count, replicas)], expect)


@run_row(size=300, controllers=["ResourcePolicyController"])
def resource_policy(size: int) -> Obj:
    """One ResourcePolicy divides N pods between two zones."""
    return _with_policies(1, size)


@run_row(size=50, controllers=["ResourcePolicyController"])
def many_resource_policies(size: int) -> Obj:
    """N ResourcePolicies each divide four pods between two zones."""
    return _with_policies(size, 4)
