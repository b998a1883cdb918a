"""Sums over the pods on each node. They are updated as pods come and go, and are not counted again for each attempt.

A `PodMetric` gives a number for a pod: its CPU request, or 1 if it matches a selector. `PodAggregates` keeps a
`PerNodeSum` for each metric in use. Pods that no metric can tell apart form an `EquivalenceClass`, so a metric is
evaluated once for each class and not for each pod.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from kube_model.affinity import PodTerm, pod_affinity
from kube_model.label_index import SelectorIndex
from kube_model.pod import Pod
from kube_model.selectors import NOTHING, Selector
from scheduler_shard.cache.arrays import Ints

#: A label's key and value.
Label = tuple[str, Hashable]
#: For the index, a pod has more labels: its namespace, and each of its claims, host ports and affinity terms.
#: No real label has these keys.
NAMESPACE_LABEL, CLAIM_LABEL, PORT_LABEL, TERM_LABEL = "(namespace)", "(claim)", "(port)", "(term)"


class PodMetric(Struct, frozen=True, cache_hash=True):
    """A number for each pod. Metrics that are equal share one sum."""

    def value(self, pod: Pod) -> int:
        """Return the pod's number. It may depend only on the namespace, the labels, the spec and `terminating`."""
        raise NotImplementedError

    def index_labels(self) -> Sequence[Label]:
        """Return labels that every pod counted by this metric must have.

        The rarest one is used as an index, to skip pods that cannot match.
        """
        return ()


class Requested(PodMetric, frozen=True, cache_hash=True):
    """A pod's request for one resource."""

    resource: str

    def value(self, pod: Pod) -> int:
        return pod.requests.get(self.resource, 0)


class Matching(PodMetric, frozen=True, cache_hash=True):
    """Counts the pods that match a selector."""

    selector: Selector
    #: None means all namespaces.
    namespaces: frozenset[str] | None
    include_terminating: bool = True

    def value(self, pod: Pod) -> int:
        if self.namespaces is not None and pod.namespace not in self.namespaces:
            return 0
        if pod.terminating and not self.include_terminating:
            return 0
        return 1 if self.selector.matches(pod.labels) else 0

    def index_labels(self) -> Sequence[Label]:
        labels: list[Label] = [*self.selector.required_labels()]
        if self.namespaces and len(self.namespaces) == 1:
            labels.append((NAMESPACE_LABEL, min(self.namespaces)))
        return labels


class EquivalenceClass:
    """Pods with the same namespace, labels, `terminating` and spec, apart from nodeName.

    Every metric has one value for all of them.
    """

    __slots__ = ("id", "key", "members", "pods_on", "sample", "values")

    def __init__(self, class_id: int, key: Hashable, sample: Pod) -> None:
        self.id = class_id
        self.key = key
        #: The pod on which metrics are evaluated for the whole class.
        self.sample = sample
        #: The number of pods in the class. Nominated pods are members too, but are on no node.
        self.members = 0
        #: The number of members on each node, by row.
        self.pods_on: dict[int, int] = {}
        #: What one member adds to each sum. Sums to which it adds 0 are left out.
        self.values: dict[PerNodeSum, int] = {}


class Topology(NamedTuple):
    """A grouping of the nodes into domains, such as zones. Domain 0 holds the nodes that belong to no domain."""

    key: Hashable
    #: The domain of each row.
    domain_of: Ints
    #: The number of domains, including domain 0.
    domains: int


