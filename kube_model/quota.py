"""This module computes what an object uses of a ResourceQuota."""

from collections.abc import Iterator

from kube_model.affinity import pod_affinity
from kube_model.kinds import resource_name
from kube_model.objects import EMPTY, Obj, dig
from kube_model.pod import Pod
from kube_model.quantity import Resources, amount, format_quantity
from kube_model.resources import pod_total
from kube_model.selectors import NOTHING, Requirement
from kube_model.volumes import class_name, requested_bytes

_COUNTED_BY_NAME = ("Service", "ConfigMap", "Secret", "ReplicationController", "ResourceQuota", "PersistentVolumeClaim")


def hard_limits(quota: Obj) -> Resources:
    return {name: amount(_resource_of(name), value) for name, value in quota["spec"].get("hard", EMPTY).items()}


def format_usage(name: str, value: int) -> str:
    return format_quantity(_resource_of(name), value)


def usage(kind: str, obj: Obj, quota: Obj) -> Resources:
    """Return what `obj` uses of the limits in `quota`. The result is empty only if `obj` is outside the quota's scopes.

    A pod is charged from its creation until it has finished, whether it is bound or not.
    """
    scopes = list(_scopes(quota))
    if scopes and not (kind == "Pod" and all(_in_scope(Pod(obj), scope) for scope in scopes)):
        return {}
    used = {f"count/{resource_name(kind)}": 1}
    if kind in _COUNTED_BY_NAME:
        used[resource_name(kind)] = 1
    if kind == "Pod" and not (pod := Pod(obj)).finished:
        used |= {f"limits.{name}": value for name, value in pod_total(pod.counted_spec.raw, "limits").items()}
        used |= {f"{prefix}{name}": value for name, value in pod.requests.items() for prefix in ("", "requests.")}
    elif kind == "PersistentVolumeClaim":
        storage = {"requests.storage": requested_bytes(obj), "persistentvolumeclaims": 1}
        used |= storage
        used |= {f"{class_name(obj)}.storageclass.storage.k8s.io/{name}": value for name, value in storage.items()}
    elif kind == "Service" and (service_type := dig(obj, "spec", "type")) in ("NodePort", "LoadBalancer"):
        used["services.loadbalancers"] = 1 if service_type == "LoadBalancer" else 0
        used["services.nodeports"] = len(obj["spec"].get("ports") or ())
    limited = {name: value for name, value in used.items() if name in quota["spec"].get("hard", EMPTY)}
    return limited or {"": 0}


def _resource_of(name: str) -> str:
    """Return the resource that a name in a quota limits: `cpu` for `requests.cpu`."""
    return name.removeprefix("requests.").removeprefix("limits.")


def _scopes(quota: Obj) -> Iterator[Requirement]:
    yield from (Requirement(name, "Exists") for name in quota["spec"].get("scopes", ()))
    for expression in dig(quota, "spec", "scopeSelector", "matchExpressions", default=()):
        yield Requirement(expression["scopeName"], expression["operator"], tuple(expression.get("values", ())))


def _in_scope(pod: Pod, scope: Requirement) -> bool:
    """Return whether `pod` matches one scope of a quota. Upstream: podMatchesScopeFunc."""
    spec = pod.spec.raw
    if scope.key == "PriorityClass":
        return scope.accepts(spec.get("priorityClassName") or None)
    if scope.key == "CrossNamespacePodAffinity":
        return any(
            term.namespaces != (pod.namespace,) or term.namespace_selector != NOTHING
            for term in pod_affinity(pod).terms()
        )
    if scope.key.endswith("BestEffort"):
        matches = pod.spec.qos_class == "BestEffort"
    else:  # The scope is Terminating or NotTerminating.
        matches = "activeDeadlineSeconds" in spec
    return not matches if scope.key.startswith("Not") else matches
