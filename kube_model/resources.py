"""This module computes a pod's total requests and limits, and its QoS class."""

from collections.abc import Mapping

from kube_model.objects import EMPTY, Obj, dig
from kube_model.quantity import Resources, add, amounts

#: Scoring uses these requests for a container that does not set its own.
DEFAULT_SCORING_REQUESTS = {"cpu": 100, "memory": 200 * 2**20}
HUGE_PAGES = "hugepages-"


def is_sidecar(init_container: Obj) -> bool:
    return init_container.get("restartPolicy") == "Always"


def is_extended(resource: str) -> bool:
    """Return whether `resource` is an extended resource, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


def cannot_be_overcommitted(resource: str) -> bool:
    """Return whether a request for `resource` must have an equal limit. Upstream: IsOvercommitAllowed."""
    return is_extended(resource) or resource.startswith(HUGE_PAGES)


def container_total(spec: Obj, field: str = "requests", defaults: Mapping[str, int] = EMPTY) -> Resources:
    """Return the maximum that the containers need at any one time. Upstream: AggregateContainerRequests.

    `field` is "requests" or "limits". `defaults` gives the amounts for a container that does not set them.
    """

    def amounts_of(container: Obj) -> Resources:
        return {**defaults, **amounts(dig(container, "resources", field, default=EMPTY))}

    sidecars: Resources = {}
    init_stages = []
    for container in spec.get("initContainers", ()):
        init_stages.append(add(sidecars, amounts_of(container)))
        if is_sidecar(container):
            sidecars = init_stages[-1]
    peak = add(sidecars, *map(amounts_of, spec["containers"]))
    for stage in init_stages:
        for resource, value in stage.items():
            peak[resource] = max(peak.get(resource, 0), value)
    return peak


def pod_total(spec: Obj, field: str = "requests", defaults: Mapping[str, int] = EMPTY) -> Resources:
    """Return a pod's total requests or limits. Upstream: PodRequests and PodLimits.

    A pod-level amount replaces the total of the containers, and then the overhead is added.
    """
    total = container_total(spec, field, defaults) | amounts(dig(spec, "resources", field, default=EMPTY))
    overhead = amounts(spec.get("overhead", EMPTY))
    if field == "limits":
        overhead = {resource: value for resource, value in overhead.items() if total.get(resource)}
    return add(total, overhead)


def qos_class(spec: Obj) -> str:
    """Return BestEffort, Burstable or Guaranteed. Upstream: ComputePodQOS."""
    holders = [spec] if spec.get("resources") else [*spec["containers"], *spec.get("initContainers", ())]
    pairs = []
    for holder in holders:
        requests = amounts(dig(holder, "resources", "requests", default=EMPTY))
        limits = amounts(dig(holder, "resources", "limits", default=EMPTY))
        pairs += [(requests.get(resource, 0), limits.get(resource, 0)) for resource in ("cpu", "memory")]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in pairs) else "Burstable"


def first_insufficient_resource(
    wanted: Mapping[str, int], used: Mapping[str, int], allocatable: Mapping[str, int]
) -> str | None:
    """Return the first resource that does not fit, or None. The order is that of upstream's fitsRequest."""
    insufficient = []
    for resource, amount in wanted.items():
        if amount > 0 and amount > allocatable.get(resource, 0) - used.get(resource, 0):
            insufficient.append(resource)
    if not insufficient:
        return None
    return next(
        (name for name in ("pods", "cpu", "memory", "ephemeral-storage") if name in insufficient), insufficient[0]
    )
