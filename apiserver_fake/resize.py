"""The resize subresource changes the CPU and memory of a pod's containers, and nothing else."""

from collections.abc import Iterator

from apiserver_fake.admission import validate_and_default
from apiserver_fake.errors import invalid
from apiserver_fake.limit_range import apply_limit_ranges
from apiserver_fake.store import Store
from kube_model.objects import EMPTY, Obj, annotations_of, dig, key_of, with_metadata, without
from kube_model.pod import MIRROR
from kube_model.resize import RESIZABLE, STATUS_FIELDS, container_sizes, statuses_with_resources, with_reported_sizes
from kube_model.resources import is_sidecar, qos_class


def prepare_for_resize(old: Obj, given: Obj, store: Store) -> Obj:
    """Return `old` with the container resources of `given`, or raise 422 or 403. Upstream: podResizeStrategy."""
    given = validate_and_default(without(given, "status"))
    given = apply_limit_ranges("Pod", given, store.objects["LimitRange"].values())
    if problem := _why_not_resizable(old) or next(_changed_container_lists(old["spec"], given["spec"]), None):
        raise invalid("Pod", key_of(old), problem)
    spec = dict(old["spec"])
    for field in STATUS_FIELDS.keys() & spec.keys():
        pairs = zip(spec[field], given["spec"].get(field, ()), strict=True)
        spec[field] = [_with_resources_of(container, source) for container, source in pairs]
    if problems := list(dict.fromkeys(_forbidden_changes(old["spec"], spec))):
        raise invalid("Pod", key_of(old), *problems)
    if spec == old["spec"]:
        return old
    new = with_metadata(old, generation=old["metadata"]["generation"] + 1)
    return new | {"spec": spec, "status": _status_with_sizes(old)}


def _with_resources_of(container: Obj, source: Obj) -> Obj:
    fields = ("resources", "resizePolicy")
    return without(container, *fields) | {field: source[field] for field in fields if source.get(field) is not None}


def _status_with_sizes(pod: Obj) -> Obj:
    """Return the pod's status with the size of each container.

    A real kubelet always reports the sizes, and the lab's does so only after a resize. Without them, a pod that
    shrinks would count as small before its kubelet has acted.
    """
    sizes = without(container_sizes(pod["spec"]), *statuses_with_resources(pod))
    return with_reported_sizes(pod["status"], allocated=sizes, actual=sizes)


def _why_not_resizable(pod: Obj) -> str | None:
    if MIRROR in annotations_of(pod):
        return "[]: Forbidden: static pods cannot be resized"
    if dig(pod, "spec", "os", "name") == "windows":
        return "[]: Forbidden: windows pods cannot be resized"
    if pod["spec"].get("resources"):
        return "[]: Forbidden: pods with pod-level resources cannot be resized"
    return None


def _changed_container_lists(old: Obj, new: Obj) -> Iterator[str]:
    for field in STATUS_FIELDS:
        before, after = old.get(field, ()), new.get(field, ())
        if len(before) != len(after):
            yield f"spec.{field}: Forbidden: {field} may not be added or removed on resize"
            continue
        for index, container in enumerate(after):
            if container["name"] != before[index]["name"]:
                yield f"spec.{field}[{index}].name: Forbidden: {field} may not be renamed or reordered on resize"


def _forbidden_changes(old: Obj, new: Obj) -> Iterator[str]:
    """Yield a message for each change of a pod's spec that a resize may not make. Upstream: ValidatePodResize."""
    if qos_class(old) != qos_class(new):
        yield f'spec: Invalid value: "{qos_class(old)}": Pod QOS Class may not change as a result of resizing'
    for field in STATUS_FIELDS:
        for index, (before, after) in enumerate(zip(old.get(field, ()), new.get(field, ()), strict=True)):
            if field == "initContainers" and not is_sidecar(before):
                if before["resources"] != after["resources"]:
                    yield "spec: Forbidden: resources for non-sidecar init containers are immutable"
                continue
            for part in ("requests", "limits"):
                removed = before["resources"].get(part, EMPTY).keys() - after["resources"].get(part, EMPTY).keys()
                if removed:
                    yield f"spec.{field}[{index}].resources.{part}: Forbidden: resource {part} cannot be removed"
            if _immutable_part(before) != _immutable_part(after):
                yield "spec: Forbidden: only cpu and memory resources are mutable"


def _immutable_part(container: Obj) -> list[object]:
    resources = container["resources"]
    others = [without(resources.get(part, EMPTY), *RESIZABLE) for part in ("requests", "limits")]
    return [*others, resources.get("claims") or None, container.get("resizePolicy") or None]
