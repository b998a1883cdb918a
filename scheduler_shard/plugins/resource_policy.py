from collections import defaultdict

from kube_model.label_index import LabelIndex
from kube_model.objects import Obj, with_metadata, with_spec
from kube_model.pod import Pod
from kube_model.resource_policy import (
    ORDER_ANNOTATION,
    POLICY_ANNOTATION,
    RESOURCE_POLICY,
    SUBSET_LABEL,
    PolicyIndex,
    Subset,
    selects,
    subsets_of,
)
from kube_model.selectors import Requirement, Selector
from scheduler_shard.cache.aggregates import Matching
from scheduler_shard.cache.arrays import Ints
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import PLACED_POD, QUEUED_POD_UPDATE, ClusterEvent, Plugin
from scheduler_shard.framework.results import NodeTier, Rejection

#: These are a pod's namespace and its labels.
_Labels = tuple[str, tuple[tuple[str, str], ...]]


class ResourcePolicy(Plugin):
    """This plugin tries the node subsets of a pod's ResourcePolicy in order, and fills each subset up to its cap.

    kube-scheduler has no such plugin.
    """

    watches = (RESOURCE_POLICY,)
    events_to_register = (PLACED_POD, "Node", RESOURCE_POLICY, QUEUED_POD_UPDATE)

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        #: This counts the pods that are not terminating, with or without a node, by namespace and labels.
        self._pod_counts: defaultdict[_Labels, int] = defaultdict(int)
        #: This has the keys of those counts. It is built when a policy with ratios first needs it.
        self._counted_labels: LabelIndex[_Labels] | None = None
        #: These pods, by uid, met a closed subset in a policy with ratios. More pods would raise the subset's cap.
        self._blocked_by_ratio: dict[str, Pod] = {}
        self._policies = PolicyIndex()
        handle.follow(RESOURCE_POLICY, self._policies.on_change)
        handle.pod_listeners.append(self._on_pod)

    def node_tiers(self, pod: Pod) -> list[NodeTier] | None:
        """Return a tier for each open subset, and then tiers that say why the pod may not use the other nodes."""
        if not self._policies.by_key or (policy := self._policies.policy_for(pod)) is None:
            return None
        table = self.handle.cache.nodes
        name = policy["metadata"]["name"]
        subsets = subsets_of(policy)
        has_ratios = any(subset.ratio is not None for subset in subsets)
        selected_count = self._selected_count(policy) if has_ratios else 0
        open_tiers = []
        closed_tiers = []
        last_allowed_subset = ""
        for order, (subset, placed) in enumerate(zip(subsets, self._placed_counts(policy, subsets), strict=True)):
            cap = subset.cap(selected_count)
            if cap is not None and placed >= cap:
                reason = f"node(s) were in subset {subset.name} of ResourcePolicy {name}, which is at its cap"
            elif last_allowed_subset:
                reason = (
                    f"node(s) came after subset {last_allowed_subset} of ResourcePolicy {name}, which is DoNotSchedule"
                )
            else:
                open_tiers.append(NodeTier(table.matching(subset.nodes), _pod_in_subset(pod, policy, order, subset)))
                if not subset.allows_next_subset:
                    last_allowed_subset = subset.name
                continue
            closed_tiers.append(NodeTier(table.matching(subset.nodes), Rejection(reason, preemption_helps=False)))
        if has_ratios and closed_tiers:
            self._blocked_by_ratio[pod.uid] = pod
        if not open_tiers:
            all_at_cap = Rejection(f"every subset of ResourcePolicy {name} is at its cap", preemption_helps=False)
            return [NodeTier(None, all_at_cap)]
        in_no_subset = Rejection(f"node(s) were in no subset of ResourcePolicy {name}", preemption_helps=False)
        return [*open_tiers, *closed_tiers, NodeTier(table.present, in_no_subset)]

    def binding_patch(self, pod: Pod) -> Obj | None:
        if SUBSET_LABEL not in pod.labels:
            return None
        metadata = {"labels": {SUBSET_LABEL: pod.labels[SUBSET_LABEL]}, "annotations": pod.annotations}
        return {"metadata": metadata, "spec": {"tolerations": pod.raw["spec"]["tolerations"]}}

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        kind, old, new = event
        if kind == PLACED_POD:
            policy = self._policies.policy_for(pod)
            return bool(policy and old and selects(policy, old.namespace, old.labels) and (not new or new.terminating))
        if kind == RESOURCE_POLICY:
            changed = not old or not new or old["spec"] != new["spec"]
            return changed and any(version and selects(version, pod.namespace, pod.labels) for version in (old, new))
        return bool(new and (not old or old.labels != new.labels))

    def _selected_count(self, policy: Obj) -> int:
        """Return the number of pods that the policy selects, with or without a node."""
        if self._counted_labels is None:
            self._counted_labels = LabelIndex()
            for namespace, labels in self._pod_counts:
                self._counted_labels.put((namespace, labels), namespace, dict(labels))
        keys = self._counted_labels.matching(policy["metadata"]["namespace"], Selector.of(policy["spec"]["selector"]))
        return sum(self._pod_counts[key] for key in keys)

    def _placed_counts(self, policy: Obj, subsets: list[Subset]) -> list[int]:
        """Return the number of assumed and bound pods in each subset.

        A pod without a subset's label, such as one older than the policy, counts in the first subset that has its node.
        """
        cache = self.handle.cache
        namespaces = frozenset([policy["metadata"]["namespace"]])

        def count_per_node(requirement: Requirement) -> Ints:
            selector = Selector((*Selector.of(policy["spec"]["selector"]), requirement))
            return cache.aggregates.sum_of(Matching(selector, namespaces, include_terminating=False)).on_node

        unlabelled = count_per_node(Requirement(SUBSET_LABEL, "NotIn", tuple(subset.name for subset in subsets)))
        counts = []
        for subset in subsets:
            in_subset = cache.nodes.matching(subset.nodes)
            labelled = count_per_node(Requirement(SUBSET_LABEL, "In", (subset.name,)))
            counts.append(int(labelled.sum() + unlabelled[in_subset].sum()))
            unlabelled = unlabelled * ~in_subset
        return counts

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Keep `_pod_counts` up to date, and retry a blocked pod when a new pod may have raised a cap."""
        blocked = self._blocked_by_ratio
        if blocked and old and (not new or new.node_name):
            blocked.pop(old.uid, None)
        if old and new and old.labels is new.labels and old.terminating == new.terminating:
            return
        for pod, change in ((old, -1), (new, +1)):
            if pod and not pod.terminating:
                key = pod.namespace, tuple(pod.labels.items())
                self._pod_counts[key] += change
                if not self._pod_counts[key]:
                    del self._pod_counts[key]
                    if self._counted_labels:
                        self._counted_labels.discard(key)
                elif self._counted_labels:
                    self._counted_labels.put(key, pod.namespace, pod.labels)
        if new and not old and self.handle.cluster:
            # One more pod raises a cap by at most one, so it is enough to retry one pod.
            for pod in blocked.values():
                if pod.labels == new.labels:
                    self.handle.cluster.activate(blocked.pop(pod.uid))
                    break


def _pod_in_subset(pod: Pod, policy: Obj, order: int, subset: Subset) -> Pod:
    """Return the pod with the label, annotations and tolerations that it gets in this subset."""
    labels = pod.labels | {SUBSET_LABEL: subset.name}
    annotations = pod.annotations | {POLICY_ANNOTATION: policy["metadata"]["uid"], ORDER_ANNOTATION: str(order)}
    raw = with_metadata(pod.raw, labels=labels, annotations=annotations)
    existing = raw["spec"].get("tolerations", [])
    added = [toleration for toleration in subset.tolerations if toleration not in existing]
    return Pod(with_spec(raw, tolerations=existing + added))