class PerNodeSum:
    """The sum of one metric over the pods on each node."""

    __slots__ = ("by_domain", "classes", "index_label", "last_used", "metric", "on_node", "on_node_items")

    def __init__(self, metric: PodMetric, index_label: Label | None, row_count: int) -> None:
        self.metric = metric
        self.index_label = index_label
        #: The sum on each row.
        self.on_node: Ints = np.zeros(row_count, np.int64)
        #: A memoryview changes one item of an array much faster than NumPy does.
        self.on_node_items = self.on_node.data
        #: For each topology in use, by its key: the domain of each row, the sum in each domain, and views of these two.
        self.by_domain: dict[Hashable, tuple[Ints, Ints, memoryview, memoryview]] = {}
        #: The classes for which the metric is not 0.
        self.classes: dict[EquivalenceClass, None] = {}
        self.last_used = 0

    def in_domains(self, topology: Topology) -> Ints:
        """Return the sum in each domain of the topology."""
        if stored := self.by_domain.get(topology.key):
            domain_of, totals, _, _ = stored
            # A topology gets a new array whenever its domains may change, so the same array means the same domains.
            if domain_of is topology.domain_of:
                return totals
        totals = np.bincount(topology.domain_of, weights=self.on_node, minlength=topology.domains).astype(np.int64)
        self.by_domain[topology.key] = topology.domain_of, totals, topology.domain_of.data, totals.data
        return totals


