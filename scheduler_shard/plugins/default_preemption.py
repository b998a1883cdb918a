from collections import Counter

import numpy as np

from kube_model.api import ApiError
from kube_model.budgets import BudgetIndex
from kube_model.client import disruption_patch, status_patch
from kube_model.objects import Obj, condition_of
from kube_model.pod import Pod
from kube_model.trace import Evicted, Nominated
from scheduler_shard.cache.aggregates import PodMetric
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.diagnosis import Diagnosis, reason_counts, unavailable
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import PLACED_POD, ClusterEvent, Plugin, nominated_node_of
from scheduler_shard.framework.results import Nomination, Rejection, VictimsByNode
from scheduler_shard.plugins.victims import Victims, pick_one_node_for_preemption, select_victims_on_nodes

PREEMPTION_BY_SCHEDULER = "PreemptionByScheduler"
NOT_HELPFUL = "Preemption is not helpful for scheduling"
NO_VICTIMS = "No preemption victims found for incoming pod"
#: A failed preemption is retried without a backoff. This keeps the clock moving if attempts and calls take no time.
MIN_FAILED_PREEMPTION_S = 0.002


class HasLowerPriority(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods whose priority is lower than `priority`."""

    priority: int

    def value(self, pod: Pod) -> int:
        return pod.priority < self.priority


class DefaultPreemption(Plugin):
    """This plugin makes room for a pod by deleting pods of lower priority, which are called victims.

    The pod is only nominated to the node. It needs another scheduling attempt to be bound.

    Upstream: defaultpreemption.DefaultPreemption and preemption.Evaluator.
    """

    watches = ("PodDisruptionBudget",)
    events_to_register = (PLACED_POD,)

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._min_candidates_percentage = args.get("minCandidateNodesPercentage", 10)
        self._min_candidates_absolute = args.get("minCandidateNodesAbsolute", 100)
        #: The uids of the pods whose victims are being deleted, until the deletion of the last victim begins.
        self._preempting: set[str] = set()
        self._budget_index = BudgetIndex()
        handle.follow("PodDisruptionBudget", self._budget_index.on_change)

    def pre_enqueue(self, pod: Pod) -> Rejection | None:
        if pod.uid not in self._preempting:
            return None
        return Rejection("waiting for the preemption for this pod to be finished")

    def may_lift_gate(self, event: ClusterEvent) -> bool:
        return event.kind == PLACED_POD and event.new is None

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        """Leave the decision to the plugins that rejected the pod. Upstream: isPodSchedulableAfterPodDeletion."""
        return False

    async def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Nomination:
        """Choose a node and its victims, and start to delete the victims. Upstream: Evaluator.Preempt."""
        if diagnosis.pre_filter_rejection and not diagnosis.pre_filter_rejection.rejection.preemption_helps:
            return Nomination(None)
        cache = self.handle.cache
        rows = diagnosis.resolvable_rows()
        rows = rows[cache.nodes.present[rows]]
        if reason := self._ineligibility_reason(pod, rows):
            return Nomination(None, f"preemption: not eligible due to {reason}.")
        reasons = Counter({NOT_HELPFUL: diagnosis.node_count - len(rows)})
        victims = self._find_candidates(pod, rows, reasons)
        if victims is None:
            return Nomination("", f"preemption: {unavailable(diagnosis.node_count, reasons)}")
        if self.handle.runner_for(pod).extenders.interested_in(pod):
            victims = await self._call_extenders(pod, victims)
            if not len(victims.rows):
                return Nomination(None, "preemption: no candidate node for preemption")

        row = pick_one_node_for_preemption(cache, victims, lambda rows: self._break_tie(pod, rows))
        node = cache.nodes.names[row]
        victim_pods = [cache.pods.pod(slot) for slot in victims.slots[victims.rows == row]]
        if cluster := self.handle.cluster:
            cluster.ctx.emit(Nominated(pod.uid, node, [victim.uid for victim in victim_pods]))
            nominated = map(cache.pods.pod, cache.nominated_on.get(row, ()))
            lower_nominated = [other for other in nominated if other.priority < pod.priority]
            self._preempting.add(pod.uid)
            cluster.ctx.spawn(self._prepare_candidate(pod, node, victim_pods, lower_nominated))
        return Nomination(node, victims=victim_pods)

    def _break_tie(self, pod: Pod, rows: list[int]) -> int:
        """Choose among nodes of equal cost, by default at random. `verify` favours the nodes of the real run."""
        if choices := self.handle.recorded_choices:
            names = self.handle.cache.nodes.names
            return self.handle.random.choices(rows, [choices.weight(pod, names[row]) for row in rows])[0]
        if self.handle.breaks_ties_by_name:
            return min(rows, key=self.handle.cache.nodes.names.__getitem__)
        return rows[self.handle.random.randrange(len(rows))]

    def _ineligibility_reason(self, pod: Pod, resolvable_rows: Ints) -> str | None:
        """Return why the pod may not preempt, or None if it may. Upstream: PodEligibleToPreemptOthers."""
        if pod.raw["spec"].get("preemptionPolicy") == "Never":
            return "preemptionPolicy=Never"
        cache = self.handle.cache
        row = cache.nodes.row_of.get(cache.nomination_of(pod.uid))
        if row is not None and row in resolvable_rows:
            for other in cache.pods_on(row):
                if _is_terminating_by_preemption(other) and other.priority < pod.priority:
                    return "a terminating pod on the nominated node"
        return None

    def _find_candidates(self, pod: Pod, rows: Ints, reasons: Counter[str]) -> Victims | None:
        """Return the victims on the nodes where preemption would work. Upstream: findCandidates.

        The search starts at a random node. It stops when it has enough candidate nodes, and one of them violates no
        PodDisruptionBudget. If no node is a candidate, add the nodes' reasons to `reasons` and return None.
        """
        handle = self.handle
        node_count = len(rows)
        wanted = self._num_candidates(node_count)
        rows = rows[Nodes(handle.cache, rows).total(HasLowerPriority(pod.priority)) > 0]
        reasons[NO_VICTIMS] = node_count - len(rows)
        if not len(rows):
            return None
        rows = np.roll(rows, -handle.random.randrange(len(rows)))
        runner, budgets = handle.runner_for(pod), handle.objects["PodDisruptionBudget"]
        victim_batches = []
        filter_results = []
        tried = 0
        batch_size = wanted
        while tried < len(rows):
            nodes = Nodes(handle.cache, rows[tried : tried + batch_size])
            batch, filter_result = select_victims_on_nodes(runner, pod, nodes, budgets, self._budget_index)
            victim_batches.append(batch)
            filter_results.append(filter_result)
            tried += batch_size
            batch_size *= 2

            victims = Victims(*map(np.concatenate, zip(*victim_batches, strict=True)))
            starts = victims.starts()
            if len(starts) < wanted:
                continue
            violates_budget = np.logical_or.reduceat(victims.violating, starts)
            if not violates_budget.all():
                # Keep only the candidates that a search of one node at a time would have found.
                keep = max(wanted, int(violates_budget.argmin()) + 1)
                return victims.select(np.arange(len(victims.rows)) < starts[keep]) if keep < len(starts) else victims
        if len(victims.rows):
            return victims
        reasons += reason_counts(rejected for result in filter_results for rejected in result.rejected_nodes())
        return None

    def _num_candidates(self, node_count: int) -> int:
        """Return how many candidate nodes to look for. Upstream: calculateNumCandidates."""
        if self.handle.evaluate_all_nodes:
            return node_count
        count: int = max(self._min_candidates_absolute, node_count * self._min_candidates_percentage // 100, 1)
        return count

    async def _call_extenders(self, pod: Pod, victims: Victims) -> Victims:
        """Let the extenders change the candidates and their victims. Upstream: callExtenders."""
        cache = self.handle.cache
        proposed: VictimsByNode = {}
        for row, slot, violating in zip(*victims, strict=True):
            node = cache.nodes.names[row]
            pods, violations = proposed.get(node, ([], 0))
            proposed[node] = [*pods, cache.pods.pod(slot)], violations + int(violating)
        accepted = await self.handle.runner_for(pod).extenders.call_preempt(pod, proposed)
        # The cache may have changed during the call, so keep only the victims that are still on their nodes.
        kept = [
            (entry.row, entry.slot, index < violations)
            for node, (pods, violations) in accepted.items()
            for index, victim in enumerate(pods)
            if (entry := cache.placed.get(victim.uid)) and cache.node_of(victim.uid) == node
        ]
        table = np.array(kept, np.int64).reshape(-1, 3)
        return Victims(rows=table[:, 0], slots=table[:, 1], violating=table[:, 2] > 0)

    async def _prepare_candidate(self, pod: Pod, node: str, victims: list[Pod], lower_nominated: list[Pod]) -> None:
        """Clear the nominations of lower-priority pods, and delete the victims. Upstream: prepareCandidateAsync.

        This runs in the background, so that scheduling continues. The gate opens before the last victim is deleted,
        so that this deletion can requeue the pod. After an error no such event may come, so the pod is activated.
        """
        cluster = self.handle.require_cluster_access()
        began_at = cluster.ctx.now()
        all_cleared = True
        for other in filter(nominated_node_of, lower_nominated):
            try:
                await cluster.client.call(status_patch(other.raw, {"nominatedNodeName": None}))
            except ApiError:
                all_cleared = False
        evictions = [cluster.ctx.spawn(self._evict(pod, node, victim)) for victim in victims[:-1]]
        all_evicted = all([await eviction for eviction in evictions])
        self._preempting.discard(pod.uid)
        if all_evicted and victims:
            all_evicted = await self._evict(pod, node, victims[-1])
        if not all_cleared or not all_evicted:
            await cluster.ctx.sleep_until(began_at + MIN_FAILED_PREEMPTION_S)
            cluster.activate(pod)

    async def _evict(self, pod: Pod, node: str, victim: Pod) -> bool:
        """Delete the victim, or reject it if it waits at Permit. Return False after an error. Upstream: PreemptPod.

        A victim that is already gone is an error for the status patch, but not for the deletion.
        """
        cluster = self.handle.require_cluster_access()
        if waiting := cluster.waiting_pods.get(victim.uid):
            waiting.reject(self.name, "preempted")
            return True
        message = f"{pod.raw['spec']['schedulerName']}: preempting to accommodate a higher priority pod"
        try:
            patch = disruption_patch(victim.raw, PREEMPTION_BY_SCHEDULER, message, cluster.ctx.unix_time())
            if condition_of(victim.raw, "DisruptionTarget").get("message") != message:
                await cluster.client.call(patch)
            if await cluster.client.delete(victim.raw) and not victim.terminating:
                cluster.ctx.emit(Evicted(victim.uid, node, "preemption", pod.key))
                cluster.recorder.normal(victim.raw, "Preempted", f"Preempted by pod {pod.uid} on node {node}")
        except ApiError:
            return False
        return True


def _is_terminating_by_preemption(pod: Pod) -> bool:
    return pod.terminating and condition_of(pod.raw, "DisruptionTarget").get("reason") == PREEMPTION_BY_SCHEDULER
