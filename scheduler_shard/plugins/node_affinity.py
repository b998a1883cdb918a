import numpy as np

from kube_model.node import Node
from kube_model.objects import EMPTY, Obj
from kube_model.pod import PREFERRED, REQUIRED, Pod, PodSpec
from kube_model.selectors import ANY_NODE, NodeSelector, NodeTerm
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import ClusterEvent, Plugin, default_normalize_score
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

SELECTOR_MISMATCH = Rejection("node(s) didn't match Pod's node affinity/selector", preemption_helps=False)
ENFORCED_AFFINITY_MISMATCH = Rejection("node(s) didn't match scheduler-enforced node affinity", preemption_helps=False)
TERMS_CONFLICT = Rejection("pod affinity terms conflict", preemption_helps=False)


class NodeAffinity(Plugin):
    """This plugin filters nodes by `nodeSelector` and required node affinity, and scores them by preferred affinity.

    A profile can add terms to those of every pod, with `addedAffinity`. Upstream: nodeaffinity.NodeAffinity.
    """

    events_to_register = ("Node",)
    requeues_on_any_taint_change = True

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        added = args.get("addedAffinity", EMPTY)
        self._added_required = NodeSelector.parse(added.get(REQUIRED))
        self._added_preferred = tuple(
            (term["weight"], NodeTerm.parse(term["preference"])) for term in added.get(PREFERRED, ())
        )

    def skips(self, spec: PodSpec) -> bool:
        return self._added_required == spec.required_nodes == ANY_NODE

    def pre_filter(self, pod: Pod) -> Rejection | frozenset[str] | None:
        """Return the only nodes that can fit if every term names its nodes, as the terms of a DaemonSet's pod do."""
        node_names: set[str] = set()
        for term in pod.spec.required_nodes:
            name_sets = [set(requirement.values) for requirement in term.names if requirement.operator == "In"]
            if not name_sets:
                return None
            node_names |= set.intersection(*name_sets)
        return frozenset(node_names) or TERMS_CONFLICT

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        rules = []
        if self._added_required != ANY_NODE:
            rules.append((~nodes.table.matching(self._added_required)[nodes.rows], ENFORCED_AFFINITY_MISMATCH))
        if pod.spec.required_nodes != ANY_NODE:
            rules.append((~nodes.table.matching(pod.spec.required_nodes)[nodes.rows], SELECTOR_MISMATCH))
        return reject_nodes(*rules)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int | None:
        terms = self._added_preferred + pod.spec.preferred_nodes
        if not terms:
            return None
        table = nodes.table
        weights = table.derived(
            terms, lambda: np.sum([weight * table.matching_term(term) for weight, term in terms], 0)
        )
        return default_normalize_score(weights[nodes.rows])

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        """Return whether a node has begun to match the pod's own terms. Upstream: isSchedulableAfterNodeChange.

        The node must match `addedAffinity` too, but a node that begins to match only that wakes no pod.
        """
        _, old, new = event
        own = pod.spec.required_nodes
        return _matches(self._added_required, new) and _matches(own, new) and not _matches(own, old)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        matches_added = self._added_required.matches(node.name, node.labels)
        selector = pod.spec.required_nodes if matches_added else self._added_required
        keys = dict.fromkeys(requirement.key for term in selector for requirement in term.labels if requirement.key)
        if not keys:
            return f"needs {selector}"
        labels = [f"{key}={node.labels[key]}" if key in node.labels else f"no label {key}" for key in keys]
        return f"needs {selector}; has {', '.join(labels)}"


def _matches(selector: NodeSelector, node: Node | None) -> bool:
    return node is not None and selector.matches(node.name, node.labels)
