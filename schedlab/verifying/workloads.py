"""Generates the workloads of a random scenario, and changes to them."""

import copy
from random import Random

from kube_model import behaviour
from kube_model.node import HOSTNAME, ZONE
from kube_model.objects import Obj, with_spec

KINDS = ("Deployment", "Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "Pod")
PRIORITIES = {"low": 10, "high": 1000}
#: Steps put this taint and this label on nodes, and some pods ask about them.
TAINT_KEY = "special"
LABEL = {"disk": "ssd"}


def random_workload(random: Random, name: str, peers: list[str]) -> Obj:
    """Return a workload or a bare pod. Its affinity terms may name `peers`, which are other workloads."""
    kind = random.choice(KINDS)
    metadata: Obj = {"labels": {"app": name}}
    if random.random() < 0.2:
        metadata["annotations"] = {behaviour.SHUTDOWN: "3s"}
    pod_spec = _pod_spec(random, name, peers)
    if kind == "Pod":
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": pod_spec}
    template = {"metadata": metadata, "spec": pod_spec}
    if kind == "Job":
        return {"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": name}, "spec": _job(random, template)}
    spec: Obj = {"selector": {"matchLabels": {"app": name}}, "template": template}
    if kind != "DaemonSet":
        spec["replicas"] = random.randint(1, 4 if kind == "StatefulSet" else 6)
    if random.random() < 0.15:
        spec["minReadySeconds"] = 2
    spec |= {"Deployment": _deployment, "StatefulSet": _stateful_set, "DaemonSet": _daemon_set}.get(kind, lambda _: {})(
        random
    )
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def changed_workload(random: Random, workload: Obj) -> Obj:
    """Return the workload scaled, paused or with a new template. It must not be a bare pod."""
    kind, spec = workload["kind"], workload["spec"]
    if kind == "Job":
        if random.random() < 0.5:
            return with_spec(workload, suspend=not spec.get("suspend"))
        return with_spec(workload, parallelism=random.randint(1, 3))
    if kind == "ReplicaSet" or (kind != "DaemonSet" and random.random() < 0.4):
        return with_spec(workload, replicas=random.choice([count for count in range(7) if count != spec["replicas"]]))
    if kind == "Deployment" and random.random() < (0.6 if spec.get("paused") else 0.1):
        return with_spec(workload, paused=not spec.get("paused"))
    template = copy.deepcopy(spec["template"])
    pod_spec = template["spec"]
    container = pod_spec["containers"][0]
    # There are few images, so that some rollouts return to an earlier template.
    container["image"] = random.choice([image for image in ("app:1", "app:2", "app:3") if image != container["image"]])
    if random.random() < 0.4:
        options: list[Obj] = [{"nodeSelector": LABEL}, _toleration(random)]
        for name, value in random.choice(options).items():
            if pod_spec.pop(name, None) is None:
                pod_spec[name] = value
    return with_spec(workload, template=template)


def random_budget(random: Random, name: str) -> Obj:
    field, value = random.choice(
        [("maxUnavailable", 1), ("maxUnavailable", "50%"), ("minAvailable", 1), ("minAvailable", 2)]
    )
    spec = {"selector": {"matchLabels": {"app": name}}, field: value}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def _pod_spec(random: Random, name: str, peers: list[str]) -> Obj:
    container: Obj = {"name": "app", "image": "app:1"}
    container["resources"] = {"requests": {"cpu": random.choice(["100m", "300m", "500m", "1", "1500m"])}}
    spec: Obj = {"containers": [container]}
    if random.random() < 0.3:
        spec["priorityClassName"] = random.choice(list(PRIORITIES))
    if random.random() < 0.3:
        spec |= _toleration(random)
    term = {
        "topologyKey": random.choice([HOSTNAME, ZONE]),
        "labelSelector": {"matchLabels": {"app": random.choice([name, name, *peers])}},
    }
    match random.randrange(12):
        case 0:
            spec["nodeSelector"] = LABEL
        case 1 | 2:
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        case 3:
            spec["affinity"] = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        case 4 | 5:
            spec["topologySpreadConstraints"] = [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term}]
        case 6:
            container["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    return spec


def _toleration(random: Random) -> Obj:
    toleration: Obj = {"key": TAINT_KEY, "operator": "Exists"}
    limit: Obj = random.choice([{}, {"effect": "NoSchedule"}, {"effect": "NoExecute", "tolerationSeconds": 3}])
    return {"tolerations": [toleration | limit]}


def _deployment(random: Random) -> Obj:
    surge, unavailable = random.choice([("25%", "25%"), (1, 0), (0, 1), ("100%", 0), (2, 2)])
    rolling: Obj = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    return {"strategy": {"type": "Recreate"} if random.random() < 0.2 else rolling}


def _stateful_set(random: Random) -> Obj:
    spec: Obj = {"podManagementPolicy": random.choice(["OrderedReady", "OrderedReady", "Parallel"])}
    if random.random() < 0.3:
        spec["updateStrategy"] = random.choice([{"type": "OnDelete"}, {"rollingUpdate": {"partition": 1}}])
    if random.random() < 0.3:
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
        policies = ("Retain", "Delete")
        spec["persistentVolumeClaimRetentionPolicy"] = {
            "whenDeleted": random.choice(policies),
            "whenScaled": random.choice(policies),
        }
    return spec


def _daemon_set(random: Random) -> Obj:
    rolling = random.choice([{"maxUnavailable": 1}, {"maxUnavailable": 2}, {"maxUnavailable": 0, "maxSurge": 1}])
    return {"updateStrategy": {"type": "OnDelete"} if random.random() < 0.15 else {"rollingUpdate": rolling}}


def _job(random: Random, template: Obj) -> Obj:
    annotations = template["metadata"].setdefault("annotations", {})
    annotations[behaviour.RUN_FOR] = random.choice(["1s", "3s", "6s", "1h"])
    if random.random() < 0.25:
        annotations[behaviour.EXIT_CODE] = "3"
    template["spec"]["restartPolicy"] = "Never"
    spec: Obj = {
        "completions": random.randint(1, 4),
        "parallelism": random.randint(1, 3),
        "backoffLimit": random.choice([0, 1, 6]),
        "completionMode": random.choice(["NonIndexed", "Indexed"]),
        "template": template,
    }
    options: list[Obj] = [
        {},
        {},
        {"podReplacementPolicy": "Failed"},
        {"activeDeadlineSeconds": random.randint(6, 20)},
        {"ttlSecondsAfterFinished": 3},
        {"podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}},
        {"podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}]}},
    ]
    if spec["completionMode"] == "Indexed":
        options += [{"backoffLimitPerIndex": 0}, {"successPolicy": {"rules": [{"succeededCount": 1}]}}]
    return spec | random.choice(options)
