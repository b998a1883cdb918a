from collections.abc import Hashable, Mapping

import numpy as np

from kube_model.affinity import PodAffinity, PodTerm, pod_affinity
from kube_model.node import Node
from kube_model.objects import EMPTY, Obj, labels_of
from kube_model.pod import Pod
from kube_model.selectors import NOTHING
from scheduler_shard.cache.aggregates import TERM_LABEL, Label, Matching, PodMetric
from scheduler_shard.cache.arrays import Ints, Mask, evict_if_full
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import MAX_SCORE, PLACED_POD, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes

AFFINITY_MISMATCH = Rejection("node(s) didn't match pod affinity rules", preemption_helps=False)
ANTI_AFFINITY_MISMATCH = Rejection("node(s) didn't match pod anti-affinity rules")
EXISTING_ANTI_AFFINITY_MISMATCH = Rejection("node(s) didn't satisfy existing pods anti-affinity rules")


class MatchingAll(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods that match all of `parts`."""

    parts: tuple[Matching, ...]

    def value(self, pod: Pod) -> int:
        return all(part.value(pod) for part in self.parts)

    def index_labels(self) -> list[Label]:
        return [label for part in self.parts for label in part.index_labels()]


class HasAntiAffinityTerm(PodMetric, frozen=True, cache_hash=True):
    """This metric counts the pods that have `term` as a required anti-affinity term."""

    term: PodTerm

    def value(self, pod: Pod) -> int:
        return self.term in pod_affinity(pod).required_anti_affinity

    def index_labels(self) -> list[Label]:
        return [(TERM_LABEL, self.term)]


class TermWeight(PodMetric, frozen=True, cache_hash=True):
    """This metric sums the weights that pods give to `term`. A preferred anti-affinity term has a negative weight."""

    term: PodTerm
    #: A required affinity term counts with this weight.
    required_weight: int

    def value(self, pod: Pod) -> int:
        affinity = pod_affinity(pod)
        preferred = sum(weight for weight, term in affinity.preferred if term == self.term)
        return preferred + self.required_weight * affinity.required.count(self.term)

    def index_labels(self) -> list[Label]:
        return [(TERM_LABEL, self.term)]


class InterPodAffinity(Plugin):
    """This plugin places a pod in the same topology domain as other pods, or keeps it out of their domain.

    It works in both directions: it applies the pod's own terms, and the terms of existing pods that match the pod.

    Upstream: interpodaffinity.InterPodAffinity.
    """

    watches = ("Namespace",)
    events_to_register = (PLACED_POD, "Node")
    requeues_on_any_taint_change = True
    may_rely_on_pods = True

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._required_weight = args.get("hardPodAffinityWeight", 1)
        self._ignore_existing_preferred = args.get("ignorePreferredTermsOfExistingPods", False)
        self._existing_terms_cache: dict[Hashable, list[PodTerm]] = {}

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        if self._has_no_terms_to_check(pod):
            return None
        own = pod_affinity(pod)
        existing = [term for term in self._existing_terms(pod) if _counts_any_pod(nodes, HasAntiAffinityTerm(term))]
        # Kubernetes decides whether to skip this filter in PreFilter, before it adds the nominated pods.
        if (
            not own.required
            and not own.required_anti_affinity
            and not any(_blocks_any_domain(nodes, term) for term in existing)
        ):
            return None
        rules = []
        if own.required:
            rules.append((~self._satisfies_affinity(pod, own.required, nodes), AFFINITY_MISMATCH))
        for term in own.required_anti_affinity:
            rules.append((_sum_in_domain(nodes, self._pods_matching(term), term) > 0, ANTI_AFFINITY_MISMATCH))
        for term in existing:
            rules.append((_sum_in_domain(nodes, HasAntiAffinityTerm(term), term) > 0, EXISTING_ANTI_AFFINITY_MISMATCH))
        return reject_nodes(*rules)

    def score(self, pod: Pod, nodes: Nodes) -> Ints | int | None:
        """Sum the weights of the terms that match in each node's domain, and scale the sums to 0..MAX_SCORE."""
        if self._has_no_terms_to_check(pod):
            return None
        preferred = pod_affinity(pod).preferred
        if self._ignore_existing_preferred and not preferred:
            return None
        term_scores = [weight * _sum_in_domain(nodes, self._pods_matching(term), term) for weight, term in preferred]
        for term in self._existing_terms(pod):
            metric = TermWeight(term, self._required_weight)
            if _counts_any_pod(nodes, metric):
                term_scores.append(_sum_in_domain(nodes, metric, term))
        if not term_scores:
            return None
        raw_scores = np.sum(term_scores, 0)
        min_score, max_score = raw_scores.min(), raw_scores.max()
        if min_score == max_score:
            return 0
        scores: Ints = (MAX_SCORE * ((raw_scores - min_score) / (max_score - min_score))).astype(np.int64)
        return scores

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        """Judge the event by the pod's own terms. The terms of other pods and the labels of namespaces play no part.

        So a pod that only another pod's anti-affinity keeps out waits for the flush, or for a change of taints.
        """
        kind, old, new = event
        if kind == "Node":
            return new is not None and _node_change_may_help(pod_affinity(pod), old, new)
        return _pod_change_may_help(pod_affinity(pod), old, new)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        own = pod_affinity(pod)
        if rejection is AFFINITY_MISMATCH:
            if missing := [term.topology_key for term in own.required if term.topology_key not in node.labels]:
                return f"has no label {missing[0]}"
            labels = " and ".join(dict.fromkeys(str(term.selector) or "any labels" for term in own.required))
            domains = " and ".join(_domain_text(term, node) for term in own.required)
            return f"needs a pod with {labels} in {domains}"
        if rejection is ANTI_AFFINITY_MISMATCH:
            for term in own.required_anti_affinity:
                if other := self._find_pod_in_domain(node, term, self._pods_matching(term)):
                    return f"{other.key} in {_domain_text(term, node)} has {term.selector}"
            return ""
        for term in self._existing_terms(pod):
            if other := self._find_pod_in_domain(node, term, HasAntiAffinityTerm(term)):
                return f"{other.key} in {_domain_text(term, node)} keeps away pods with {term.selector}"
        return ""

    def _has_no_terms_to_check(self, pod: Pod) -> bool:
        return not self.handle.cache.aggregates.terms and "affinity" not in pod.spec.raw

    def _satisfies_affinity(self, pod: Pod, terms: tuple[PodTerm, ...], nodes: Nodes) -> Mask:
        """Return the nodes that satisfy the pod's required affinity terms. Upstream: satisfyPodAffinity.

        For each term, the node's domain must have a pod that matches all the terms. There is one exception, so that
        the first pod of a group can start: no such pod exists anywhere, and the pod matches its own terms.
        """
        matching = MatchingAll(tuple(map(self._pods_matching, terms)))
        delta = nodes.delta(matching)
        has_topology_labels, has_match = np.ones((2, len(nodes)), bool)
        matches_in_cluster = np.zeros(len(nodes), np.int64)
        for term in terms:
            topology = nodes.table.topology(term.topology_key)
            has_topology_labels &= topology.domain_of[nodes.rows] > 0
            has_match &= nodes.in_own_domain(matching, topology) > 0
            matches_in_cluster += nodes.domain_totals(matching, topology)[1:].sum() + (0 if delta is None else delta)
        if matching.value(pod):
            has_match |= has_topology_labels & (matches_in_cluster == 0)
        satisfied: Mask = has_match
        return satisfied

    def _pods_matching(self, term: PodTerm) -> Matching:
        """Return the metric that counts the pods that `term` selects, with its namespaceSelector resolved."""
        selector = term.namespace_selector
        if not selector:  # An empty selector selects all namespaces.
            return Matching(term.selector, None)
        namespaces = () if selector == NOTHING else self.handle.objects["Namespace"].items()
        selected = [name for name, namespace in namespaces if selector.matches(labels_of(namespace))]
        return Matching(term.selector, frozenset([*term.namespaces, *selected]))

    def _existing_terms(self, pod: Pod) -> list[PodTerm]:
        """Return the terms of assumed, bound and nominated pods that match `pod`."""
        aggregates = self.handle.cache.aggregates
        if not aggregates.terms:
            return []
        cached = self._existing_terms_cache
        key = pod.equivalence_key, aggregates.terms_version, self.handle.change_counts["Namespace"]
        if key not in cached:
            evict_if_full(cached, 1)
            terms = aggregates.terms_that_may_match(pod)
            cached[key] = [term for term in terms if term.matches(pod, self._namespace_labels(pod))]
        return cached[key]

    def _namespace_labels(self, pod: Pod) -> Mapping[str, str]:
        namespace = self.handle.objects["Namespace"].get(pod.namespace)
        return labels_of(namespace) if namespace else EMPTY

    def _find_pod_in_domain(self, node: NodeView, term: PodTerm, metric: PodMetric) -> Pod | None:
        """Return a pod that `metric` counts in the node's domain for the term's topology key, or None."""
        cache = self.handle.cache
        domain_of = cache.nodes.topology(term.topology_key).domain_of
        domain = domain_of[cache.nodes.row_of[node.name]]
        if not domain:
            return None
        rows = ((domain_of == domain) & (cache.aggregates.sum_of(metric).on_node > 0)).nonzero()[0]
        return next((other for row in rows for other in cache.pods_on(row) if metric.value(other)), None)


def _pod_change_may_help(own: PodAffinity, old: Pod | None, new: Pod | None) -> bool:
    """Return whether a pod has begun to match all affinity terms, or has ceased to match all anti-affinity terms.

    A pod that matches only some anti-affinity terms blocks nodes too, but Kubernetes 1.34 ignores its deletion.
    Upstream: isSchedulableAfterPodChange.
    """
    if old and not old.node_name:
        return False  # The end of a nomination does not count.
    if _matches_all(own.required, new) and not _matches_all(own.required, old):
        return True
    return _matches_all(own.required_anti_affinity, old) and not _matches_all(own.required_anti_affinity, new)


def _matches_all(terms: tuple[PodTerm, ...], pod: Pod | None) -> bool:
    """Return whether there are terms, and all select the pod. Its namespace counts as having no labels."""
    return pod is not None and bool(terms) and all(term.matches(pod, EMPTY) for term in terms)


def _node_change_may_help(own: PodAffinity, old: Node | None, new: Node) -> bool:
    """Return whether the node has entered a domain of an affinity term, or has left one of an anti-affinity term.

    Every new node may help a pod with anti-affinity. Upstream: isSchedulableAfterNodeChange.
    """
    if old is None:
        return bool(own.required_anti_affinity) or any(term.topology_key in new.labels for term in own.required)
    changed = {key for key, _ in old.labels.items() ^ new.labels.items()}
    has_entered = any(term.topology_key in changed and term.topology_key in new.labels for term in own.required)
    return has_entered or any(
        term.topology_key in changed and term.topology_key in old.labels for term in own.required_anti_affinity
    )


def _sum_in_domain(nodes: Nodes, metric: PodMetric, term: PodTerm) -> Ints:
    """Return the sum of `metric` in each node's domain for the term's topology key."""
    return nodes.in_own_domain(metric, nodes.table.topology(term.topology_key))


def _counts_any_pod(nodes: Nodes, metric: PodMetric) -> bool:
    """Return whether `metric` counts any pod in the cache, including nominated pods."""
    return bool(nodes.cache.aggregates.sum_of(metric).classes)


def _blocks_any_domain(nodes: Nodes, term: PodTerm) -> bool:
    """Return whether any domain has an assumed or bound pod with `term` as required anti-affinity."""
    return bool(nodes.domain_totals(HasAntiAffinityTerm(term), nodes.table.topology(term.topology_key))[1:].any())


def _domain_text(term: PodTerm, node: NodeView) -> str:
    """Return the node's domain as text, such as "zone a"."""
    return f"{term.topology_key.rpartition('/')[2]} {node.labels[term.topology_key]}"
