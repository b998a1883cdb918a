from kube_model.node import Node
from kube_model.pod import Pod
from kube_model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, untolerated
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.node_table import NodeTable
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import (
    MAX_SCORE,
    QUEUED_POD_UPDATE,
    ClusterEvent,
    Plugin,
    default_normalize_score,
)
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

#: Taints with these effects keep a pod off a node.
DO_NOT_SCHEDULE_EFFECTS = (NO_SCHEDULE, NO_EXECUTE)
UNTOLERATED_TAINT = Rejection("node(s) had untolerated taint(s)", preemption_helps=False)


def untolerated_counts(table: NodeTable, pod: Pod, effects: tuple[str, ...]) -> Ints | None:
    """Count, for each row of the node table, the taints with these effects that the pod does not tolerate.

    Return None if all the counts are 0.
    """
    if not table.restricted_count:
        return None

    def count() -> Ints:
        column = table.categories(UNTOLERATED_TAINT, lambda node: node.taints)
        return column.map(lambda taints: len(untolerated(taints or (), pod.spec.tolerations, *effects)))

    return table.derived_unless_zero((effects, pod.spec.tolerations), count)


class TaintToleration(Plugin):
    """This plugin rejects nodes with a NoSchedule or NoExecute taint that the pod does not tolerate.

    An untolerated PreferNoSchedule taint only lowers the node's score. Upstream: tainttoleration.TaintToleration.
    """

    events_to_register = ("Node", QUEUED_POD_UPDATE)
    effects: tuple[str, ...] = DO_NOT_SCHEDULE_EFFECTS

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        counts = untolerated_counts(nodes.table, pod, self.effects)
        return None if counts is None else reject_nodes((counts[nodes.rows] > 0, UNTOLERATED_TAINT))

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int:
        counts = untolerated_counts(nodes.table, pod, (PREFER_NO_SCHEDULE,))
        return MAX_SCORE if counts is None else MAX_SCORE - default_normalize_score(counts[nodes.rows])

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if kind == QUEUED_POD_UPDATE:
            return len(old.spec.tolerations) != len(new.spec.tolerations)
        return self._is_tolerated(new, pod) and not self._is_tolerated(old, pod)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        taints = untolerated(node.taints, pod.spec.tolerations, *self.effects)
        return f"does not tolerate {', '.join(map(str, taints))}"

    def _is_tolerated(self, node: Node | None, pod: Pod) -> bool:
        return node is not None and not untolerated(node.taints, pod.spec.tolerations, *self.effects)
