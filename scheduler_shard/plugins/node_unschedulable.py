from kube_model.pod import Pod
from kube_model.taints import NO_SCHEDULE, UNSCHEDULABLE, Taint, untolerated
from scheduler_shard.cache.arrays import Mask
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.interface import QUEUED_POD_UPDATE, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

CORDON_TAINTS = [Taint(UNSCHEDULABLE, "", NO_SCHEDULE)]
CORDONED = Rejection("node(s) were unschedulable", preemption_helps=False)


class NodeUnschedulable(Plugin):
    """This plugin rejects cordoned nodes, unless the pod tolerates the taint `node.kubernetes.io/unschedulable`.

    Upstream: nodeunschedulable.NodeUnschedulable.
    """

    events_to_register = ("Node", QUEUED_POD_UPDATE)

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        if not nodes.table.restricted_count:
            return None
        cordoned = nodes.table.derived_unless_zero(("cordoned",), self._cordoned)
        if cordoned is None or not untolerated(CORDON_TAINTS, pod.spec.tolerations, NO_SCHEDULE):
            return None
        return reject_nodes((cordoned[nodes.rows], CORDONED))

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if kind == QUEUED_POD_UPDATE:
            return not untolerated(CORDON_TAINTS, pod.spec.tolerations, NO_SCHEDULE)
        return bool(new and not new.unschedulable and (not old or old.unschedulable))

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        return "cordoned"

    def _cordoned(self) -> Mask:
        return self.handle.cache.nodes.categories(CORDONED, lambda node: node.unschedulable or None).codes > 0
