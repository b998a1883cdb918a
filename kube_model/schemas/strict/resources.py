"""These strict checks are about the requests and limits of a pod."""

from collections.abc import Iterator

from kube_model import quantity as quantities
from kube_model.objects import EMPTY, Obj, dig
from kube_model.quantity import amount, format_quantity
from kube_model.resources import HUGE_PAGES, cannot_be_overcommitted, container_total
from kube_model.shapes import Problem


def check_amounts(resources: Obj) -> Iterator[Problem]:
    """Check the `resources` of a container or a pod."""
    requests, limits = resources.get("requests", EMPTY), resources.get("limits", EMPTY)
    for name, request in requests.items():
        has_equal_limit = name in limits and quantities.parse(limits[name]) == quantities.parse(request)
        if cannot_be_overcommitted(name) and not has_equal_limit:
            yield Problem(("requests", name), f"this resource needs an equal limit. Set its limit to {request} too.")
    for name, limit in limits.items():
        if name.startswith("requests."):
            yield Problem(("limits", name), 'only a quota has names that begin with "requests.". Remove that part.')
        elif name.startswith(HUGE_PAGES) and not _is_whole_pages(name, limit):
            yield Problem(("limits", name), f"{limit} is not a whole number of pages. Use a multiple of their size.")
    if any(name.startswith(HUGE_PAGES) for name in limits) and not {"cpu", "memory"} & {*requests, *limits}:
        yield Problem((), "huge pages need cpu or memory beside them. Add one of those.")


def _is_whole_pages(resource: str, size: str) -> bool:
    try:
        return quantities.parse(size) % quantities.parse(resource.removeprefix(HUGE_PAGES)) == 0
    except (ValueError, ZeroDivisionError):
        return False


def check_pod_level(spec: Obj) -> Iterator[Problem]:
    """Check that the pod's own `resources` cover those of its containers."""
    if not (resources := spec.get("resources")):
        return
    requests, limits = resources.get("requests", EMPTY), resources.get("limits", EMPTY)
    for field, given in (("requests", requests), ("limits", limits)):
        for name in given:
            if name not in ("cpu", "memory") and not name.startswith(HUGE_PAGES):
                message = "only cpu, memory and huge pages can be set for a whole pod. Move this to a container."
                yield Problem(("resources", field, name), message)
    defaulted = {
        field: [_with_default_requests(container) for container in spec.get(field, ())]
        for field in ("containers", "initContainers")
    }
    for name, total in container_total(defaulted).items():
        if name in requests and amount(name, requests[name]) < total:
            message = f"the containers request {format_quantity(name, total)} together. Use at least that."
            yield Problem(("resources", "requests", name), message)
    for index, container in enumerate(spec["containers"]):
        for name, limit in dig(container, "resources", "limits", default=EMPTY).items():
            if name in limits and quantities.parse(limit) > quantities.parse(limits[name]):
                message = f"{limit} is above the pod's own limit of {limits[name]}. Lower it."
                yield Problem(("containers", index, "resources", "limits", name), message)


def _with_default_requests(container: Obj) -> Obj:
    resources = container.get("resources", EMPTY)
    return container | {"resources": {"requests": resources.get("limits", EMPTY) | resources.get("requests", EMPTY)}}
