"""When a ReplicaSet shrinks, it first deletes the pods whose loss costs least."""

import functools
import re
from collections import Counter
from collections.abc import Iterable

from controllers_fake.pod_index import ready_since
from kube_model.pod import Pod
from kube_model.resource_policy import PolicyIndex, subset_rank

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASE_ORDER = ("Pending", "Unknown", "Running")


def deletion_order(
    pods: Iterable[Pod], related_pods: Iterable[Pod], now: float, policies: PolicyIndex | None = None
) -> list[Pod]:
    """Return `pods` in the order in which to delete them. Upstream: ActivePodsWithRanks.

    `related_pods` are the active pods of the whole Deployment. Nodes that have more of them lose pods first.
    """
    related_by_node = Counter(pod.node_name for pod in related_pods)

    def rank(pod: Pod) -> tuple[float, ...]:
        policy = policies.policy_for(pod) if policies else None
        cost = pod.annotations.get(DELETION_COST, "")
        return (
            bool(pod.node_name),
            -subset_rank(pod, policy) if policy else 0,
            _PHASE_ORDER.index(pod.phase),
            pod.ready,
            int(cost) if re.fullmatch(r"-?[0-9]{1,10}", cost) else 0,
            -related_by_node[pod.node_name],
        )

    def compare_ages(first: Pod, second: Pod, first_time: float, second_time: float) -> int:
        """Put the younger pod first, with ages rounded to powers of two. Upstream: logarithmicRankDiff.

        If the rounded ages are equal, the uid decides, which spreads the deletions at random.
        """
        first_rank = int(max(0.0, now - first_time) * 1e9).bit_length()
        second_rank = int(max(0.0, now - second_time) * 1e9).bit_length()
        return -1 if (first_rank, first.uid) < (second_rank, second.uid) else 1

    def break_tie(first: Pod, second: Pod) -> int:
        """Put first the pod that became ready later, then the one with more restarts, and then the newer one."""
        if first.ready and ready_since(first) != ready_since(second):
            return compare_ages(first, second, ready_since(first), ready_since(second))
        if difference := _max_container_restarts(second) - _max_container_restarts(first):
            return difference
        if first.created != second.created:
            return compare_ages(first, second, first.created, second.created)
        return -1 if first.uid < second.uid else 1  # Kubernetes takes equal pods in a random order.

    tie_break_key = functools.cmp_to_key(break_tie)
    return sorted(pods, key=lambda pod: (rank(pod), tie_break_key(pod)))


def _max_container_restarts(pod: Pod) -> int:
    containers = pod.raw["status"].get("containerStatuses", ())
    return max((container.get("restartCount", 0) for container in containers), default=0)
