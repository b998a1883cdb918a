"""What a pod asks for in all."""

from collections.abc import Mapping

from kube_model.objects import EMPTY, Obj, dig
from kube_model.quantity import Resources, add, amounts

#: What scoring takes a container to want when it does not say.
ASSUMED_REQUESTS = {"cpu": 100, "memory": 200 * 2**20}


def is_sidecar(init_container: Obj) -> bool:
    return init_container.get("restartPolicy") == "Always"


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def container_total(spec: Obj, side: str = "requests", missing: Mapping[str, int] = EMPTY) -> Resources:
    """The most that the containers need at any one time."""

    def need(container: Obj) -> Resources:
        return {**missing, **amounts(dig(container, "resources", side, default=EMPTY))}

    sidecars: Resources = {}
    stages = []
    for container in spec.get("initContainers", ()):
        stages.append(add(sidecars, need(container)))
        if is_sidecar(container):
            sidecars = stages[-1]
    peak = add(sidecars, *map(need, spec["containers"]))
    for stage in stages:
        for resource, value in stage.items():
            peak[resource] = max(peak.get(resource, 0), value)
    return peak


def pod_total(spec: Obj, side: str = "requests", missing: Mapping[str, int] = EMPTY) -> Resources:
    """A pod-level figure replaces the containers', and overhead comes on top."""
    total = container_total(spec, side, missing) | amounts(dig(spec, "resources", side, default=EMPTY))
    overhead = amounts(spec.get("overhead", EMPTY))
    if side == "limits":
        overhead = {resource: value for resource, value in overhead.items() if total.get(resource)}
    return add(total, overhead)


def qos_class(spec: Obj) -> str:
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    pairs = [
        (requests.get(resource, 0), limits.get(resource, 0))
        for holder in ([spec] if spec.get("resources") else containers)
        for requests in [amounts(dig(holder, "resources", "requests", default=EMPTY))]
        for limits in [amounts(dig(holder, "resources", "limits", default=EMPTY))]
        for resource in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in pairs) else "Burstable"


def first_shortage(wanted: Mapping[str, int], used: Mapping[str, int], allocatable: Mapping[str, int]) -> str | None:
    """The first resource that does not fit, in the order in which Kubernetes looks."""
    for resource in ("pods", "cpu", "memory", "ephemeral-storage", *wanted):
        if (amount := wanted.get(resource, 0)) > 0 and amount > allocatable.get(resource, 0) - used.get(resource, 0):
            return resource
    return None
