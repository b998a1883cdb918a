"""This module groups the pods of a StatefulSet by ordinal, so that a sync visits only the pods that it acts on."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator

from controllers_fake.pod_index import is_available, ready_since
from controllers_fake.revisions import REVISION_HASH
from controllers_fake.statefulset_pods import ordinal_of
from kube_model.pod import Pod


class Ordinals:
    """This is a sorted set of ordinals. It answers questions about a range with binary searches."""

    def __init__(self) -> None:
        self._sorted: list[int] = []

    def __len__(self) -> int:
        return len(self._sorted)

    def __contains__(self, ordinal: int) -> bool:
        position = bisect_left(self._sorted, ordinal)
        return position < len(self._sorted) and self._sorted[position] == ordinal

    def add(self, ordinal: int) -> None:
        if ordinal not in self:
            self._sorted.insert(bisect_left(self._sorted, ordinal), ordinal)

    def discard(self, ordinal: int) -> None:
        if ordinal in self:
            del self._sorted[bisect_left(self._sorted, ordinal)]

    def covers(self, ordinals: range) -> bool:
        return len(self._positions(ordinals)) == len(ordinals)

    def highest_in(self, ordinals: range) -> int | None:
        positions = self._positions(ordinals)
        return self._sorted[positions[-1]] if positions else None

    def outside(self, ordinals: range) -> Iterator[int]:
        """Yield the members that are not among `ordinals`, highest first."""
        inside = self._positions(ordinals)
        for positions in (range(inside.stop, len(self._sorted)), range(inside.start)):
            yield from (self._sorted[position] for position in reversed(positions))

    def missing_from(self, ordinals: range) -> Iterator[int]:
        """Yield the `ordinals` that are not members, lowest first."""
        while not self.covers(ordinals):
            if ordinals.start in self:
                ordinals = range(self._end_of_run(ordinals.start), ordinals.stop)
            yield ordinals.start
            ordinals = ordinals[1:]

    def _end_of_run(self, member: int) -> int:
        """Return the lowest number above `member` that is not a member."""
        first = bisect_left(self._sorted, member)
        # A member minus its position stays the same along a run of consecutive members, and grows at each gap.
        end = bisect_right(range(len(self)), member - first, key=lambda position: self._sorted[position] - position)
        return member + end - first

    def _positions(self, ordinals: range) -> range:
        return range(bisect_left(self._sorted, ordinals.start), bisect_left(self._sorted, ordinals.stop))


class StatefulPods:
    """These are the pods that one StatefulSet controls. All of this is computed from the informers' caches."""

    def __init__(self, set_name: str) -> None:
        self._set_name = set_name
        #: The first five fields also count the pods whose names have no ordinal.
        self.by_key: dict[str, Pod] = {}
        self.ready: set[str] = set()
        self.available: set[str] = set()
        #: These count all the pods, and those that are not terminating, by the name of their revision.
        self.revision_counts: Counter[str | None] = Counter()
        self.staying_by_revision: Counter[str | None] = Counter()

        #: The pods are in the order of their last changes.
        self.by_ordinal: dict[int, Pod] = {}
        self.existing = Ordinals()
        #: These pods are not terminating.
        self.staying = Ordinals()
        #: These are the staying pods that are available, and those that have finished.
        self.available_ordinals = Ordinals()
        self.finished: dict[int, Pod] = {}
        self.by_revision: defaultdict[str | None, Ordinals] = defaultdict(Ordinals)
        #: These pods, or their claims, have changed since a sync last found that they need no repair.
        self.unchecked: set[int] = set()

        #: The names db-1 and db-01 have the same ordinal. The pod that changed last stands for it.
        self._pods_with_ordinal: defaultdict[int, dict[str, Pod]] = defaultdict(dict)
        #: This heap has the ready pods that may not be available yet, with the time since which each is ready.
        self._newly_ready: list[tuple[float, str]] = []
        self._min_ready_s = 0
        self._generation = 0

    def add(self, pod: Pod) -> None:
        self.by_key[pod.key] = pod
        self.revision_counts[pod.labels.get(REVISION_HASH)] += 1
        if not pod.terminating:
            self.staying_by_revision[pod.labels.get(REVISION_HASH)] += 1
        if pod.ready:
            self.ready.add(pod.key)
            heapq.heappush(self._newly_ready, (ready_since(pod), pod.key))
        if (ordinal := ordinal_of(self._set_name, pod.name)) is not None:
            self._pods_with_ordinal[ordinal][pod.key] = pod
            self._regroup(ordinal)

    def remove(self, pod: Pod) -> None:
        del self.by_key[pod.key]
        self.revision_counts -= Counter([pod.labels.get(REVISION_HASH)])
        if not pod.terminating:
            self.staying_by_revision[pod.labels.get(REVISION_HASH)] -= 1
        self.ready.discard(pod.key)
        self.available.discard(pod.key)
        if (ordinal := ordinal_of(self._set_name, pod.name)) is not None:
            del self._pods_with_ordinal[ordinal][pod.key]
            self._regroup(ordinal)

    def mark_unchecked(self, pod_name: str) -> None:
        if (ordinal := ordinal_of(self._set_name, pod_name)) in self.by_ordinal:
            self.unchecked.add(ordinal)

    def refresh(self, generation: int, min_ready_s: int, now: float) -> None:
        """Take note of the pods that have become available. A new `generation` of the spec needs all pods checked."""
        if generation != self._generation:
            self._generation = generation
            self.unchecked = set(self.by_ordinal)
        if min_ready_s != self._min_ready_s:
            self._min_ready_s = min_ready_s
            self.available, self.available_ordinals = set(), Ordinals()
            self._newly_ready = sorted((ready_since(self.by_key[key]), key) for key in self.ready)
        while self._newly_ready and (not min_ready_s or self._newly_ready[0][0] + min_ready_s <= now):
            pod = self.by_key.get(heapq.heappop(self._newly_ready)[1])
            if pod and is_available(pod, min_ready_s, now):
                self.available.add(pod.key)
                ordinal = ordinal_of(self._set_name, pod.name)
                if ordinal is not None and self.by_ordinal[ordinal] is pod and not pod.terminating:
                    self.available_ordinals.add(ordinal)

    def _regroup(self, ordinal: int) -> None:
        """Take `ordinal` out of all groups, and put it into those of its pod, if it has one."""
        if old := self.by_ordinal.pop(ordinal, None):
            revision = old.labels.get(REVISION_HASH)
            for group in (
                self.existing,
                self.staying,
                self.available_ordinals,
                self.by_revision[revision],
                self.unchecked,
            ):
                group.discard(ordinal)
            self.finished.pop(ordinal, None)
            if not self.by_revision[revision]:
                del self.by_revision[revision]
        if not self._pods_with_ordinal[ordinal]:
            del self._pods_with_ordinal[ordinal]
            return
        pod = self.by_ordinal[ordinal] = next(reversed(self._pods_with_ordinal[ordinal].values()))
        self.existing.add(ordinal)
        self.by_revision[pod.labels.get(REVISION_HASH)].add(ordinal)
        self.unchecked.add(ordinal)
        if not pod.terminating:
            self.staying.add(ordinal)
            if pod.finished:
                self.finished[ordinal] = pod
            elif pod.key in self.available:
                self.available_ordinals.add(ordinal)
