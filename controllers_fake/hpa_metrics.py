"""This module turns the CPU use of a workload's pods into the number of replicas that would meet a target."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from controllers_fake.pod_index import ready_since
from kube_model.cpu_usage import METRICS_WINDOW_S
from kube_model.objects import Obj, dig, parse_timestamp
from kube_model.pod import Pod
from kube_model.quantity import amount, format_quantity
from kube_model.resources import is_sidecar

#: No scaling happens while the use is within this share of the target.
TOLERANCE = 0.1
#: For this long after a pod's start, its use counts only if it has been Ready for a whole reading.
CPU_INITIALIZATION_PERIOD_S = 300.0
#: A pod whose Ready condition last changed this soon after its start has never been Ready.
INITIAL_READINESS_DELAY_S = 30.0


class MetricError(Exception):
    """The metric has no value. The message says why."""


class Proposal(NamedTuple):
    replicas: int
    #: This is the metric's value, as the status shows it.
    current: Obj


def propose(target: Obj, replicas: int, pods: Collection[Pod], usage: Mapping[str, int], now: float) -> Proposal:
    """Return the replicas for one CPU target. Upstream: GetResourceReplicas and GetRawResourceReplicas.

    The ratio of use to target comes from the pods with a reading that can be trusted. The others are then counted
    in the way that makes the change smallest.
    """
    alive = [pod for pod in pods if not pod.terminating and pod.phase != "Failed"]
    silent = [pod for pod in alive if pod.key not in usage and pod.phase != "Pending"]
    trusted = {pod: usage[pod.key] for pod in alive if pod.key in usage and not _is_starting(pod, now)}
    if not trusted:
        raise MetricError("did not receive metrics for targeted pods (pods might be unready)")
    meter = _Meter(target, pods)
    ratio = meter.ratio(trusted)
    current = meter.status(trusted)

    if ratio > 1:
        counted = dict.fromkeys(alive, 0) | trusted
    else:
        counted = trusted | {pod: meter.full_use(pod) for pod in silent if ratio < 1}
    careful_ratio = meter.ratio(counted)
    wanted = math.ceil(careful_ratio * len(counted))
    is_within_tolerance = 1 - TOLERANCE <= careful_ratio <= 1 + TOLERANCE
    is_estimate = bool(silent) or len(counted) > len(trusted)
    is_contradictory = (ratio - 1) * (careful_ratio - 1) < 0 or (careful_ratio - 1) * (wanted - replicas) < 0
    return Proposal(replicas if is_within_tolerance or (is_estimate and is_contradictory) else wanted, current)


def has_new_readings_to_come(pods: Collection[Pod], now: float) -> bool:
    """Return whether a pod's reading will be trusted later, even if nothing changes."""
    return any(pod.ready and _is_starting(pod, now) for pod in pods)


def _is_starting(pod: Pod, now: float) -> bool:
    """Return whether a running pod's use is set aside, because a start can use unusually much. Upstream: groupPods."""
    start_time = pod.raw["status"].get("startTime")
    if not start_time:
        return True
    started_at = parse_timestamp(start_time)
    if now < started_at + CPU_INITIALIZATION_PERIOD_S:
        return not pod.ready or int(now) < ready_since(pod) + METRICS_WINDOW_S
    return not pod.ready and ready_since(pod) < started_at + INITIAL_READINESS_DELAY_S


class _Meter:
    """A meter compares use with a target, which is a percentage of the requests or an amount for each pod."""

    def __init__(self, target: Obj, pods: Collection[Pod]) -> None:
        self._percent: int = target.get("averageUtilization", 0)
        self._per_pod = 0 if self._percent else amount("cpu", target["averageValue"])
        by_spec = {pod.spec: pod for pod in pods}
        self._requests = {spec: _cpu_request(pod) for spec, pod in by_spec.items()} if self._percent else {}

    def ratio(self, use: Mapping[Pod, int]) -> float:
        return self._utilization(use) / self._percent if self._percent else _mean(use) / self._per_pod

    def full_use(self, pod: Pod) -> int:
        return self._requests[pod.spec] * max(100, self._percent) // 100 if self._percent else self._per_pod

    def status(self, use: Mapping[Pod, int]) -> Obj:
        utilization = {"averageUtilization": self._utilization(use)} if self._percent else {}
        return {"averageValue": format_quantity("cpu", _mean(use)), **utilization}

    def _utilization(self, use: Mapping[Pod, int]) -> int:
        if not (requested := sum(self._requests[pod.spec] for pod in use)):
            raise MetricError("its pods request no CPU")
        return 100 * sum(use.values()) // requested


def _mean(use: Mapping[Pod, int]) -> int:
    return sum(use.values()) // len(use)


def _cpu_request(pod: Pod) -> int:
    spec = pod.spec.raw
    if pod_level := dig(spec, "resources", "requests", "cpu"):
        return amount("cpu", pod_level)
    total = 0
    for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))):
        if (request := dig(container, "resources", "requests", "cpu")) is None:
            raise MetricError(f"missing request for cpu in container {container['name']}")
        total += amount("cpu", request)
    return total
