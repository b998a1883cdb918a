"""The scheduler's cache: the nodes, the pods that are bound to them, and the pods that are assumed on them.

         assume_pod           add_pod (the watch confirms the bind)
unknown ───────────▶ assumed ──────────────────────────────────────▶ bound
   ▲                    │ forget_pod                                   │ remove_pod
   └────────────────────┴──────────────────────────────────────────────┘

Upstream: cacheImpl. This cache also holds the nominations, which kube-scheduler keeps with its queue.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from kube_model.node import Node
from kube_model.pod import Pod
from scheduler_shard.cache.aggregates import PodAggregates
from scheduler_shard.cache.arrays import Ints, grown
from scheduler_shard.cache.node_table import NodeTable
from scheduler_shard.cache.pod_table import PodEntry, PodTable


class Cache:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.pods = PodTable()
        self.aggregates = PodAggregates(self.nodes.row_count)
        #: The bound and assumed pods, by uid. Both count on their nodes in the same way.
        self.placed: dict[str, PodEntry] = {}
        #: The slots of the placed pods on each node, by row.
        self.slots_on: defaultdict[int, dict[int, None]] = defaultdict(dict)
        #: The uids of the assumed pods.
        self.assumed: set[str] = set()
        #: The pods for which preemption is making room on a node, by uid. They do not count in that node's sums.
        self.nominated: dict[str, PodEntry] = {}
        #: The slots of the pods that are nominated to each node, by row.
        self.nominated_on: dict[int, dict[int, None]] = {}
        #: This grows when a node changes, and when a placed pod is added, is removed or gets another equivalence class.
        self.generation = 0
        #: The generation in which each row last changed.
        self.row_generations: Ints = np.zeros(self.nodes.row_count, np.int64)
        #: This has the row of each of the last generations, the newest first.
        self._last_changed_rows: deque[int] = deque(maxlen=256)
        #: Each of these sets gets the row of every change, even of a pod's new status. Their owners empty them.
        self.change_sets: list[set[int]] = []
        #: The results that `Nodes.memoize` keeps.
        self.memoized: dict[Hashable, Any] = {}

    # Nodes.

    def allocate_rows(self, nodes: Iterable[Node]) -> None:
        """Give the nodes their rows in the order in which Filter visits them, so that it reads slices of columns."""
        names_by_zone: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for node in nodes:
            names_by_zone[node.zone].append(node.name)
        # Take one node from each zone in turn. A zone that has no more nodes yields None.
        for name in chain.from_iterable(zip_longest(*names_by_zone.values())):
            if name:
                self._row_for(name)

    def set_node(self, node: Node) -> bool:
        """Add a node, or replace it with a newer version. Upstream: AddNode and UpdateNode.

        Return whether a filter can now judge the node differently.
        """
        return self._write_node(self._row_for(node.name), node)

    def remove_node(self, name: str) -> None:
        """Remove a node. Its pods stay in the cache until they are removed themselves. Upstream: RemoveNode."""
        row = self.nodes.row_of[name]
        self._write_node(row, None)
        self._free_row_if_unused(row)

    # Pods.

    def assume_pod(self, pod: Pod, node_name: str) -> None:
        """Count the pod on the node before it is bound there. Upstream: AssumePod."""
        if self.nominated:
            self.unnominate(pod.uid)
        self._place(pod, node_name)
        self.assumed.add(pod.uid)

    def update_assumed_pod(self, pod: Pod) -> None:
        """Store a version of an assumed pod that differs only in its annotations."""
        self._update(self.placed[pod.uid], pod)

    def forget_pod(self, uid: str) -> bool:
        """Remove an assumed pod, and return True. Return False if the pod is not assumed. Upstream: ForgetPod."""
        if uid not in self.assumed:
            return False
        self.remove_pod(uid)
        return True

    def add_pod(self, pod: Pod) -> bool:
        """Add or update a bound pod, which is then no longer assumed. Upstream: AddPod and UpdatePod.

        Return whether the placement changed: the pod is new here, or has another node or another equivalence class.
        A bind that confirms an assumed pod does not change it, unless the pod was also edited.
        """
        self.assumed.discard(pod.uid)
        if self.nominated:
            self.unnominate(pod.uid)
        if entry := self.placed.get(pod.uid):
            is_on_same_node = self.nodes.names[entry.row] == pod.node_name
            if is_on_same_node and entry.equivalence_class.key == pod.equivalence_key:
                self._update(entry, pod)
                # As upstream, an updated pod becomes the last of its node. That decides between equal victims.
                slots = self.slots_on[entry.row]
                slots[entry.slot] = slots.pop(entry.slot)
                return False
            self.remove_pod(pod.uid)
        self._place(pod, pod.node_name)
        return True

    def remove_pod(self, uid: str) -> None:
        """Remove a bound or assumed pod, if the cache has it. Upstream: RemovePod."""
        self.assumed.discard(uid)
        if entry := self.placed.pop(uid, None):
            del self.slots_on[entry.row][entry.slot]
            self.aggregates.count_on_node(entry.equivalence_class, entry.row, -1)
            self._mark_changed(entry.row)
            self._free_entry(entry)

    def node_of(self, uid: str) -> str | None:
        """Return the node on which the pod is bound or assumed, or None."""
        entry = self.placed.get(uid)
        return self.nodes.names[entry.row] if entry else None

    def pods_on(self, row: int) -> Iterable[Pod]:
        """Return the bound and assumed pods of the node in this row."""
        return map(self.pods.pod, self.slots_on[row])

    # Nominations.

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Set the pod's nominated node, or clear it if `node_name` is "". Upstream: AddNominatedPod."""
        self.unnominate(pod.uid)
        if node_name:
            row = self._row_for(node_name)
            entry = self.pods.add(pod, row, self.aggregates.add_member(pod))
            self.nominated[pod.uid] = entry
            self.nominated_on.setdefault(row, {})[entry.slot] = None
            self.pods.nominated[entry.slot] = True

    def unnominate(self, uid: str) -> None:
        """Clear the pod's nomination, if it has one. Upstream: DeleteNominatedPodIfExists."""
        if entry := self.nominated.pop(uid, None):
            self.pods.nominated[entry.slot] = False
            del self.nominated_on[entry.row][entry.slot]
            if not self.nominated_on[entry.row]:
                del self.nominated_on[entry.row]
            self._free_entry(entry)

    def nomination_of(self, uid: str) -> str:
        """Return the pod's nominated node, or "" if it has none."""
        entry = self.nominated.get(uid)
        return self.nodes.names[entry.row] if entry else ""

    # Rows and slots.

    def rows_changed_since(self, generation: int) -> Ints:
        """Return the rows that have changed after `generation`. A row can be there more than once."""
        count = self.generation - generation
        if count > len(self._last_changed_rows):
            return (self.row_generations > generation).nonzero()[0]
        return np.array(list(islice(self._last_changed_rows, count)))

    def _place(self, pod: Pod, node_name: str) -> None:
        row = self._row_for(node_name)
        entry = self.pods.add(pod, row, self.aggregates.add_member(pod))
        self.placed[pod.uid] = entry
        self.slots_on[row][entry.slot] = None
        self.aggregates.count_on_node(entry.equivalence_class, row, +1)
        self._mark_changed(row)

    def _update(self, entry: PodEntry, pod: Pod) -> None:
        self.pods.update(entry, pod)
        for changed_rows in self.change_sets:
            changed_rows.add(entry.row)

    def _free_entry(self, entry: PodEntry) -> None:
        self.aggregates.remove_member(entry.equivalence_class)
        self.pods.remove(entry)
        self._free_row_if_unused(entry.row)

    def _row_for(self, name: str) -> int:
        """Return the node's row. A new name gets a row too, because the watch can show a pod before its node."""
        if name in self.nodes.row_of:
            return self.nodes.row_of[name]
        row = self.nodes.row_for(name)
        if self.nodes.row_count > len(self.row_generations):
            self.row_generations = grown(self.row_generations, self.nodes.row_count)
            self.aggregates.resize(self.nodes.row_count)
            self.memoized.clear()
        return row

    def _write_node(self, row: int, node: Node | None) -> bool:
        self._mark_changed(row)
        return self.nodes.write(row, node)

    def _mark_changed(self, row: int) -> None:
        self.generation += 1
        self.row_generations[row] = self.generation
        self._last_changed_rows.appendleft(row)
        for changed_rows in self.change_sets:
            changed_rows.add(row)

    def _free_row_if_unused(self, row: int) -> None:
        if self.nodes.nodes[row] is None and not self.slots_on[row] and row not in self.nominated_on:
            self.nodes.free_row(row)
