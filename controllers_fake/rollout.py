"""These functions compute the next size of each ReplicaSet of a Deployment."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kube_model.objects import Obj, int_or_percent


class ReplicaSetSize(NamedTuple):
    """These are the only facts about a ReplicaSet that the computations need."""

    key: str
    replicas: int
    available: int
    #: This was the Deployment's replicas plus its maxSurge when the ReplicaSet was last scaled. It is 0 if unknown.
    previous_max_replicas: int = 0


class RolloutBounds(NamedTuple):
    """These are a Deployment's desired replicas, and how far a rollout may go above and below them."""

    replicas: int
    max_surge: int
    max_unavailable: int

    @classmethod
    def of(cls, deployment: Obj) -> "RolloutBounds":
        """Return the bounds of `deployment`, with percentages turned into pods. Upstream: ResolveFenceposts."""
        replicas = deployment["spec"]["replicas"]
        strategy = deployment["spec"]["strategy"].get("rollingUpdate")
        if not strategy:
            return cls(replicas, max_surge=0, max_unavailable=0)
        max_surge = int_or_percent(strategy["maxSurge"], replicas, round_up=True)
        max_unavailable = int_or_percent(strategy["maxUnavailable"], replicas, round_up=False)
        if not max_surge and not max_unavailable:
            max_unavailable = 1  # Otherwise the rollout could never begin.
        return cls(replicas, max_surge, min(replicas, max_unavailable))

    @property
    def max_replicas(self) -> int:
        return self.replicas + self.max_surge if self.replicas else 0

    @property
    def min_available(self) -> int:
        return self.replicas - self.max_unavailable


def new_set_replicas(bounds: RolloutBounds, current: int, total: int) -> int:
    """Return the next size of the new ReplicaSet. Upstream: NewRSNewReplicas.

    `current` is its size now, and `total` is the size of all the ReplicaSets together.
    """
    return min(bounds.replicas, current + max(0, bounds.max_replicas - total))


def scale_down_old_sets(
    bounds: RolloutBounds, new_set: ReplicaSetSize, old_sets: Sequence[ReplicaSetSize]
) -> dict[str, int]:
    """Return the next size of each old ReplicaSet that can shrink now. Upstream: reconcileOldReplicaSets.

    `old_sets` must be sorted oldest first. A set that was just scaled down still reports the pods that it is about to
    delete as available, and these must not be spent twice. So a set of size 0 is not counted, and the work stops at a
    set that reports more available pods than its size.
    """
    active_sets = [old_set for old_set in old_sets if old_set.replicas]
    removable = sum(old_set.replicas for old_set in active_sets) + new_set.available - bounds.min_available
    if removable <= 0:
        return {}
    sizes: dict[str, int] = {}
    # Unavailable pods are removed first, because that does not reduce availability.
    for old_set in active_sets:
        if removable and old_set.available > old_set.replicas:
            return sizes
        if removed := min(removable, max(0, old_set.replicas - old_set.available)):
            sizes[old_set.key] = old_set.replicas - removed
            removable -= removed
    excess_available = new_set.available + sum(old_set.available for old_set in active_sets) - bounds.min_available
    for old_set in active_sets:
        size = sizes.get(old_set.key, old_set.replicas)
        if (removed := min(excess_available, size)) > 0:
            sizes[old_set.key] = size - removed
            excess_available -= removed
    return sizes


def scale_proportionally(bounds: RolloutBounds, active_sets: Sequence[ReplicaSetSize]) -> dict[str, int]:
    """Return the next size of each ReplicaSet when the Deployment is scaled in the middle of a rollout.

    The sets keep their proportions, so that scaling does not speed up the rollout. `active_sets` must be sorted oldest
    first. Upstream: GetReplicaSetProportion.
    """
    total = sum(replica_set.replicas for replica_set in active_sets)
    remaining = bounds.max_replicas - total
    is_growing = remaining > 0
    # Among sets of equal size, the newest grows first and the oldest shrinks first.
    by_age = reversed(active_sets) if is_growing else active_sets
    largest_first = sorted(by_age, key=lambda replica_set: -replica_set.replicas)
    sizes = {}
    for replica_set in largest_first:
        previous_max = replica_set.previous_max_replicas or total
        proportional_size = math.floor(replica_set.replicas * bounds.max_replicas / previous_max + 0.5)
        if not remaining:
            change = 0
        elif is_growing:
            change = min(proportional_size - replica_set.replicas, remaining)
        else:
            change = max(proportional_size - replica_set.replicas, remaining)
        sizes[replica_set.key] = replica_set.replicas + change
        remaining -= change
    # The largest set takes what is left after rounding.
    largest = largest_first[0].key
    sizes[largest] = max(0, sizes[largest] + remaining)
    return sizes
