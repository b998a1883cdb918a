from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kube_model.affinity import selector_with_label_keys
from kube_model.node import HOSTNAME, ZONE, Node
from kube_model.objects import Obj
from kube_model.pod import Pod, PodSpec
from kube_model.selectors import ANY_NODE, NOTHING, Selector
from scheduler_shard.cache.aggregates import Matching, Topology
from scheduler_shard.cache.arrays import Ints, Mask, Scores, evict_if_full
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import PLACED_POD, QUEUED_POD_UPDATE, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes
from scheduler_shard.plugins.default_selector import DefaultSelector
from scheduler_shard.plugins.spread_scores import SoftColumns, spread_scores
from scheduler_shard.plugins.taint_toleration import DO_NOT_SCHEDULE_EFFECTS, untolerated_counts

MAX_SKEW_EXCEEDED = Rejection("node(s) didn't match pod topology spread constraints")
MISSING_LABEL = Rejection(f"{MAX_SKEW_EXCEEDED.reason} (missing required label)", preemption_helps=False)

#: These constraints apply to a pod that has none, unless the configuration lists other defaults.
SYSTEM_DEFAULTS = [
    {"topologyKey": HOSTNAME, "maxSkew": 3, "whenUnsatisfiable": "ScheduleAnyway"},
    {"topologyKey": ZONE, "maxSkew": 5, "whenUnsatisfiable": "ScheduleAnyway"},
]


class Constraint(NamedTuple):
    """This is one parsed topology spread constraint. Upstream: topologySpreadConstraint."""

    topology_key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool
    #: This metric counts the pods to spread.
    matching: Matching
    #: This metric counts nominated pods that are added, and victims that are removed. As in Kubernetes, it also counts
    #: terminating pods, and its empty selector matches all pods.
    matching_in_what_if: Matching
    #: This is 1 if the pod matches its own selector, and 0 if it does not.
    self_match: int
    #: A node counts only if it has all these labels.
    required_labels: tuple[str, ...]


class Constraints(Struct, eq=False):
    #: These have `whenUnsatisfiable: DoNotSchedule`, and are used to filter.
    hard: list[Constraint]
    #: These have `whenUnsatisfiable: ScheduleAnyway`, and are used to score.
    soft: list[Constraint]


