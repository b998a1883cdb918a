"""When a ReplicaSet shrinks, it first deletes the pods whose loss costs least."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from controllers_fake.pod_index import ready_since
from kube_model.caches import parse_cache
from kube_model.pod import Pod
from kube_model.resource_policy import PolicyIndex, subset_rank

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASE_ORDER = ("Pending", "Unknown", "Running")


class _Facts(NamedTuple):
    """These facts do not change with time. A rollout asks for them at each of its steps."""

    #: These are the phase, the readiness and the deletion cost.
    state: tuple[int, bool, int]
    #: This is None if the pod is not ready.
    ready_since: float | None
    restarts: int
    created: float


class _TieBreak:
    """Sort first the pod that became ready later, then the one with more restarts, and then the newer one.

    Ages are rounded to powers of two. If the rounded ages are equal, the uid decides, which spreads the deletions at
    random. Upstream: logarithmicRankDiff.
    """

    __slots__ = ("by_age", "by_time_ready", "ready_since", "restarts")

    def __init__(self, uid: str, facts: _Facts, now: float) -> None:
        self.ready_since = facts.ready_since
        self.restarts = facts.restarts
        self.by_time_ready = _rounded_age(facts.ready_since or 0.0, now), uid
        self.by_age = _rounded_age(facts.created, now), uid

    def __lt__(self, other: "_TieBreak") -> bool:
        if self.ready_since != other.ready_since:
            return self.by_time_ready < other.by_time_ready
        if self.restarts != other.restarts:
            return self.restarts > other.restarts
        return self.by_age < other.by_age


def deletion_order(
    pods: Iterable[Pod], related_pods: Iterable[Pod], now: float, policies: PolicyIndex | None = None
) -> list[Pod]:
    """Return `pods` in the order in which to delete them. Upstream: ActivePodsWithRanks.

    `related_pods` are the active pods of the whole Deployment. Nodes that have more of them lose pods first.
    """
    related_by_node = Counter(pod.node_name for pod in related_pods)

    def rank(pod: Pod) -> tuple[bool, float, tuple[int, bool, int], int, _TieBreak]:
        policy = policies.policy_for(pod) if policies else None
        facts = _facts_of(pod)
        return (
            bool(pod.node_name),
            -subset_rank(pod, policy) if policy else 0,
            facts.state,
            -related_by_node[pod.node_name],
            _TieBreak(pod.uid, facts, now),
        )

    return sorted(pods, key=rank)


@parse_cache
def _facts_of(pod: Pod) -> _Facts:
    cost = pod.annotations.get(DELETION_COST, "")
    containers = pod.raw["status"].get("containerStatuses", ())
    return _Facts(
        state=(_PHASE_ORDER.index(pod.phase), pod.ready, int(cost) if re.fullmatch(r"-?[0-9]{1,10}", cost) else 0),
        ready_since=ready_since(pod) if pod.ready else None,
        restarts=max((container.get("restartCount", 0) for container in containers), default=0),
        created=pod.created,
    )


def _rounded_age(since: float, now: float) -> int:
    return int((now - since) * 1e9).bit_length() if now > since else 0
