import numpy as np

from kube_model.pod import Pod
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.interface import ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

NAME_MISMATCH = Rejection("node(s) didn't match the requested node name", preemption_helps=False)


class NodeName(Plugin):
    """This plugin rejects every node except the one in the pod's `spec.nodeName`. Upstream: nodename.NodeName.

    A pod with a node name never reaches the scheduler, so this matters only to other code that runs the filters.
    """

    events_to_register = ("Node",)
    requeues_on_any_taint_change = True

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        if not pod.node_name:
            return None
        named_row = nodes.table.row_of.get(pod.node_name, -1)
        return reject_nodes((np.not_equal(nodes.rows, named_row), NAME_MISMATCH))

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.old is None
