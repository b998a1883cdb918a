"""This module fills in the default values that the API server gives to an object."""

from collections.abc import Callable

from kube_model.kinds import API_VERSIONS, HPA, has_retired_version, is_namespaced, kind_of
from kube_model.objects import EMPTY, Obj, dig, labels_of, with_metadata, with_spec, without
from kube_model.pod import DEFAULT_SCHEDULER
from kube_model.quantity import format_quantity
from kube_model.resources import container_total
from kube_model.taints import NO_EXECUTE, NOT_READY, UNREACHABLE

DEFAULT_TOLERATION_SECONDS = 300
MAX_INT32 = 2**31 - 1


def with_defaults(obj: Obj) -> Obj:
    """Return `obj` with its defaults filled in. `obj` must be valid."""
    kind = kind_of(obj)
    if is_namespaced(kind):
        obj = with_metadata(obj, namespace=obj["metadata"].get("namespace") or "default")
    else:
        obj = {**obj, "metadata": without(obj["metadata"], "namespace")}
    return _DEFAULTERS[kind](obj) if kind in _DEFAULTERS and not has_retired_version(obj) else obj


def _fill(given: Obj, **defaults: object) -> Obj:
    """Return `given` with a default for each field that is absent or an empty string."""
    return given | {field: value for field, value in defaults.items() if given.get(field) in (None, "")}


def _default_container(container: Obj) -> Obj:
    name = container.get("image", "").rpartition("/")[2]
    latest = name.endswith(":latest") or ":" not in name
    if "ports" in container:
        container = container | {"ports": [_fill(port, protocol="TCP") for port in container["ports"]]}
    return _fill(
        container,
        resources={},
        terminationMessagePath="/dev/termination-log",
        terminationMessagePolicy="File",
        imagePullPolicy="Always" if latest else "IfNotPresent",
    )


def map_containers(spec: Obj, change: Callable[[Obj], Obj]) -> Obj:
    """Return a pod spec with `change` applied to each container and init container."""
    return spec | {field: list(map(change, spec[field])) for field in ("containers", "initContainers") if field in spec}


def _default_template_spec(spec: Obj) -> Obj:
    if not spec.get("nodeName"):
        spec = without(spec, "nodeName")
    return _fill(
        map_containers(spec, _default_container),
        restartPolicy="Always",
        terminationGracePeriodSeconds=30,
        dnsPolicy="ClusterFirst",
        securityContext={},
        schedulerName=DEFAULT_SCHEDULER,
    )


def _requests_from_limits(container: Obj) -> Obj:
    resources = container["resources"]
    if not resources.get("limits"):
        return container
    return container | {"resources": resources | {"requests": resources["limits"] | resources.get("requests", EMPTY)}}


def _default_host_ports(container: Obj) -> Obj:
    ports = [port | {"hostPort": port.get("hostPort") or port["containerPort"]} for port in container.get("ports", ())]
    return container | {"ports": ports} if ports else container


def _default_pod(pod: Obj) -> Obj:
    """Fill in a pod's defaults: those of a pod template, and then those that only a pod gets."""
    spec = _fill(_default_template_spec(pod["spec"]), enableServiceLinks=True)
    spec = map_containers(spec, _requests_from_limits)
    if spec.get("hostNetwork"):
        spec = map_containers(spec, _default_host_ports)
    if limits := dig(spec, "resources", "limits"):
        summed = {
            name: format_quantity(name, value)
            for name, value in container_total(spec).items()
            if name in ("cpu", "memory")
        }
        spec["resources"] = spec["resources"] | {"requests": limits | summed | spec["resources"].get("requests", EMPTY)}
    given = spec.get("tolerations", [])
    spec["tolerations"] = given + [
        {"key": key, "operator": "Exists", "effect": NO_EXECUTE, "tolerationSeconds": DEFAULT_TOLERATION_SECONDS}
        for key in (NOT_READY, UNREACHABLE)
        if not any(
            toleration.get("key", "") in ("", key) and toleration.get("effect", "") in ("", NO_EXECUTE)
            for toleration in given
        )
    ]
    return pod | {"spec": spec}


def _default_workload(obj: Obj, **defaults: object) -> Obj:
    template = obj["spec"]["template"]
    template = {"metadata": template.get("metadata", {}), "spec": _default_template_spec(template["spec"])}
    return obj | {"spec": _fill(obj["spec"] | {"template": template}, **defaults)}


def _default_deployment(deployment: Obj) -> Obj:
    strategy = _fill(deployment["spec"].get("strategy", EMPTY), type="RollingUpdate")
    if strategy["type"] == "RollingUpdate":
        strategy["rollingUpdate"] = _fill(strategy.get("rollingUpdate", EMPTY), maxSurge="25%", maxUnavailable="25%")
    deployment = with_spec(deployment, strategy=strategy)
    return _default_workload(deployment, replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600)


def _default_replication_controller(controller: Obj) -> Obj:
    """Fill in the defaults. The selector and the controller's own labels default to the labels of its template."""
    controller = _default_workload(controller, replicas=1)
    labels = labels_of(controller["spec"]["template"])
    controller = with_spec(controller, selector=controller["spec"].get("selector") or labels)
    return with_metadata(controller, labels=labels_of(controller) or labels)