class PodAggregates:
    """Keeps the equivalence classes of the cache's pods, and the sum of each metric that plugins ask for."""

    def __init__(self, row_count: int) -> None:
        #: The classes by id.
        self.classes: dict[int, EquivalenceClass] = {}
        #: How many classes have each pod affinity or anti-affinity term.
        self.terms: Counter[PodTerm] = Counter()
        #: This grows whenever a term enters or leaves `terms`.
        self.terms_version = 0
        #: A term for one namespace is stored under that namespace, and any other term under "".
        self._term_selectors = SelectorIndex[PodTerm]()
        self._row_count = row_count
        self._class_by_key: dict[Hashable, EquivalenceClass] = {}
        self._classes_by_label: defaultdict[Label, dict[EquivalenceClass, None]] = defaultdict(dict)
        self._sums: dict[PodMetric, PerNodeSum] = {}
        self._sums_by_index_label: defaultdict[Label | None, dict[PerNodeSum, None]] = defaultdict(dict)
        #: This counter supplies the ids of classes, and the values of `PerNodeSum.last_used`.
        self._serial = 0

    def sum_of(self, metric: PodMetric) -> PerNodeSum:
        """Return the metric's sum. It is computed on first use, and kept up to date after that."""
        node_sum = self._sums.get(metric) or self._create_sum(metric)
        self._serial += 1
        node_sum.last_used = self._serial
        return node_sum

    def terms_that_may_match(self, pod: Pod) -> list[PodTerm]:
        """Return those of `terms` that select the pod's labels. Some of them may be for other namespaces."""
        index = self._term_selectors
        return index.in_order(index.matching(pod.namespace, pod.labels) + index.matching("", pod.labels))

    def add_member(self, pod: Pod) -> EquivalenceClass:
        """Add the pod to its class, and return the class. This does not count the pod on any node."""
        pod_class = self._class_by_key.get(pod.equivalence_key) or self._create_class(pod)
        pod_class.members += 1
        return pod_class

    def remove_member(self, pod_class: EquivalenceClass) -> None:
        """Take one pod out of the class, and delete the class if that leaves it empty."""
        pod_class.members -= 1
        if not pod_class.members:
            self._delete_class(pod_class)

    def count_on_node(self, pod_class: EquivalenceClass, row: int, change: int) -> None:
        """Add one pod of the class to a node's sums (`change` is +1), or subtract one (-1)."""
        if count := pod_class.pods_on.get(row, 0) + change:
            pod_class.pods_on[row] = count
        else:
            del pod_class.pods_on[row]
        for node_sum, value in pod_class.values.items():
            node_sum.on_node_items[row] += change * value
            if node_sum.by_domain:
                for _, _, domain_of, totals in node_sum.by_domain.values():
                    totals[domain_of[row]] += change * value

    def resize(self, row_count: int) -> None:
        """Delete all sums, so that each is computed again with the new number of rows when it is next used."""
        self._row_count = row_count
        for node_sum in list(self._sums.values()):
            self._delete_sum(node_sum)

    def _create_class(self, pod: Pod) -> EquivalenceClass:
        self._serial += 1
        pod_class = EquivalenceClass(self._serial, pod.equivalence_key, sample=pod)
        self.classes[pod_class.id] = pod_class
        self._class_by_key[pod_class.key] = pod_class
        labels = _index_labels(pod)
        for label in labels:
            self._classes_by_label[label][pod_class] = None
        for index_label in (None, *labels):
            for node_sum in self._sums_by_index_label.get(index_label, ()):
                _evaluate(node_sum, pod_class)
        for term in pod_affinity(pod).terms():
            if term not in self.terms:
                self.terms_version += 1
                has_one_namespace = len(term.namespaces) == 1 and term.namespace_selector == NOTHING
                self._term_selectors.put(term, term.namespaces[0] if has_one_namespace else "", term.selector)
            self.terms[term] += 1
        return pod_class

    def _delete_class(self, pod_class: EquivalenceClass) -> None:
        del self.classes[pod_class.id]
        del self._class_by_key[pod_class.key]
        for label in _index_labels(pod_class.sample):
            del self._classes_by_label[label][pod_class]
            if not self._classes_by_label[label]:
                del self._classes_by_label[label]
        for node_sum in pod_class.values:
            del node_sum.classes[pod_class]
        for term in pod_affinity(pod_class.sample).terms():
            self.terms[term] -= 1
            if not self.terms[term]:
                del self.terms[term]
                self._term_selectors.discard(term)
                self.terms_version += 1

    def _create_sum(self, metric: PodMetric) -> PerNodeSum:
        self._evict_sums_if_full()
        index_label = min(metric.index_labels(), key=self._uses_of, default=None)
        node_sum = PerNodeSum(metric, index_label, self._row_count)
        self._sums[metric] = node_sum
        self._sums_by_index_label[index_label][node_sum] = None
        candidates: Iterable[EquivalenceClass] = self.classes.values()
        if index_label:
            candidates = self._classes_by_label.get(index_label, ())
        for pod_class in candidates:
            value = _evaluate(node_sum, pod_class)
            if value and pod_class.pods_on:
                rows = list(pod_class.pods_on)
                node_sum.on_node[rows] += value * np.array(list(pod_class.pods_on.values()))
        return node_sum

    def _uses_of(self, label: Label) -> int:
        return len(self._classes_by_label.get(label, ())) + len(self._sums_by_index_label.get(label, ()))

    def _evict_sums_if_full(self) -> None:
        """Bound the memory of the sums: at the limit, delete the half that was used least recently."""
        max_sums = max(64, min(1024, 2**24 // self._row_count))
        if len(self._sums) >= max_sums:
            by_last_use = sorted(self._sums.values(), key=lambda node_sum: node_sum.last_used)
            for node_sum in by_last_use[: len(by_last_use) // 2]:
                self._delete_sum(node_sum)

    def _delete_sum(self, node_sum: PerNodeSum) -> None:
        index_label = node_sum.index_label
        del self._sums[node_sum.metric]
        del self._sums_by_index_label[index_label][node_sum]
        if not self._sums_by_index_label[index_label]:
            del self._sums_by_index_label[index_label]
        for pod_class in node_sum.classes:
            del pod_class.values[node_sum]


def _index_labels(pod: Pod) -> set[Label]:
    sources = filter(None, (volume.get("persistentVolumeClaim") for volume in pod.spec.claimed_volumes))
    return {
        *pod.labels.items(),
        (NAMESPACE_LABEL, pod.namespace),
        *((CLAIM_LABEL, source["claimName"]) for source in sources),
        *((PORT_LABEL, host_port.port) for host_port in pod.spec.host_ports),
        *((TERM_LABEL, term) for term in pod_affinity(pod).terms()),
    }


def _evaluate(node_sum: PerNodeSum, pod_class: EquivalenceClass) -> int:
    """Return the value of the sum's metric for the class. Unless it is 0, link the class and the sum to each other."""
    value = node_sum.metric.value(pod_class.sample)
    if value:
        pod_class.values[node_sum] = value
        node_sum.classes[pod_class] = None
    return value
