"""Chooses a node for a pod: filter, score, select. A running shard and `schedlab explain` both use this code.

A node is identified by its *row* in the cache's columns, and many nodes are filtered or scored in one array operation.
"""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from kube_model.pod import Pod
from kube_model.trace import BY_NAME
from scheduler_shard.cache.arrays import Ints, Scores
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.diagnosis import CombinedFilterResult, Diagnosis, RejectedNodes
from scheduler_shard.framework.framework import Framework
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.results import Rejection, ScoresByPlugin

NO_NODES = "no nodes available to schedule pods"
MIN_FEASIBLE_NODES_TO_FIND = 100
MIN_PERCENTAGE_OF_NODES_TO_FIND = 5


class ScheduleResult(Struct, frozen=True):
    #: The name of the selected node, or "" if no node fits.
    node: str
    feasible: Nodes
    #: The scores of the feasible nodes. A single feasible node is not scored.
    scores: ScoresByPlugin
    diagnosis: Diagnosis
    #: The pod as it will be bound. This is usually the pod that was given: see `find_feasible_nodes`.
    pod: Pod
    #: The SelectHost plugin that chose the node, or BY_NAME if the smallest name wins a tie, or else "".
    selected_by: str = ""


class Algorithm:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._cache = handle.cache
        self._evaluate_all_nodes = handle.evaluate_all_nodes
        #: Whether to fill in the diagnosis even if a node fits. That takes time, and a running shard rarely needs it.
        self.keep_rejections = handle.evaluate_all_nodes
        #: Each search starts where the last one stopped, so that all nodes get their turn.
        self._next_start_node_index = 0

    async def schedule_pod(self, framework: Framework, pod: Pod, rows: Ints | None = None) -> ScheduleResult:
        """Choose a node for the pod among `rows`, or among all nodes. Upstream: schedulePod."""
        table = self._cache.nodes
        if rows is None:
            rows = table.order
        diagnosis = Diagnosis(table.count)
        feasible, pod = self.find_feasible_nodes(framework, pod, rows, diagnosis)
        has_extenders = bool(framework.extenders.configs and framework.extenders.interested_in(pod))
        if has_extenders:
            feasible = await framework.extenders.call_filter(pod, feasible, diagnosis)
        if len(feasible.rows) <= 1:
            node = feasible.names()[0] if feasible else ""
            if choices := self._handle.recorded_choices:
                choices.take(pod, [node])
            return ScheduleResult(node, feasible, scores={}, diagnosis=diagnosis, pod=pod)

        # Upstream does the scoring in prioritizeNodes.
        scores = framework.run_score_plugins(pod, feasible)
        # Read the names first: while an extender is being called, a row can be given to another node.
        names = feasible.names() if has_extenders or framework.has_select_host_plugins else None
        if has_extenders:
            scores |= await framework.extenders.call_prioritize(pod, feasible)
        totals = _total_scores(feasible, scores)
        if names and framework.has_select_host_plugins:
            constant = sum(score for score in scores.values() if isinstance(score, int))
            by_name = dict(zip(names, (totals + constant).tolist(), strict=True))
            if selection := framework.run_select_host_plugins(pod, by_name):
                plugin, node = selection
                return ScheduleResult(node, feasible, scores, diagnosis, pod, selected_by=plugin)
        node = self._select_host(pod, feasible, totals, names)
        tie_break = BY_NAME if self._handle.breaks_ties_by_name else ""
        return ScheduleResult(node, feasible, scores, diagnosis, pod, selected_by=tie_break)

    def find_feasible_nodes(
        self, framework: Framework, pod: Pod, rows: Ints, diagnosis: Diagnosis
    ) -> tuple[Nodes, Pod]:
        """Return the feasible nodes among `rows`, and the pod as it would be placed on them.

        Usually this is one search. But a NodeTiers plugin, which kube-scheduler does not have, can divide the nodes
        into ordered groups, called tiers. Then the first tier that has a feasible node is used. For each tier, the
        plugin gives either a Rejection or a copy of the pod, which can have more labels and tolerations.
        """
        tiering = framework.run_node_tiers_plugins(pod)
        if tiering is None:
            return self._find_nodes_that_fit_pod(framework, pod, rows, diagnosis), pod
        plugin, tiers = tiering
        # If no node fits, this plugin's events can requeue the pod, even if only other plugins rejected nodes.
        diagnosis.unschedulable_plugins.append(plugin)
        for tier in tiers:
            tier_rows = rows if tier.row_mask is None else rows[tier.row_mask[rows]]
            if isinstance(tier.pod_or_rejection, Rejection):
                diagnosis.add(
                    RejectedNodes(plugin, tier.pod_or_rejection, tier_rows), at_pre_filter=tier.row_mask is None
                )
            elif feasible := self._find_nodes_that_fit_pod(framework, tier.pod_or_rejection, tier_rows, diagnosis):
                return feasible, tier.pod_or_rejection
        return Nodes(self._cache, rows[:0]), pod

    def _find_nodes_that_fit_pod(self, framework: Framework, pod: Pod, rows: Ints, diagnosis: Diagnosis) -> Nodes:
        """Run PreFilter, then Filter on the nodes that it leaves. Upstream: findNodesThatFitPod."""
        cache = self._cache
        # `limiting_plugins` are the ones that rejected the pod, or that limited it to some nodes.
        limiting_plugins, pre_filter_result = framework.run_pre_filter_plugins(pod)
        if isinstance(pre_filter_result, Rejection):
            diagnosis.add(RejectedNodes(limiting_plugins[0], pre_filter_result, rows), at_pre_filter=True)
            return Nodes(cache, rows[:0])

        # A pod that has preempted tries its nominated node first, and takes it if it fits.
        # Upstream: evaluateNominatedNode.
        nomination = cache.nominated.get(pod.uid)
        if nomination and nomination.row in rows:
            nominated_node = Nodes(cache, np.array([nomination.row]))
            result = framework.run_filter_plugins(pod, nominated_node, nominated_node.with_nominated(pod))
            if result.passed[0]:
                return nominated_node
            # kube-scheduler keeps both in one set, so the message below names this plugin too.
            limiting_plugins = [*limiting_plugins, *(rejected.plugin for rejected in result.rejected_nodes())]

        if pre_filter_result is not None:
            # PreFilter has named the only nodes that can fit.
            is_named = np.zeros(cache.nodes.row_count, bool)
            is_named[cache.nodes.rows_of(pre_filter_result)] = True
            reason = f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(set(limiting_plugins)))}]"
            other_rows = rows[~is_named[rows]]
            for plugin in limiting_plugins:
                diagnosis.add(RejectedNodes(plugin, Rejection(reason, preemption_helps=False), other_rows))
            rows = rows[is_named[rows]]
        return self._find_nodes_that_pass_filters(framework, pod, rows, diagnosis)

    def _find_nodes_that_pass_filters(self, framework: Framework, pod: Pod, rows: Ints, diagnosis: Diagnosis) -> Nodes:
        """Start where the last search stopped, and filter in batches until enough nodes pass.

        The first batch has as many nodes as are wanted. Later ones are sized from the pass rate of the previous one.
        Upstream: findNodesThatPassFilters.
        """
        count = len(rows)
        if self._evaluate_all_nodes:
            still_wanted = count
        elif framework.takes_first_feasible_node and not self._handle.breaks_ties_by_name:
            still_wanted = 1
        else:
            still_wanted = num_feasible_nodes_to_find(count, framework.profile.percentage_of_nodes_to_score)
        start = self._next_start_node_index
        tried = 0
        batch_size = still_wanted
        results: list[CombinedFilterResult] = []
        feasible_rows: list[Ints] = []
        while tried < count and still_wanted:
            batch = Nodes(self._cache, _ring_slice(rows, start + tried, min(batch_size, count - tried)))
            result = framework.run_filter_plugins(pod, batch, batch.with_nominated(pod))
            if not tried and (result.rejected is None or not np.count_nonzero(result.rejected)):
                # Fast path: every node of the first batch passes.
                self._next_start_node_index = (start + len(batch.rows)) % self._cache.nodes.count
                return batch
            results.append(result)
            passed = result.passed.nonzero()[0][:still_wanted]
            feasible_rows.append(batch.rows[passed])
            still_wanted -= len(passed)
            if still_wanted:
                tried += len(batch)
            else:
                tried += int(passed[-1]) + 1  # The nodes after the last wanted one do not count as tried.
            # Next, try twice as many nodes as this pass rate would need, or all the rest if none passed.
            batch_size = count
            if len(passed):
                batch_size = 2 * still_wanted * len(batch) // len(passed) + MIN_FEASIBLE_NODES_TO_FIND
        self._next_start_node_index = (start + tried) % max(1, self._cache.nodes.count)
        feasible = Nodes(self._cache, np.concatenate(feasible_rows) if feasible_rows else rows[:0])
        # An extender may still reject every feasible node, and then the diagnosis is needed.
        if self.keep_rejections or not feasible or framework.extenders.configs:
            _add_rejections(diagnosis, results, tried)
        return feasible

    def _select_host(self, pod: Pod, nodes: Nodes, totals: Scores, names: list[str] | None) -> str:
        """Choose among the nodes with the highest total score, by default at random. Upstream: selectHost.

        `names` has the names of `nodes`, if they were read already.
        """
        table = nodes.table

        def name_at(position: int) -> str:
            return names[position] if names else table.names[nodes.rows.item(position)]

        best = (totals == totals[totals.argmax()]).nonzero()[0]
        choices = self._handle.recorded_choices
        if choices and (node := choices.take(pod, list(map(name_at, best)))):
            return node
        if not self._handle.breaks_ties_by_name:
            return name_at(best.item(self._handle.random.randrange(len(best))))
        return min(map(name_at, best)) if names else name_at(best[table.first_by_name(nodes.rows[best])])


