"""The arithmetic of a Deployment: what size each of its ReplicaSets should have next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kube_model.objects import Obj, int_or_percent


class Size(NamedTuple):
    """A ReplicaSet, as far as the arithmetic cares."""

    name: str
    replicas: int
    available: int
    #: The Deployment's replicas plus surge when this set was last sized.
    ceiling_then: int = 0


class Bounds(NamedTuple):
    replicas: int
    surge: int
    unavailable: int

    @classmethod
    def of(cls, deployment: Obj) -> "Bounds":
        replicas, rolling = deployment["spec"]["replicas"], deployment["spec"]["strategy"].get("rollingUpdate")
        if not rolling:
            return cls(replicas, 0, 0)
        surge = int_or_percent(rolling["maxSurge"], replicas, round_up=True)
        unavailable = int_or_percent(rolling["maxUnavailable"], replicas, round_up=False)
        return cls(replicas, surge, min(replicas, unavailable if surge or unavailable else 1))

    @property
    def ceiling(self) -> int:
        return self.replicas + self.surge if self.replicas else 0

    @property
    def floor(self) -> int:
        return self.replicas - self.unavailable


def grow_new(bounds: Bounds, new: int, total: int) -> int:
    """The new set's next size, given its size now and that of all sets together."""
    return min(bounds.replicas, new + max(0, bounds.ceiling - total))


def shrink_old(bounds: Bounds, new: Size, old: Sequence[Size]) -> dict[str, int]:
    """The old sets that can shrink now, with their next sizes. `old` is oldest first."""
    sizes = {each.name: each.replicas for each in old}
    budget = sum(sizes.values()) + new.available - bounds.floor
    if budget <= 0:
        return {}
    # Pods that are not available go first: losing them costs no availability.
    for each in old:
        cut = min(budget, max(0, each.replicas - each.available))
        sizes[each.name] -= cut
        budget -= cut
    spare = new.available + sum(each.available for each in old) - bounds.floor
    for each in old:
        cut = min(max(0, spare), sizes[each.name])
        sizes[each.name] -= cut
        spare -= cut
    return {each.name: sizes[each.name] for each in old if sizes[each.name] != each.replicas}


def share_out(bounds: Bounds, active: Sequence[Size]) -> dict[str, int]:
    """Scaling in mid-rollout keeps the sets' proportions, so as not to hurry the rollout. `active` is oldest first."""
    total = sum(each.replicas for each in active)
    left = bounds.ceiling - total
    largest_first = sorted(reversed(active) if left > 0 else active, key=lambda each: -each.replicas)
    sizes, growing = {}, left > 0
    for each in largest_first:
        share = math.floor(each.replicas * bounds.ceiling / (each.ceiling_then or total) + 0.5) - each.replicas
        change = (min if growing else max)(share, left) if left else 0
        sizes[each.name] = each.replicas + change
        left -= change
    first = largest_first[0].name
    return sizes | {first: max(0, sizes[first] + left)}
