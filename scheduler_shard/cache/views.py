"""The views through which plugins read the cache: many nodes, many nodes with pods added or removed, or one node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from kube_model.pod import Pod
from kube_model.quantity import Resources, add
from kube_model.taints import Taint
from scheduler_shard.cache.aggregates import PodMetric, Topology
from scheduler_shard.cache.arrays import Array, Ints, Mask, evict_if_full
from scheduler_shard.cache.cache import Cache


class _Memoized(Struct):
    values: Array
    #: The cache's generation when the values were last brought up to date.
    generation: int


class Nodes:
    """A selection of the cache's rows. Most methods return an array with one item for each selected node.

    Do not change those arrays: they can be slices of the cache's own columns.
    """

    def __init__(self, cache: Cache, rows: Ints) -> None:
        self.cache = cache
        self.table = cache.nodes
        self.rows = rows
        #: This selects the same items from a column as `rows` does, and can be faster.
        self.index = cache.nodes.index_for(rows)
        #: While the filters run, this marks the nodes that an earlier filter has rejected.
        self.rejected: Mask | None = None
        #: The generation of the last change to any of these rows, or -1 until `memoize` needs it.
        self._newest_generation = -1

    def __len__(self) -> int:
        return len(self.rows)

    def names(self) -> list[str]:
        return [self.table.names[row] for row in self.rows.tolist()]

    def allocatable(self, resource: str) -> Ints:
        return self.table.allocatable(resource)[self.index]

    def total(self, metric: PodMetric) -> Ints:
        """Return the sum of the metric over each node's pods."""
        return self.cache.aggregates.sum_of(metric).on_node[self.index]

    def domain_totals(self, metric: PodMetric, topology: Topology) -> Ints:
        """Return the sum of the metric in each domain, indexed by domain. It does not include `delta`."""
        return self.cache.aggregates.sum_of(metric).in_domains(topology)

    def in_own_domain(self, metric: PodMetric, topology: Topology) -> Ints:
        """Return the sum of the metric in each node's domain, or 0 for a node that is in no domain."""
        domains = topology.domain_of[self.index]
        delta = self.delta(metric)
        totals = self.domain_totals(metric, topology)[domains]
        if delta is not None:
            totals += delta
        totals[domains == 0] = 0
        return totals

    def delta(self, metric: PodMetric) -> Ints | None:
        """Return what a WhatIf's changes add to the metric on each node, or None if this is not a WhatIf."""
        return None

    def changed_positions(self) -> Collection[int]:
        """Return the positions of the nodes on which a WhatIf has added or removed pods."""
        return ()

    def pods(self, position: int) -> list[Pod]:
        """Return the pods on the node at this position."""
        return list(map(self.cache.pods.pod, self.slots(position)))

    def slots(self, position: int) -> dict[int, None]:
        """Return the slots of the pods on the node at this position."""
        return self.cache.slots_on[int(self.rows[position])]

    def memoize(self, key: Hashable, compute: Callable[..., Array], *arguments: object) -> Array:
        """Return `compute(*arguments, self)`, but compute it only for nodes that changed since the last use of `key`.

        The value for a node may depend only on that node, and on the equivalence classes of its pods.
        """
        cache = self.cache
        memoized = cache.memoized.get(key)
        if self._newest_generation < 0:
            generations = cache.row_generations[self.index]
            # On small arrays, argmax is faster than max.
            self._newest_generation = generations.item(generations.argmax()) if len(generations) else 0
        if memoized is None:
            evict_if_full(cache.memoized, self.table.row_count)
            all_rows = Nodes(cache, np.arange(self.table.row_count))
            memoized = _Memoized(compute(*arguments, all_rows), cache.generation)
            cache.memoized[key] = memoized
        elif memoized.generation < self._newest_generation:
            stale = cache.rows_changed_since(memoized.generation)
            memoized.values[stale] = compute(*arguments, Nodes(cache, stale))
            memoized.generation = cache.generation
        values: Array = memoized.values[self.index]
        return values

    def with_nominated(self, pod: Pod) -> WhatIf | None:
        """Return these nodes with the nominated pods of equal or higher priority added, or None if there are none.

        The pod's own nomination does not count. Upstream: addGENominatedPods.
        """
        cache = self.cache
        if not cache.nominated:
            return None
        own = cache.nominated.get(pod.uid)
        if own and len(cache.nominated) == 1:
            return None
        slots = cache.pods.nominated.nonzero()[0]
        position_of = np.full(self.table.row_count, -1)
        position_of[self.rows] = np.arange(len(self.rows))
        positions = position_of[cache.pods.columns["row"][slots]]
        counted = (positions >= 0) & (cache.pods.columns["priority"][slots] >= pod.priority)
        if own:
            counted &= slots != own.slot
        if not counted.any():
            return None
        what_if = WhatIf(self)
        what_if.add_pods(positions[counted], slots[counted])
        return what_if