class PodTopologySpread(Plugin):
    """This plugin spreads matching pods evenly over topology domains, such as zones or nodes.

    A domain's skew is its number of matching pods minus the smallest number in any domain. The filter rejects nodes
    where the pod would raise the skew above `maxSkew`. The score favours domains with few matching pods.

    Upstream: podtopologyspread.PodTopologySpread.
    """

    watches = DefaultSelector.watches
    events_to_register = (PLACED_POD, "Node", QUEUED_POD_UPDATE)

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._defaults = args.get("defaultConstraints", []) if args.get("defaultingType") == "List" else SYSTEM_DEFAULTS
        self._default_selector = DefaultSelector(handle)
        self._parsed: dict[Hashable, Constraints] = {}

    def skips(self, spec: PodSpec) -> bool:
        rules = spec.raw.get("topologySpreadConstraints") or self._defaults
        return all(rule["whenUnsatisfiable"] != "DoNotSchedule" for rule in rules)

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        rules = []
        for constraint in self._constraints(pod).hard:
            domains = nodes.table.label(constraint.topology_key).codes[nodes.index]
            counts, min_count = self._match_counts(pod, constraint, nodes, domains)
            rules += [
                (domains == 0, MISSING_LABEL),
                (counts - min_count > constraint.max_skew - constraint.self_match, MAX_SKEW_EXCEEDED),
            ]
        return reject_nodes(*rules)

    def score(self, pod: Pod, nodes: Nodes) -> Scores | int | None:
        """Score the nodes by the soft constraints. A node that lacks a required label scores 0."""
        constraints = self._constraints(pod)
        if not constraints.soft:
            return None
        soft, ignored = nodes.table.derived(constraints, partial(self._soft_columns, pod, constraints.soft))
        if ignored is None:
            return spread_scores(soft, nodes)
        scores = np.zeros(len(nodes), np.int64)
        scored = ~ignored[nodes.rows]
        if scored.any():
            scores[scored] = spread_scores(soft, Nodes(nodes.cache, nodes.rows[scored]))
        return scores

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        hard = self._constraints(pod).hard
        if kind == "Node":
            return _node_change_may_help(hard, old, new)
        if kind == PLACED_POD and not (old or new).node_name:
            return False  # The end of a nomination does not count.
        has_new_toleration = kind == QUEUED_POD_UPDATE and len(old.spec.tolerations) != len(new.spec.tolerations)
        if has_new_toleration and any(constraint.honours_taints for constraint in hard):
            return True
        # Only labels are compared. A pod that starts to terminate leaves the filter's counts, but wakes no pod.
        metrics = [constraint.matching_in_what_if for constraint in hard]
        return any(bool(old and metric.value(old)) != bool(new and metric.value(new)) for metric in metrics)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        table = self.handle.cache.nodes
        nodes = Nodes(self.handle.cache, np.array([table.row_of[node.name]]))
        for constraint in self._constraints(pod).hard:
            key = constraint.topology_key
            if key not in node.labels:
                return f"has no label {key}"
            domains = table.label(key).codes[nodes.index]
            counts, min_counts = self._match_counts(pod, constraint, nodes.with_nominated(pod) or nodes, domains)
            count = int(counts[0]) + constraint.self_match
            min_count = int(np.min(min_counts))
            if count - min_count > constraint.max_skew:
                domain = f"{key.rpartition('/')[2]} {node.labels[key]}"
                return (
                    f"{domain} would have {count} of {constraint.matching_in_what_if.selector}, "
                    f"against {min_count}: maxSkew is {constraint.max_skew}"
                )
        return ""

    def _match_counts(self, pod: Pod, constraint: Constraint, nodes: Nodes, domains: Ints) -> tuple[Ints, Ints | int]:
        """Return the number of matching pods in each node's domain, and the minimum over all eligible domains.

        The minimum is 0 if there are fewer than `minDomains` eligible domains. Upstream: minMatchNum.
        """
        topology, eligible_domains = self._topology(pod, constraint)
        totals = nodes.domain_totals(constraint.matching, topology)
        counts = totals[domains]
        eligible_counts = totals[eligible_domains]
        has_min_domains = len(eligible_counts) >= constraint.min_domains
        min_count = int(eligible_counts[eligible_counts.argmin()]) if has_min_domains else 0
        delta = nodes.delta(constraint.matching_in_what_if)
        if delta is None:
            return counts, min_count

        # Nominated pods were added or victims were removed, so each node has its own minimum.
        is_eligible = topology.domain_of[nodes.rows] > 0
        new_counts = counts + delta * is_eligible
        if not has_min_domains:
            return new_counts, 0
        # Only the node's own domain changes, so the minimum is that domain's count or the minimum of the others.
        second_min = np.partition(eligible_counts, 1)[1] if len(eligible_counts) > 1 else 2**31
        min_of_others = np.where(counts == min_count, second_min, min_count)
        return new_counts, np.where(is_eligible, np.minimum(new_counts, min_of_others), min_count)

    def _soft_columns(self, pod: Pod, soft: list[Constraint]) -> tuple[list[SoftColumns], Mask | None]:
        """Return the columns of each constraint, and the mask of the nodes that lack a required label, if any do."""
        table = self.handle.cache.nodes

        def lacking(keys: tuple[str, ...]) -> Mask | None:
            return table.derived_unless_zero(("lacking", keys), self._lacks_any_label, keys)

        def columns(constraint: Constraint) -> SoftColumns:
            key = constraint.topology_key
            domains = table.label(key).codes
            lacks_label = lacking((key,))
            has_label = None if lacks_label is None else ~lacks_label
            if key == HOSTNAME:
                return SoftColumns(constraint.matching, constraint.max_skew, domains, table.count, None, has_label)
            domain_count = table.derived(("domains", key), lambda: len(np.unique(domains[table.present])))
            topology, _ = self._topology(pod, constraint)
            return SoftColumns(constraint.matching, constraint.max_skew, domains, domain_count, topology, has_label)

        return list(map(columns, soft)), lacking(soft[0].required_labels)

    def _topology(self, pod: Pod, constraint: Constraint) -> tuple[Topology, Ints]:
        """Return the eligible nodes grouped by domain, and the domains that have an eligible node.

        A node is eligible if it has the required labels, and passes nodeAffinityPolicy and nodeTaintsPolicy.
        """
        table = self.handle.cache.nodes
        selector = pod.spec.required_nodes if constraint.honours_affinity else ANY_NODE
        tolerations = pod.spec.tolerations if constraint.honours_taints else None
        key = constraint.topology_key, constraint.required_labels, selector, tolerations

        def group_by_domain() -> tuple[Topology, Ints]:
            eligible = table.matching(selector) & ~self._lacks_any_label(constraint.required_labels)
            if constraint.honours_taints:
                taint_counts = untolerated_counts(table, pod, DO_NOT_SCHEDULE_EFFECTS)
                if taint_counts is not None:
                    eligible &= taint_counts == 0
            column = table.label(constraint.topology_key)
            domain_of = column.codes * eligible  # Domain 0 holds the nodes that are not eligible.
            eligible_domains = np.bincount(domain_of)[1:].nonzero()[0] + 1
            return Topology(key, domain_of, len(column.code_of)), eligible_domains

        return table.derived(key, group_by_domain)

    def _lacks_any_label(self, keys: tuple[str, ...]) -> Mask:
        """Return, for each row of the node table, whether the node lacks one of these labels."""
        table = self.handle.cache.nodes
        lacking = np.zeros(table.row_count, bool)
        for key in keys:
            lacking |= table.label(key).codes == 0
        return lacking

    def _constraints(self, pod: Pod) -> Constraints:
        """Return the pod's own constraints, or else the default constraints if the pod has a default selector."""
        own_rules = pod.spec.raw.get("topologySpreadConstraints")
        default_selector = None if own_rules else self._default_selector.selector(pod)
        key = pod.equivalence_key, default_selector
        if (parsed := self._parsed.get(key)) is None:
            rules = own_rules or (self._defaults if default_selector else [])
            evict_if_full(self._parsed, 1)
            self._parsed[key] = parsed = Constraints(
                hard=_parse(rules, "DoNotSchedule", pod, default_selector),
                soft=_parse(rules, "ScheduleAnyway", pod, default_selector),
            )
        return parsed