def _total_scores(nodes: Nodes, scores: ScoresByPlugin) -> Scores:
    """Add up each node's scores. Leave out a score that is one number for all nodes: it cannot change their order."""
    total = None
    for plugin_scores in scores.values():
        if not isinstance(plugin_scores, int):
            total = plugin_scores if total is None else total + plugin_scores
    return np.zeros(len(nodes), np.int64) if total is None else total


@lru_cache(maxsize=64)
def num_feasible_nodes_to_find(node_count: int, percentage: int) -> int:
    """Return how many feasible nodes are enough to stop the search. Upstream: numFeasibleNodesToFind.

    A `percentage` of 0 selects the default, which falls from 50 as the cluster grows.
    """
    if node_count < MIN_FEASIBLE_NODES_TO_FIND:
        return node_count
    if not percentage:
        percentage = max(MIN_PERCENTAGE_OF_NODES_TO_FIND, 50 - node_count // 125)
    return max(MIN_FEASIBLE_NODES_TO_FIND, node_count * percentage // 100)


def _add_rejections(diagnosis: Diagnosis, results: list[CombinedFilterResult], tried: int) -> None:
    """Add to the diagnosis the rejections of the first `tried` nodes of these batches."""
    for result in results:
        was_tried = np.arange(len(result.rows)) < tried
        for rejected in result.rejected_nodes(among=was_tried):
            diagnosis.add(rejected)
        tried -= len(result.rows)


def _ring_slice(rows: Ints, start: int, length: int) -> Ints:
    """Return `length` rows from position `start`, and wrap around at the end."""
    start %= len(rows)
    overflow = start + length - len(rows)
    if overflow <= 0:
        return rows[start : start + length]
    return np.concatenate((rows[start:], rows[:overflow]))
