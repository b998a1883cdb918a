"""Keeps each ResourcePolicy's status.

The scheduler does its placing, and the ReplicaSet controller its scaling down.
"""

from collections import Counter

from controllers_fake.base import Controller, Shared
from kube_model.objects import Obj, key_of
from kube_model.pod import Pod
from kube_model.resource_policy import RESOURCE_POLICY, SUBSET_LABEL, selects, subsets_of


class ResourcePolicyController(Controller):
    name = "resourcepolicy-controller"

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._policies = shared.informer(RESOURCE_POLICY).objects
        #: For each policy, its placed pods by their subset's name, or by their node if they have no subset of it.
        self._placed: dict[str, Counter[tuple[str, str]]] = {}
        shared.subscribe(RESOURCE_POLICY, self._on_policy)
        shared.pods.subscribe(self._on_pod)

    async def sync(self, key: str) -> None:
        if (policy := self._policies.get(key)) is None:
            return
        subsets, counts = subsets_of(policy), Counter[str]()
        for (name, node_name), count in self._placed[key].items():
            node = self.shared.nodes.objects.get(node_name)
            counts[
                name or next((each.name for each in subsets if node and each.nodes.matches(node.name, node.labels)), "")
            ] += count
        statuses = [
            {
                "name": each.name,
                "missingReplicas": "-"
                if each.max_replicas is None
                else str(max(0, each.max_replicas - counts[each.name])),
            }
            for each in subsets
        ]
        await self.write_status(policy, {"policyStatuses": statuses})

    def _count(self, policy: Obj, pod: Pod | None, sign: int) -> None:
        if (
            pod
            and pod.node_name
            and not pod.finished
            and not pod.terminating
            and selects(policy, pod.namespace, pod.labels)
        ):
            name = pod.labels.get(SUBSET_LABEL, "")
            current = any(subset["name"] == name for subset in policy["spec"]["subsets"])
            self._placed[key_of(policy)][(name, "") if current else ("", pod.node_name)] += sign
            self.queue.add(key_of(policy))

    def _on_policy(self, old: Obj | None, new: Obj | None) -> None:
        if old and not new:
            del self._placed[key_of(old)]
        elif new and (not old or old["spec"] != new["spec"]):
            self._placed[key_of(new)] = Counter()
            self.queue.add(key_of(new))
            for pod in self.shared.pods.objects.values():
                self._count(new, pod, +1)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        for policy in self._policies.values():
            self._count(policy, old, -1)
            self._count(policy, new, +1)
