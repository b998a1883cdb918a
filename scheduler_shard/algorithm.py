"""Choosing a node: filter, score, pick. A running shard and `schedlab explain` both come through here."""

from typing import NamedTuple

import numpy as np

from kube_model.pod import Pod
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.diagnosis import Diagnosis, Filtered, Verdict
from scheduler_shard.framework.framework import Framework
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import Rejection

NO_NODES = "no nodes available to schedule pods"
FEWEST_TO_FIND = 100
BY_POLICY = "ResourcePolicy"


class Decision(NamedTuple):
    """`node` is empty if none fits. A lone feasible node is not scored."""

    node: str
    feasible: Nodes
    scores: dict[str, Ints | int]
    diagnosis: Diagnosis
    #: As it is to be bound: a ResourcePolicy may have added to it.
    pod: Pod


def nodes_to_find(count: int, percentage: int) -> int:
    """In a large cluster the search stops once it has found this many nodes that fit."""
    if count < FEWEST_TO_FIND:
        return count
    return max(FEWEST_TO_FIND, count * (percentage or max(5, 50 - count // 125)) // 100)


class Algorithm:
    def __init__(self, handle: Handle, keep_verdicts: bool = False) -> None:
        """Why nodes were turned down is worked out only if none fits, unless we are to `keep_verdicts`."""
        self._keep_verdicts = keep_verdicts or handle.thorough
        self._handle, self._cache, self._thorough = handle, handle.cache, handle.thorough
        #: Each search begins where the last one stopped, so that all nodes get their turn.
        self._start = 0

    async def decide(self, framework: Framework, pod: Pod, rows: Ints | None = None) -> Decision:
        """Among all nodes, or only those `rows`."""
        diagnosis = Diagnosis(self._cache.nodes.count)
        feasible, pod = self.find_feasible(framework, pod, self._cache.nodes.order if rows is None else rows, diagnosis)
        if extenders := framework.extenders.interested_in(pod):
            feasible = await framework.extenders.sift(pod, feasible, diagnosis)
        if len(feasible) <= 1:
            return Decision("".join(feasible.names()), feasible, {}, diagnosis, pod)
        scores = framework.score(pod, feasible)
        names = feasible.names() if extenders else []  # nodes may come and go while an extender thinks
        if extenders:
            scores |= await framework.extenders.rank(pod, feasible)
        best = self._pick(len(feasible), scores)
        return Decision(
            names[best] if names else feasible.table.names[feasible.rows[best]], feasible, scores, diagnosis, pod
        )

    def find_feasible(self, framework: Framework, pod: Pod, rows: Ints, diagnosis: Diagnosis) -> tuple[Nodes, Pod]:
        tiers = framework.tiers(pod)
        if tiers is None:
            return self._filter(framework, pod, rows, diagnosis), pod
        # A policy's own edits can help a pod that only other plugins turned down.
        diagnosis.plugins.append(BY_POLICY)
        for members, verdict in tiers:
            inside = rows if members is None else rows[members[rows]]
            if isinstance(verdict, Rejection):
                diagnosis.add(Verdict(BY_POLICY, verdict, inside), blanket=members is None)
            elif feasible := self._filter(framework, verdict, inside, diagnosis):
                return feasible, verdict
        return Nodes(self._cache, rows[:0]), pod

    def _filter(self, framework: Framework, pod: Pod, rows: Ints, diagnosis: Diagnosis) -> Nodes:
        cache, table = self._cache, self._cache.nodes
        plugins, allowed = framework.pre_filter(pod)
        if isinstance(allowed, Rejection):
            diagnosis.add(Verdict(plugins[0], allowed, rows), blanket=True)
            return Nodes(cache, rows[:0])

        # A pod that has preempted tries its nominated node first, and takes it if it fits.
        if (entry := cache.nominated.get(pod.uid)) and entry.row in rows:
            nominated = Nodes(cache, np.array([entry.row]))
            if framework.filter(pod, nominated, nominated.with_nominated(pod)).passed[0]:
                return nominated

        if allowed is None:
            return self._search(framework, pod, rows, diagnosis)
        named = np.zeros(table.size, bool)
        named[table.rows_of(allowed)] = True
        reason = f"node(s) didn't satisfy plugin(s) [{' '.join(sorted(plugins))}]"
        others = rows[~named[rows]]
        for plugin in plugins:
            diagnosis.add(Verdict(plugin, Rejection(reason, preemption_helps=False), others))
        return self._search(framework, pod, rows[named[rows]], diagnosis)

    def _search(self, framework: Framework, pod: Pod, rows: Ints, diagnosis: Diagnosis) -> Nodes:
        """Go round the nodes until enough fit: first as many as would do if all did, then ever larger stretches."""
        count = len(rows)
        wanted = count if self._thorough else nodes_to_find(count, framework.profile.percentage_of_nodes_to_score)
        if framework.first_fit and not self._thorough:
            wanted = 1
        tried, stretch = 0, wanted
        results: list[Filtered] = []
        found = [rows[:0]]
        while tried < count and wanted:
            nodes = Nodes(self._cache, _ring_slice(rows, self._start + tried, min(stretch, count - tried)))
            results.append(filtered := framework.filter(pod, nodes, nodes.with_nominated(pod)))
            if not tried and (filtered.rejected is None or not np.count_nonzero(filtered.rejected)):
                self._start = (self._start + len(nodes)) % self._cache.nodes.count
                return nodes
            fitting = filtered.passed.nonzero()[0][:wanted]
            found.append(nodes.rows[fitting])
            wanted -= len(fitting)
            tried += len(nodes) if wanted else int(fitting[-1]) + 1
            stretch = 2 * wanted * len(nodes) // len(fitting) + FEWEST_TO_FIND if len(fitting) else count
        self._start = (self._start + tried) % max(1, self._cache.nodes.count)
        feasible = Nodes(self._cache, np.concatenate(found))
        if self._keep_verdicts or not feasible or framework.extenders.each:
            for filtered in results:
                for verdict in filtered.verdicts(np.arange(len(filtered.rows)) < tried):
                    diagnosis.add(verdict)
                tried -= len(filtered.rows)
        return feasible

    def _pick(self, count: int, scores: dict[str, Ints | int]) -> int:
        """The highest total wins, and chance breaks ties."""
        columns = [column for column in scores.values() if not isinstance(column, int)]
        if not columns:
            return self._handle.random.randrange(count)
        total = columns[0] + columns[1] if len(columns) > 1 else columns[0]
        for column in columns[2:]:
            total += column
        best = (total == total[total.argmax()]).nonzero()[0]
        return int(best[self._handle.random.randrange(len(best))])


def _ring_slice(rows: Ints, start: int, length: int) -> Ints:
    start %= len(rows)
    over = start + length - len(rows)
    return rows[start : start + length] if over <= 0 else np.concatenate((rows[start:], rows[:over]))
