"""This module gives a typed view of a pod. Pods of one template share one parsed spec."""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import msgspec

from kube_model.caches import parse_cache, register_cache
from kube_model.objects import EMPTY, Obj, condition_of, controller_of, dig, parse_timestamp, parsed_once, without
from kube_model.quantity import Resources
from kube_model.resize import counted_spec, reports_resources
from kube_model.resources import DEFAULT_SCORING_REQUESTS, is_sidecar, pod_total, qos_class
from kube_model.selectors import NodeSelector, NodeTerm
from kube_model.taints import Toleration

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_SCHEDULER = "default-scheduler"
MIRROR = "kubernetes.io/config.mirror"
SYSTEM_CRITICAL_PRIORITY = 2_000_000_000
FINISHED = ("Succeeded", "Failed")


def uses_claim(volume: Obj) -> bool:
    return "persistentVolumeClaim" in volume or "ephemeral" in volume


def container_statuses(pod: Obj) -> list[Obj]:
    """Return the statuses of the pod's containers, and then those of its init containers."""
    status = pod.get("status", EMPTY)
    return [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]


class HostPort(NamedTuple):
    port: int
    protocol: str
    ip: str

    def conflicts(self, other: "HostPort") -> bool:
        same_port = self.port == other.port and self.protocol == other.protocol
        return same_port and (self.ip == other.ip or "0.0.0.0" in (self.ip, other.ip))

    def __str__(self) -> str:
        address = "" if self.ip == "0.0.0.0" else f"{self.ip}:"
        return f"{address}{self.port}/{self.protocol}"


class PodSpec:
    """A PodSpec holds everything in a pod's spec except nodeName."""

    def __init__(self, fingerprint: bytes) -> None:
        #: This is the serialized spec, with sorted keys.
        self.fingerprint = fingerprint
        self.raw: Obj = msgspec.msgpack.decode(fingerprint)

    @staticmethod
    def parse(spec: Obj) -> "PodSpec":
        """Return the shared PodSpec for `spec`, ignoring nodeName.

        Consecutive pods usually come from one template, so this compares with the previous spec before it serializes.
        On the sim runtime the comparison is fast, because the parts of the two specs are the same Python objects.
        """
        global _previous
        unbound = {**spec, "nodeName": None}
        previous = _previous  # Read it only once: a run on another thread may replace it at any moment.
        if previous is not None and unbound == previous[0]:
            return previous[1]
        parsed = _interned(msgspec.msgpack.encode(unbound, order="sorted"))
        _previous = unbound, parsed
        return parsed

    @cached_property
    def requests(self) -> Resources:
        """Return the pod's requests that are above zero, including 1 of the resource `pods`."""
        return {"pods": 1} | {resource: value for resource, value in pod_total(self.raw).items() if value}

    @cached_property
    def non_zero_requests(self) -> Resources:
        """Return the requests that scoring uses, with a default for each container that requests no CPU or memory.

        Scoring in Kubernetes 1.34 ignores the pod-level `resources`.
        """
        return pod_total(without(self.raw, "resources"), defaults=DEFAULT_SCORING_REQUESTS)

    @cached_property
    def memory_limit(self) -> int | None:
        return self._limit("memory")

    @cached_property
    def cpu_limit(self) -> int | None:
        return self._limit("cpu")

    def _limit(self, resource: str) -> int | None:
        """Return the pod's limit, or None unless the pod itself or every one of its containers has a limit."""
        holders = [self.raw] if dig(self.raw, "resources", "limits", resource) else self.raw["containers"]
        if not all(dig(holder, "resources", "limits", resource) for holder in holders):
            return None
        return pod_total(self.raw, "limits")[resource] or None

    @property
    def _sidecars_and_containers(self) -> list[Obj]:
        return [*filter(is_sidecar, self.raw.get("initContainers", ())), *self.raw["containers"]]

    @cached_property
    def probe_delay_s(self) -> int:
        """Return for how long the initial delays of its probes keep the pod from being Ready after it has started.

        A container starts only when the start-up probes of the sidecars before it have passed.
        """

        def delay_s(container: Obj, probe: str) -> int:
            return int(dig(container, probe, "initialDelaySeconds", default=0))

        starts_after_s = ready_after_s = 0
        for container in self._sidecars_and_containers:
            own_delay_s = max(delay_s(container, "startupProbe"), delay_s(container, "readinessProbe"))
            ready_after_s = max(ready_after_s, starts_after_s + own_delay_s)
            if container not in self.raw["containers"]:
                starts_after_s += delay_s(container, "startupProbe")
        return ready_after_s

    @cached_property
    def pre_stop_sleep_s(self) -> int:
        """Return the longest sleep among the preStop hooks. They all begin at the same time."""
        sleeps = (
            dig(container, "lifecycle", "preStop", "sleep", "seconds") for container in self._sidecars_and_containers
        )
        return max((seconds for seconds in sleeps if type(seconds) is int and seconds > 0), default=0)

    @cached_property
    def qos_class(self) -> str:
        return qos_class(self.raw)

    @cached_property
    def tolerations(self) -> tuple[Toleration, ...]:
        return tuple(map(Toleration.parse, self.raw.get("tolerations", ())))

    @cached_property
    def required_nodes(self) -> NodeSelector:
        """Return nodeSelector and the required node affinity as one selector. Upstream: GetRequiredNodeAffinity."""
        return NodeSelector.parse(
            dig(self.raw, "affinity", "nodeAffinity", REQUIRED), self.raw.get("nodeSelector", EMPTY)
        )

    @cached_property
    def preferred_nodes(self) -> tuple[tuple[int, NodeTerm], ...]:
        """Return the preferred node affinity terms, each with its weight."""
        terms = dig(self.raw, "affinity", "nodeAffinity", PREFERRED, default=())
        return tuple((term["weight"], NodeTerm.parse(term.get("preference", EMPTY))) for term in terms)

    @cached_property
    def images(self) -> tuple[str, ...]:
        """Return the image of each container, with `:latest` added to a name that has no tag."""
        containers = [*self.raw.get("initContainers", ()), *self.raw["containers"]]
        names = [container.get("image", "") for container in containers]
        return tuple(name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in names)

    @cached_property
    def claimed_volumes(self) -> tuple[Obj, ...]:
        """Return the volumes that use a PersistentVolumeClaim, including ephemeral ones."""
        return tuple(filter(uses_claim, self.raw.get("volumes", ())))

    @cached_property
    def host_ports(self) -> tuple[HostPort, ...]:
        return tuple(
            HostPort(port["hostPort"], port.get("protocol") or "TCP", port.get("hostIP") or "0.0.0.0")
            for container in self._sidecars_and_containers
            for port in container.get("ports", ())
            if port.get("hostPort")
        )


