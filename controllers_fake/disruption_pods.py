"""This module keeps the counts of the pods that one budget covers, and the sum of their owners' replicas."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from kube_model.pod import Pod

#: An owner is identified by its kind and its key.
OwnerId = tuple[str, str]


class Scale(NamedTuple):
    """These are the replicas of a workload. The ReplicaSets of a Deployment all use the Deployment's scale."""

    uid: str
    replicas: int


class UnknownScale(Exception):
    """The owner of a covered pod does not exist, or is of a kind that has no replicas."""


class CoveredPods:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.total = 0
        self.healthy_names: set[str] = set()
        #: The scales of these owners must be read again.
        self.changed_owners: set[OwnerId] = set()
        self._pods_by_owner: Counter[OwnerId] = Counter()
        self._scale_of: dict[OwnerId, Scale] = {}
        self._owners_by_scale: Counter[Scale] = Counter()
        self._replicas = 0

    def count(self, pod: Pod, delta: int) -> None:
        """Add a covered pod (`delta` is +1) or remove it (-1)."""
        self.total += delta
        if pod.ready and not pod.terminating:
            if delta > 0:
                self.healthy_names.add(pod.name)
            else:
                self.healthy_names.discard(pod.name)
        if owner := pod.controller:
            owner_id = owner["kind"], f"{pod.namespace}/{owner['name']}"
            self._pods_by_owner[owner_id] += delta
            self.changed_owners.add(owner_id)

    def expected_scale(self, read_scale: Callable[[OwnerId], Scale | None]) -> int:
        """Return the sum of the replicas of the pods' workloads, or raise UnknownScale. Upstream: getExpectedScale."""
        unknown = set()
        for owner_id in self.changed_owners:
            self._forget_scale(owner_id)
            if not self._pods_by_owner[owner_id]:
                continue
            if scale := read_scale(owner_id):
                self._add_scale(owner_id, scale)
            else:
                unknown.add(owner_id)
        self.changed_owners = unknown
        if unknown:
            kind, key = next(owner_id for owner_id in self._pods_by_owner if owner_id in unknown)
            raise UnknownScale(f"found no scale for {kind} {key}")
        return self._replicas

    def _add_scale(self, owner_id: OwnerId, scale: Scale) -> None:
        self._scale_of[owner_id] = scale
        if not self._owners_by_scale[scale]:
            self._replicas += scale.replicas
        self._owners_by_scale[scale] += 1

    def _forget_scale(self, owner_id: OwnerId) -> None:
        if scale := self._scale_of.pop(owner_id, None):
            self._owners_by_scale[scale] -= 1
            if not self._owners_by_scale[scale]:
                del self._owners_by_scale[scale]
                self._replicas -= scale.replicas
