"""This module holds what a kubelet knows about a pod that has been resized, and puts it into the pod's status."""

from kube_model.behaviour import MEMORY_USAGE, used_memory
from kube_model.objects import Obj, condition_of, dig, without
from kube_model.patch import DELETE
from kube_model.pod import Pod, PodSpec
from kube_model.resize import (
    RESIZE_IN_PROGRESS,
    RESIZE_PENDING,
    STATUS_FIELDS,
    actual_spec,
    container_sizes,
    resizable_containers,
    with_reported_sizes,
    with_sizes,
)


class ResizeStatus:
    """The allocated sizes are not here but in the sandbox, because they must survive a restart of the kubelet."""

    def __init__(self, pod: Pod, allocated: PodSpec) -> None:
        #: This is the latest version of the pod from the watch.
        self.desired = pod
        #: The containers run with these resources.
        self.actual = container_sizes(actual_spec(pod.raw | {"spec": allocated.raw}))
        #: This is false until the kubelet has sent a status with these sizes.
        self.is_reported = False
        #: This counts the restarts that a resize policy caused. They are not part of a crash loop.
        self.restarts = 0
        #: These are the resize conditions that hold, by type.
        self.conditions: dict[str, Obj] = {}
        for kind in (RESIZE_PENDING, RESIZE_IN_PROGRESS):
            if condition := condition_of(pod.raw, kind):
                self.conditions[kind] = condition

    def set_condition(self, kind: str, now: str, reason: str = "", message: str = "") -> None:
        """Set a condition. If it holds already, it keeps its lastTransitionTime."""
        since = self.conditions.get(kind, {}).get("lastTransitionTime", now)
        condition = {
            "type": kind,
            "status": "True",
            "observedGeneration": self._generation,
            "lastTransitionTime": since,
        }
        self.conditions[kind] = condition | {"reason": reason, "message": message} if reason else condition

    def added_to(self, status: Obj, allocated: PodSpec) -> Obj:
        """Return a patch of the pod's status with the containers' sizes and the resize conditions."""
        conditions = [
            self.conditions.get(kind, {"type": kind} | DELETE) for kind in (RESIZE_PENDING, RESIZE_IN_PROGRESS)
        ]
        status = with_reported_sizes(status, allocated=container_sizes(allocated.raw), actual=self.actual)
        return status | {"observedGeneration": self._generation, "conditions": [*status["conditions"], *conditions]}

    @property
    def _generation(self) -> int:
        return int(self.desired.raw["metadata"].get("generation", 1))


def needs_restart(old: Pod, new: Pod) -> bool:
    """Return whether a resource that differs between two sizes of a pod has the resize policy RestartContainer."""
    before = container_sizes(old.spec.raw)
    for container in resizable_containers(new.spec.raw):
        for policy in container.get("resizePolicy", ()):
            paths = [(field, policy["resourceName"]) for field in ("requests", "limits")]
            differs = any(dig(container["resources"], *path) != dig(before[container["name"]], *path) for path in paths)
            if differs and policy["restartPolicy"] == "RestartContainer":
                return True
    return False


def check_memory_limit(old: Pod, new: Pod) -> str | None:
    """Return why the running pod cannot get its new memory limit, or None. Upstream: validateMemoryResizeAction.

    A pod without the memory-usage annotation uses its request, and so shrinks with it.
    """
    limit = new.spec.memory_limit
    if MEMORY_USAGE not in old.annotations or limit is None:
        return None
    is_lower = old.spec.memory_limit is None or limit < old.spec.memory_limit
    if is_lower and used_memory(old) >= limit:
        return (
            "cannot decrease memory limits: "
            f"attempting to set pod memory limit ({limit}) below current usage ({used_memory(old)})"
        )
    return None


def sized(pod: Pod, sizes: dict[str, Obj]) -> Pod:
    """Return a view of `pod` whose containers have exactly these resources, whatever its status says."""
    status = without(pod.raw["status"], *STATUS_FIELDS.values())
    return Pod(pod.raw | {"spec": with_sizes(pod.raw["spec"], sizes), "status": status})
