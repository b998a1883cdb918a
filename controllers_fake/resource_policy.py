"""This controller only updates the status of each ResourcePolicy.

The scheduler applies the policy when it places pods, and the ReplicaSet controller applies it when it scales down.
"""

from collections import Counter

from controllers_fake.base import Controller
from controllers_fake.informers import SharedInformerFactory
from kube_model.label_index import LabelIndex
from kube_model.objects import Obj, key_of
from kube_model.pod import Pod
from kube_model.resource_policy import RESOURCE_POLICY, SUBSET_LABEL, PolicyIndex, subsets_of
from kube_model.selectors import Selector


class ResourcePolicyController(Controller):
    name = "resourcepolicy-controller"

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_policy)
        self._policies = PolicyIndex()
        #: This has the bound, active pods.
        self._pod_labels = LabelIndex[str]()
        #: This counts the bound, active pods of each policy. A pod whose label names one of the policy's subsets is
        #: counted under (subset name, ""). Any other pod is counted under ("", node name).
        self._pod_counts: dict[str, Counter[tuple[str, str]]] = {}
        informers.subscribe(RESOURCE_POLICY, self._on_policy)
        informers.pods.subscribe(self._on_pod)

    async def sync_policy(self, key: str) -> None:
        """Write how many more pods each subset of one policy can take."""
        if (policy := self._policies.by_key.get(key)) is None:
            return
        subsets = subsets_of(policy)
        pods_by_subset = Counter[str]()
        for (subset_name, node_name), count in self._pod_counts[key].items():
            if not subset_name and (node := self.informers.nodes.objects.get(node_name)):
                matching = (subset.name for subset in subsets if subset.nodes.matches(node.name, node.labels))
                subset_name = next(matching, "")
            pods_by_subset[subset_name] += count
        statuses = []
        for subset in subsets:
            missing = "-"
            if subset.max_replicas is not None:
                missing = str(max(0, subset.max_replicas - pods_by_subset[subset.name]))
            statuses.append({"name": subset.name, "missingReplicas": missing})
        await self.update_status(policy, {"policyStatuses": statuses})

    def _count(self, key: str, pod: Pod, delta: int) -> None:
        """Add `delta` to the count of the policy with `key`, for one of its bound, active pods."""
        subset_name = pod.labels.get(SUBSET_LABEL, "")
        if any(subset["name"] == subset_name for subset in self._policies.by_key[key]["spec"]["subsets"]):
            self._pod_counts[key][subset_name, ""] += delta
        else:
            self._pod_counts[key]["", pod.node_name] += delta

    def _on_policy(self, old: Obj | None, new: Obj | None) -> None:
        self._policies.on_change(old, new)
        if old and not new:
            del self._pod_counts[key_of(old)]
        elif new and (not old or old["spec"] != new["spec"]):
            key = key_of(new)
            self._pod_counts[key] = Counter()
            self.queue.add(key)
            selector = Selector.of(new["spec"]["selector"])
            for pod_key in self._pod_labels.matching(new["metadata"]["namespace"], selector):
                self._count(key, self.informers.pods.objects[pod_key], +1)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and _is_counted(new):
            self._pod_labels.put(new.key, new.namespace, new.labels)
        elif old:
            self._pod_labels.discard(old.key)
        changed = set()
        for pod, delta in ((old, -1), (new, +1)):
            if pod and _is_counted(pod):
                for key in self._policies.selectors.matching(pod.namespace, pod.labels):
                    self._count(key, pod, delta)
                    changed.add(key)
        for key in self._policies.selectors.in_order(changed):
            self.queue.add(key)


def _is_counted(pod: Pod) -> bool:
    return bool(pod.node_name) and not pod.finished and not pod.terminating
