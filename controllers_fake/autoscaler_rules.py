"""These rules say which pods the cluster autoscaler ignores, and which keep it from removing their node.

They follow its default flags.
"""

import contextlib
import math

from controllers_fake.rebalancing import local_volumes
from kube_model.duration import parse_duration
from kube_model.node import Node
from kube_model.objects import annotations_of, condition_of, dig, parse_timestamp
from kube_model.pod import Pod

_PREFIX = "cluster-autoscaler.kubernetes.io"
SAFE_TO_EVICT = f"{_PREFIX}/safe-to-evict"
SAFE_TO_EVICT_LOCAL_VOLUMES = f"{_PREFIX}/safe-to-evict-local-volumes"
SCALE_DOWN_DISABLED = f"{_PREFIX}/scale-down-disabled"
ENABLE_DS_EVICTION = f"{_PREFIX}/enable-ds-eviction"
POD_SCALE_UP_DELAY = f"{_PREFIX}/pod-scale-up-delay"

EXPENDABLE_PRIORITY_CUTOFF = -10
#: A pod in kube-system that has no budget keeps its node until the pod is this old.
SYSTEM_POD_TIMEOUT_S = 3600.0
#: The autoscaler trusts only these controllers to replace a pod.
_KNOWN_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")


def is_expendable(pod: Pod) -> bool:
    """Return whether `pod` neither causes a scale-up nor prevents a scale-down. Upstream: IsExpendablePod."""
    return pod.priority < EXPENDABLE_PRIORITY_CUTOFF


def is_kept(node: Node) -> bool:
    return annotations_of(node.raw).get(SCALE_DOWN_DISABLED) == "true"


def unready_since(node: Node) -> float | None:
    """Return the Unix time since which `node` has been NotReady, or None if it is Ready or has yet to report."""
    condition = condition_of(node.raw, "Ready")
    if condition.get("status", "True") == "True":
        return None
    return parse_timestamp(condition.get("lastTransitionTime") or node.raw["metadata"]["creationTimestamp"])


def may_scale_up_at(pod: Pod) -> float:
    """Return the Unix time from which the pending `pod` counts. As upstream, an invalid delay is ignored."""
    if delay := pod.annotations.get(POD_SCALE_UP_DELAY):
        with contextlib.suppress(ValueError):
            return pod.created + parse_duration(delay)
    return 0.0


def blocks_removal_until(pod: Pod, *, has_budget: bool) -> float:
    """Return the Unix time until which `pod` keeps its node: 0 if it does not, or infinity if it always does.

    This is not for the pods of DaemonSets or for mirror pods, which never do. Upstream: the drainability rules.
    """
    annotation = pod.annotations.get(SAFE_TO_EVICT)
    if annotation == "true":
        return 0.0
    if annotation == "false" or pod.owner_kind not in _KNOWN_CONTROLLERS or _has_blocking_local_storage(pod):
        return math.inf
    if pod.namespace == "kube-system" and not has_budget:
        return pod.created + SYSTEM_POD_TIMEOUT_S
    return 0.0


def is_evicted_daemon_pod(pod: Pod, *, node_is_empty: bool) -> bool:
    """Return whether `pod` belongs to a DaemonSet, and is evicted before its node is removed."""
    default = "false" if node_is_empty else "true"
    return pod.owner_kind == "DaemonSet" and pod.annotations.get(ENABLE_DS_EVICTION, default) == "true"


def _has_blocking_local_storage(pod: Pod) -> bool:
    """Return whether `pod` has a hostPath, or an emptyDir on disk, that its annotation does not list."""
    listed = pod.annotations.get(SAFE_TO_EVICT_LOCAL_VOLUMES, "").split(",")
    return any(
        volume["name"] not in listed and dig(volume, "emptyDir", "medium") != "Memory" for volume in local_volumes(pod)
    )