_interned = parse_cache(PodSpec)
#: This is the last spec that PodSpec.parse serialized, and its result.
_previous: tuple[Obj, PodSpec] | None = None


def _forget_previous_spec() -> None:
    global _previous
    _previous = None


register_cache(_forget_previous_spec)


@parse_cache
def _equivalence_key(*parts: Hashable) -> bytes:
    """Serialize `parts`. The key is bytes because bytes cache their hash, and tuples do not."""
    return msgspec.msgpack.encode(parts)


class Pod:
    """A Pod is one version of a pod, for reading only. `raw` is the whole object."""

    __slots__ = (
        "annotations",
        "controller",
        "equivalence_key",
        "finished",
        "key",
        "labels",
        "name",
        "namespace",
        "node_name",
        "phase",
        "priority",
        "raw",
        "ready",
        "requests",
        "spec",
        "terminating",
        "uid",
    )

    def __init__(self, raw: Obj) -> None:
        metadata, spec, status = raw["metadata"], raw["spec"], raw["status"]
        self.raw = raw
        self.uid: str = metadata["uid"]
        self.name: str = metadata["name"]
        self.namespace: str = metadata["namespace"]
        self.key = f"{self.namespace}/{self.name}"
        self.labels: dict[str, str] = metadata.get("labels", EMPTY)
        self.annotations: dict[str, str] = metadata.get("annotations") or EMPTY
        self.controller = controller_of(raw)
        self.terminating = "deletionTimestamp" in metadata
        self.spec = PodSpec.parse(spec)
        self.priority: int = spec.get("priority", 0)
        self.node_name: str = spec.get("nodeName", "")
        counted = self.counted_spec if "containerStatuses" in status and reports_resources(raw) else self.spec
        #: These count on the pod's node, even during a resize. CPU is in millicores, and memory is in bytes.
        self.requests = counted.requests
        self.phase: str = status["phase"]
        self.finished = self.phase in FINISHED
        self.ready: bool = self.phase == "Running" and condition_of(raw, "Ready").get("status") == "True"
        #: Two pods have equal keys if no placement rule can tell them apart.
        self.equivalence_key = _equivalence_key(
            counted.fingerprint, self.namespace, tuple(self.labels.items()), self.terminating
        )

    @property
    def counted_spec(self) -> PodSpec:
        """Return the spec with the resources that count on the pod's node. It differs from `spec` only in a resize."""
        raw = self.raw
        if self.node_name and reports_resources(raw) and (counted := counted_spec(raw)) is not raw["spec"]:
            return PodSpec.parse(counted)
        return self.spec

    @property
    def critical(self) -> bool:
        """Return whether this is a static pod, or has a system-critical priority."""
        return self.priority >= SYSTEM_CRITICAL_PRIORITY or MIRROR in self.annotations

    @property
    def is_marked_not_ready(self) -> bool:
        """Return whether the pod is not Ready although its containers were, because its node seems to be down."""
        return not self.ready and condition_of(self.raw, "ContainersReady").get("status") == "True"

    @property
    def owner_kind(self) -> str:
        return str((self.controller or EMPTY).get("kind", ""))

    @property
    def created(self) -> float:
        return parse_timestamp(self.raw["metadata"]["creationTimestamp"])

    def __repr__(self) -> str:
        return f"<Pod {self.key}>"


def is_routine_update(old: Pod, new: Pod) -> bool:
    """Return whether a pod stays active, with the same labels and owners. Its bind and its start are such updates."""
    if new.terminating or new.finished or old.terminating or old.finished or old.labels != new.labels:
        return False
    return bool(old.raw["metadata"].get("ownerReferences") == new.raw["metadata"].get("ownerReferences"))


pod_view = parsed_once(Pod)