def _default_update_strategy(obj: Obj, **rolling_defaults: object) -> Obj:
    strategy = _fill(obj["spec"].get("updateStrategy", EMPTY), type="RollingUpdate")
    if strategy["type"] == "RollingUpdate":
        strategy["rollingUpdate"] = _fill(strategy.get("rollingUpdate", EMPTY), **rolling_defaults)
    return with_spec(obj, updateStrategy=strategy)


def _default_stateful_set(stateful_set: Obj) -> Obj:
    spec = stateful_set["spec"]
    retention = _fill(
        spec.get("persistentVolumeClaimRetentionPolicy", EMPTY), whenDeleted="Retain", whenScaled="Retain"
    )
    stateful_set = with_spec(stateful_set, persistentVolumeClaimRetentionPolicy=retention)
    if spec.get("updateStrategy") != {"type": "RollingUpdate"}:  # Kubernetes leaves this one without a partition.
        stateful_set = _default_update_strategy(stateful_set, partition=0)
    return _default_workload(
        stateful_set,
        replicas=1,
        podManagementPolicy="OrderedReady",
        revisionHistoryLimit=10,
    )


def _default_failure_rule(rule: Obj) -> Obj:
    if "onPodConditions" not in rule:
        return rule
    return rule | {"onPodConditions": [_fill(pattern, status="True") for pattern in rule["onPodConditions"]]}


def _default_job(job: Obj) -> Obj:
    if rules := dig(job, "spec", "podFailurePolicy", "rules"):
        job = with_spec(job, podFailurePolicy={"rules": list(map(_default_failure_rule, rules))})
    spec = job["spec"]
    completions = {} if "parallelism" in spec else {"completions": 1}
    return _default_workload(
        job,
        parallelism=1,
        backoffLimit=MAX_INT32 if "backoffLimitPerIndex" in spec else 6,
        completionMode="NonIndexed",
        suspend=False,
        manualSelector=False,
        podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
        **completions,
    )


def _default_cron_job(cron_job: Obj) -> Obj:
    spec = _fill(
        cron_job["spec"],
        concurrencyPolicy="Allow",
        suspend=False,
        successfulJobsHistoryLimit=3,
        failedJobsHistoryLimit=1,
    )
    return cron_job | {"spec": spec}


def _default_hpa(hpa: Obj) -> Obj:
    """Fill in the defaults of a HorizontalPodAutoscaler, and convert it from autoscaling/v1."""
    spec = hpa["spec"] | {"minReplicas": hpa["spec"].get("minReplicas") or 1}
    percent = spec.pop("targetCPUUtilizationPercentage", None)
    if percent or not spec.get("metrics"):
        target = {"type": "Utilization", "averageUtilization": percent or 80}
        spec["metrics"] = [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]
    if (behavior := spec.get("behavior")) is not None:
        double = {"type": "Percent", "value": 100, "periodSeconds": 15}
        four_pods = {"type": "Pods", "value": 4, "periodSeconds": 15}
        up, down = behavior.get("scaleUp", EMPTY), behavior.get("scaleDown", EMPTY)
        spec["behavior"] = {
            "scaleUp": _fill(up, stabilizationWindowSeconds=0, selectPolicy="Max", policies=[four_pods, double]),
            "scaleDown": _fill(down, selectPolicy="Max", policies=[double]),
        }
    return hpa | {"apiVersion": API_VERSIONS[HPA], "spec": spec}


def _default_node(node: Obj) -> Obj:
    status = node.get("status", EMPTY)
    return {**node, "spec": node.get("spec", {}), "status": _fill(status, allocatable=status.get("capacity", {}))}


def _default_namespace(namespace: Obj) -> Obj:
    name = namespace["metadata"].get("name", "")
    return with_metadata(namespace, labels=labels_of(namespace) | {"kubernetes.io/metadata.name": name})


_DEFAULTERS: dict[str, Callable[[Obj], Obj]] = {
    "Pod": _default_pod,
    "Node": _default_node,
    "Namespace": _default_namespace,
    "Deployment": _default_deployment,
    "ReplicaSet": lambda obj: _default_workload(obj, replicas=1),
    "ReplicationController": _default_replication_controller,
    "DaemonSet": lambda obj: _default_workload(
        _default_update_strategy(obj, maxUnavailable=1, maxSurge=0), revisionHistoryLimit=10
    ),
    "StatefulSet": _default_stateful_set,
    "Job": _default_job,
    "CronJob": _default_cron_job,
    HPA: _default_hpa,
    "PersistentVolumeClaim": lambda obj: obj | {"spec": _fill(obj["spec"], volumeMode="Filesystem")},
    "PersistentVolume": lambda obj: (
        obj | {"spec": _fill(obj["spec"], volumeMode="Filesystem", persistentVolumeReclaimPolicy="Retain")}
    ),
    "StorageClass": lambda obj: _fill(obj, reclaimPolicy="Delete", volumeBindingMode="Immediate"),
    "PriorityClass": lambda obj: _fill(obj, preemptionPolicy="PreemptLowerPriority"),
}