def _node_change_may_help(constraints: list[Constraint], old: Node | None, new: Node | None) -> bool:
    """Return whether a node with all topology keys has come or gone, or has other domains or other taints.

    Upstream: isSchedulableAfterNodeChange.
    """

    def domains_and_taints(node: Node | None) -> object:
        if node is None or any(constraint.topology_key not in node.labels for constraint in constraints):
            return None
        return [node.labels[constraint.topology_key] for constraint in constraints], node.taints

    return domains_and_taints(old) != domains_and_taints(new)


def _parse(rules: list[Obj], action: str, pod: Pod, default_selector: Selector | None) -> list[Constraint]:
    """Parse the rules whose `whenUnsatisfiable` is `action`. Upstream: filterTopologySpreadConstraints."""
    selected = [rule for rule in rules if rule["whenUnsatisfiable"] == action]
    # The system defaults require no labels, so that they also work on nodes that have no zone.
    required_labels = () if rules is SYSTEM_DEFAULTS else tuple(rule["topologyKey"] for rule in selected)
    namespaces = frozenset([pod.namespace])
    constraints = []
    for rule in selected:
        selector = default_selector or selector_with_label_keys(rule, pod.labels)
        constraints.append(
            Constraint(
                topology_key=rule["topologyKey"],
                max_skew=rule["maxSkew"],
                min_domains=rule.get("minDomains", 1),
                honours_affinity=rule.get("nodeAffinityPolicy") != "Ignore",
                honours_taints=rule.get("nodeTaintsPolicy") == "Honor",
                matching=Matching(selector or NOTHING, namespaces, include_terminating=False),
                matching_in_what_if=Matching(selector, namespaces),
                self_match=int(selector.matches(pod.labels)),
                required_labels=required_labels,
            )
        )
    return constraints