class _PodChange(Struct):
    """Adds or removes the pod in each slot, on the node at the matching position."""

    positions: Ints
    slots: Ints
    #: This is +1 to add the pods, and -1 to remove them.
    sign: int
    #: One pod for each equivalence class among the slots.
    samples: list[Pod]
    #: For each slot, the index of its class in `samples`.
    sample_index: Ints


class WhatIf(Nodes):
    """Nodes with pods added or removed, for preemption and for nominated pods. The cache itself is not changed.

    Each node is evaluated as if the changes to that node were the only ones.
    """

    def __init__(self, base: Nodes) -> None:
        super().__init__(base.cache, base.rows)
        self._base = base
        self._changes: list[_PodChange] = []
        self._deltas: dict[PodMetric, Ints] = {}
        #: This has the positions of the first `_indexed` changes. Only users' plugins need it, so it is built late.
        self._changed: set[int] = set()
        self._indexed = 0

    def add_pods(self, positions: Ints, slots: Ints) -> None:
        """Add the pod in each slot to the node at the matching position."""
        self._change(positions, slots, +1)

    def remove_pods(self, positions: Ints, slots: Ints) -> None:
        """Remove the pod in each slot from the node at the matching position."""
        self._change(positions, slots, -1)

    def _change(self, positions: Ints, slots: Ints, sign: int) -> None:
        if not len(slots):
            return
        ids = self.cache.pods.columns["class_id"][slots]
        if ids.min() == ids.max():  # Fast path: all the pods are in one class.
            class_ids = ids[:1]
            sample_index = np.zeros(len(ids), np.int64)
        else:
            class_ids, sample_index = np.unique(ids, return_inverse=True)
        samples = [self.cache.aggregates.classes[class_id].sample for class_id in class_ids.tolist()]
        change = _PodChange(positions=positions, slots=slots, sign=sign, samples=samples, sample_index=sample_index)
        self._changes.append(change)
        for metric, delta in self._deltas.items():
            self._apply(change, metric, delta)

    def total(self, metric: PodMetric) -> Ints:
        return super().total(metric) + self.delta(metric)

    def delta(self, metric: PodMetric) -> Ints:
        if metric not in self._deltas:
            delta = np.zeros(len(self.rows), np.int64)
            self._deltas[metric] = delta
            for change in self._changes:
                self._apply(change, metric, delta)
        base_delta = self._base.delta(metric)
        return self._deltas[metric] if base_delta is None else self._deltas[metric] + base_delta

    def changed_positions(self) -> Collection[int]:
        for change in self._changes[self._indexed :]:
            self._changed.update(change.positions.tolist())
        self._indexed = len(self._changes)
        in_base = self._base.changed_positions()
        return self._changed.union(in_base) if in_base else self._changed

    def slots(self, position: int) -> dict[int, None]:
        slots = dict(self._base.slots(position))
        for change in self._changes:
            for slot in change.slots[change.positions == position].tolist():
                if change.sign > 0:
                    slots[slot] = None
                else:
                    del slots[slot]
        return slots

    def memoize(self, key: Hashable, compute: Callable[..., Array], *arguments: object) -> Array:
        """Compute the values for all nodes. The cache's memoized values do not include this view's changes."""
        return compute(*arguments, self)

    @staticmethod
    def _apply(change: _PodChange, metric: PodMetric, delta: Ints) -> None:
        """Add to `delta` what the change does to the metric on each node."""
        values = [change.sign * metric.value(sample) for sample in change.samples]
        if any(values):
            np.add.at(delta, change.positions, np.array(values)[change.sample_index])


class NodeView:
    """One node as the scheduler's cache has it. The view is valid only during the call that receives it."""

    def __init__(self, nodes: Nodes, position: int) -> None:
        node = nodes.table.nodes[nodes.rows[position]]
        assert node
        self._node = node
        self._nodes = nodes
        self._position = position
        self.name: str = node.name
        self.labels: dict[str, str] = node.labels
        self.taints: tuple[Taint, ...] = node.taints
        #: CPU is in millicores, and memory is in bytes.
        self.allocatable: Resources = node.allocatable
        #: The whole Node object.
        self.raw = node.raw

    @cached_property
    def pods(self) -> list[Pod]:
        """Return the pods that are bound or assumed on the node."""
        return self._nodes.pods(self._position)

    @cached_property
    def state(self) -> Any:
        """Return what the plugin's own method `node_state` gives for this node, or None if it has no such method."""
        return None

    # These two read the cache and not `pods`, which a user's plugin gets as copies that it can change.

    @cached_property
    def requested(self) -> Resources:
        """Return the sum of the requests of the node's pods."""
        pods = self._nodes.pods(self._position)
        return add(dict.fromkeys(self._node.allocatable, 0), *(pod.requests for pod in pods))

    @property
    def assumed_count(self) -> int:
        """Return how many of the node's pods are assumed, and not yet confirmed by the watch."""
        return sum(1 for pod in self._nodes.pods(self._position) if pod.uid in self._nodes.cache.assumed)

    def __repr__(self) -> str:
        return f"<NodeView {self.name}>"
