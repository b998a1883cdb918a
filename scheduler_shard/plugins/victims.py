"""This module is preemption's dry run. It finds the victims on many nodes at once, and picks one of the nodes."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from kube_model.budgets import BudgetIndex
from kube_model.objects import Obj, dig
from kube_model.pod import Pod
from kube_model.selectors import Selector
from scheduler_shard.cache.arrays import Ints, Mask
from scheduler_shard.cache.cache import Cache
from scheduler_shard.cache.pod_table import NOT_STARTED
from scheduler_shard.cache.views import Nodes, WhatIf
from scheduler_shard.framework.diagnosis import CombinedFilterResult
from scheduler_shard.framework.handle import PluginsRunner


class Victims(NamedTuple):
    """These arrays have one item for each victim. The victims of one node are next to each other."""

    #: This is the row of the victim's node in the node table.
    rows: Ints
    #: This is the victim's slot in the pod table.
    slots: Ints
    #: This is True if evicting the victim would violate a PodDisruptionBudget.
    violating: Mask

    def select(self, keep: Mask) -> "Victims":
        return Victims(self.rows[keep], self.slots[keep], self.violating[keep])

    def starts(self) -> Ints:
        """Return the index of each node's first victim."""
        return _group_starts(self.rows)


def select_victims_on_nodes(
    runner: PluginsRunner, pod: Pod, nodes: Nodes, budgets: Mapping[str, Obj], budget_index: BudgetIndex
) -> tuple[Victims, CombinedFilterResult]:
    """Find the fewest and least important pods that must leave each node for `pod`. Upstream: SelectVictimsOnNode.

    Return these victims, and the result of the filters with all lower-priority pods removed.
    """
    cache = nodes.cache
    # `slots` and `positions` have one item for each possible victim: its slot, and its node's position in `nodes`.
    slots_by_node = [cache.slots_on[row] for row in nodes.rows.tolist()]
    slots = np.fromiter(itertools.chain.from_iterable(slots_by_node), np.int64)
    positions = np.repeat(np.arange(len(nodes)), list(map(len, slots_by_node)))
    has_lower_priority = cache.pods.columns["priority"][slots] < pod.priority
    slots, positions = slots[has_lower_priority], positions[has_lower_priority]

    # Remove all lower-priority pods. A node that still fails the filters is not a candidate.
    what_if = WhatIf(nodes)
    what_if.remove_pods(positions, slots)
    with_nominated_pods = what_if.with_nominated(pod)
    result_without_lower = runner.run_filter_plugins(pod, what_if, with_nominated_pods)
    on_candidate = result_without_lower.passed[positions]
    slots, positions = slots[on_candidate], positions[on_candidate]

    # Sort each node's pods: first the pods that a budget protects, then by highest priority, then by earliest start.
    # Equal pods keep the cache's order. Upstream reads the clock for a pod that has not started,
    # and that reverses the order of such pods.
    started = cache.pods.columns["started"][slots]
    tie_break = np.arange(len(slots)) * np.where(started == NOT_STARTED, -1, 1)
    order = np.lexsort((tie_break, started, -cache.pods.columns["priority"][slots], positions))
    slots, positions = slots[order], positions[order]
    violating = _find_budget_violations(cache, slots, positions, budgets, budget_index)
    if violating.any():
        order = np.lexsort((~violating, positions))
        slots, violating = slots[order], violating[order]

    # Add the pods back in that order, one on each node at a time. If `pod` then no longer fits, the added pod is a
    # victim and is removed again.
    starts = _group_starts(positions)
    rank_on_node = np.arange(len(slots)) - np.repeat(starts, np.diff(starts, append=len(slots)))
    is_victim = np.zeros(len(slots), bool)
    for rank in range(rank_on_node.max(initial=-1) + 1):
        added = (rank_on_node == rank).nonzero()[0]
        what_if.add_pods(positions[added], slots[added])
        still_fits = runner.run_filter_plugins(pod, what_if, with_nominated_pods).passed[positions[added]]
        removed = added[~still_fits]
        what_if.remove_pods(positions[removed], slots[removed])
        is_victim[removed] = True
    return Victims(nodes.rows[positions], slots, violating).select(is_victim), result_without_lower


def pick_one_node_for_preemption(cache: Cache, victims: Victims, break_tie: Callable[[list[int]], int]) -> int:
    """Return the row of the node where preemption costs the least. Upstream: pickOneNodeForPreemption.

    Each cost breaks the ties of the cost before it. `break_tie` chooses among the rows that are left.
    """
    starts = victims.starts()
    priorities = cache.pods.columns["priority"][victims.slots]
    start_times = cache.pods.columns["started"][victims.slots]

    violation_count = np.add.reduceat(victims.violating.astype(np.int64), starts)
    max_priority = np.maximum.reduceat(priorities, starts)
    # The offset makes all priorities positive. Without it, more victims of negative priority would cost less.
    priority_sum = np.add.reduceat(priorities + 2**31, starts)
    victim_count = np.diff(starts, append=len(victims.rows))
    has_max_priority = priorities == np.repeat(max_priority, victim_count)
    earliest_start = np.minimum.reduceat(np.where(has_max_priority, start_times, np.inf), starts)

    best = np.arange(len(starts))
    for cost in (violation_count, max_priority, priority_sum, victim_count, -earliest_start):
        best = best[cost[best] == cost[best].min()]
    return break_tie(victims.rows[starts[best]].tolist())


def _group_starts(keys: Ints) -> Ints:
    """Return the index at which each run of equal keys starts."""
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return is_first.nonzero()[0]


def _find_budget_violations(
    cache: Cache, slots: Ints, positions: Ints, budgets: Mapping[str, Obj], budget_index: BudgetIndex
) -> Mask:
    """Return which pods cannot be evicted without violating a budget. Upstream: filterPodsWithPDBViolation.

    On each node, the pods use up a budget's allowed disruptions in the given order, which is most important first.
    """
    violating = np.zeros(len(slots), bool)
    if not budgets:
        return violating

    def budget_keys(pod: Pod) -> list[str]:
        """Return the pod's budgets. Preemption ignores a pod without labels, and a budget with an empty selector."""
        keys = budget_index.covering(pod) if pod.labels else []
        return [key for key in keys if Selector.parse(budgets[key]["spec"].get("selector"))]

    class_ids = cache.pods.columns["class_id"][slots].tolist()
    keys_by_class = {class_id: budget_keys(cache.aggregates.classes[class_id].sample) for class_id in set(class_ids)}
    disruptions: Counter[tuple[str, int]] = Counter()
    for index, (class_id, position) in enumerate(zip(class_ids, positions.tolist(), strict=True)):
        for key in keys_by_class[class_id]:
            if cache.pods.pod(slots[index]).name not in dig(budgets[key], "status", "disruptedPods", default=()):
                disruptions[key, position] += 1
                allowed = dig(budgets[key], "status", "disruptionsAllowed", default=0)
                violating[index] |= disruptions[key, position] > allowed
    return violating
