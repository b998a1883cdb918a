"""This module reads the three sizes that a container has during an in-place resize.

The spec has the *desired* resources. The container's status has those that the kubelet has *allocated*, and the
*actual* ones with which the container runs. The lab leaves the last two out until a pod is first resized.
"""

from collections.abc import Callable, Iterator, Mapping

from kube_model.objects import EMPTY, Obj, condition_of, without
from kube_model.quantity import parse
from kube_model.resources import is_sidecar

RESIZE_PENDING = "PodResizePending"
RESIZE_IN_PROGRESS = "PodResizeInProgress"
DEFERRED = "Deferred"
INFEASIBLE = "Infeasible"
RESIZABLE = ("cpu", "memory")
#: This maps each list of containers in a spec to the list of their statuses.
STATUS_FIELDS = {"containers": "containerStatuses", "initContainers": "initContainerStatuses"}


def reports_resources(pod: Obj) -> bool:
    """Return whether the status of `pod` may give its containers other resources than its spec does."""
    statuses = pod["status"].get("containerStatuses")
    if not statuses:
        return False
    return "resources" in statuses[0] or pod["metadata"].get("generation", 1) > 1


def resizable_containers(spec: Obj) -> Iterator[Obj]:
    """Yield the containers and the sidecars."""
    yield from spec["containers"]
    yield from filter(is_sidecar, spec.get("initContainers", ()))


def container_sizes(spec: Obj) -> dict[str, Obj]:
    """Return the `resources` of each resizable container, by its name."""
    return {container["name"]: container.get("resources", EMPTY) for container in resizable_containers(spec)}


def with_sizes(spec: Obj, sizes: Mapping[str, Obj]) -> Obj:
    """Return `spec` with the `resources` of the containers in `sizes` replaced."""

    def resized(container: Obj) -> Obj:
        return container | {"resources": sizes[container["name"]]} if container["name"] in sizes else container

    return spec | {field: list(map(resized, spec[field])) for field in STATUS_FIELDS if field in spec}


def counted_spec(pod: Obj) -> Obj:
    """Return the spec with the resources that the scheduler and quotas count. Upstream: UseStatusResources.

    Each container counts with the largest of its three sizes. The desired size does not count if it is infeasible.
    """
    is_infeasible = condition_of(pod, RESIZE_PENDING).get("reason") == INFEASIBLE

    def largest(desired: Obj, status: Obj) -> Obj:
        wanted = EMPTY if is_infeasible else desired
        actual = status["resources"]
        allocated = status.get("allocatedResources", EMPTY)
        return _resources(
            desired,
            requests=_maximum(wanted.get("requests", EMPTY), actual.get("requests", EMPTY), allocated),
            limits=_maximum(wanted.get("limits", EMPTY), actual.get("limits", EMPTY)),
        )

    return _spec_from_status(pod, largest)


def allocated_spec(pod: Obj) -> Obj:
    """Return the spec with the CPU and memory that the kubelet has allocated, as far as the status tells them."""

    def allocated(desired: Obj, status: Obj) -> Obj:
        actual = status["resources"]
        return _with_cpu_and_memory(
            desired, actual | {"requests": status.get("allocatedResources", actual.get("requests", EMPTY))}
        )

    return _spec_from_status(pod, allocated)


def actual_spec(pod: Obj) -> Obj:
    """Return the spec with the CPU and memory with which the containers run, as far as the status tells them."""
    return _spec_from_status(pod, lambda desired, status: _with_cpu_and_memory(desired, status["resources"]))


def with_reported_sizes(status: Obj, *, allocated: Mapping[str, Obj], actual: Mapping[str, Obj]) -> Obj:
    """Return a pod's `status` with `allocatedResources` and `resources` for the containers in `allocated`."""

    def reported(container: Obj) -> Obj:
        name = container.get("name", "")
        if name not in allocated:
            return container
        container = without(container, "allocatedResources") | {"resources": actual[name]}
        requests = allocated[name].get("requests")
        return container | {"allocatedResources": requests} if requests else container

    return status | {field: list(map(reported, status[field])) for field in STATUS_FIELDS.values() if field in status}


def statuses_with_resources(pod: Obj) -> dict[str, Obj]:
    """Return the container statuses that have `resources`, by name."""
    statuses = (status for field in STATUS_FIELDS.values() for status in pod["status"].get(field, ()))
    return {status.get("name", ""): status for status in statuses if "resources" in status}


def _spec_from_status(pod: Obj, choose: Callable[[Obj, Obj], Obj]) -> Obj:
    """Return the spec with `choose(resources, status)` for each container. If that changes nothing, make no copy."""
    spec: Obj = pod["spec"]
    statuses = statuses_with_resources(pod)
    changed = {}
    for name, desired in container_sizes(spec).items():
        if name in statuses and (chosen := choose(desired, statuses[name])) != desired:
            changed[name] = chosen
    return with_sizes(spec, changed) if changed else spec


def _with_cpu_and_memory(resources: Obj, source: Obj) -> Obj:
    """Return a container's `resources` with the CPU and memory of `source`."""
    fields = {}
    for field in ("requests", "limits"):
        taken = {name: value for name, value in source.get(field, EMPTY).items() if name in RESIZABLE}
        fields[field] = without(resources.get(field, EMPTY), *RESIZABLE) | taken
    return _resources(resources, **fields)


def _resources(original: Obj, **fields: Obj) -> Obj:
    """Return `original` with these fields replaced. An empty field is left out, unless it was empty before."""
    changed = {field: value for field, value in fields.items() if value != original.get(field, EMPTY)}
    return without(original, *changed) | {field: value for field, value in changed.items() if value}


def _maximum(*quantity_maps: Obj) -> Obj:
    largest: Obj = {}
    for quantities in quantity_maps:
        for name, value in quantities.items():
            if name not in largest or (value != largest[name] and parse(value) > parse(largest[name])):
                largest[name] = value
    return largest
