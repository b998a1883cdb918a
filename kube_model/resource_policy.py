"""A ResourcePolicy gives a workload an ordered list of node subsets. It is a vendor's add-on to Kubernetes."""

import math
from fractions import Fraction
from typing import NamedTuple

from kube_model.label_index import SelectorIndex
from kube_model.objects import Obj, key_of
from kube_model.pod import Pod
from kube_model.selectors import NodeSelector, NodeTerm, Requirement, Selector

RESOURCE_POLICY = "ResourcePolicy.scheduling.vke.volcengine.com"
#: A pod gets this label and these annotations when it is bound. Later edits to the policy do not change them.
SUBSET_LABEL = "resourcepolicy.schedlab/subset"
POLICY_ANNOTATION = "resourcepolicy.schedlab/policy-uid"
ORDER_ANNOTATION = "resourcepolicy.schedlab/order"


class Subset(NamedTuple):
    name: str
    nodes: NodeSelector
    tolerations: list[Obj]
    max_replicas: int | None
    ratio: Fraction | None
    #: If this is true, a pod that does not fit in this subset may try the next subset.
    allows_next_subset: bool

    def cap(self, selected_pods: int) -> int | None:
        """Return the maximum number of pods in this subset when the policy selects `selected_pods` pods, or None.

        A ratio rounds up. Otherwise the last pod could have no subset to go to.
        """
        share = None if self.ratio is None else math.ceil(self.ratio * selected_pods)
        return min((cap for cap in (self.max_replicas, share) if cap is not None), default=None)


def subsets_of(policy: Obj) -> list[Subset]:
    spec = policy["spec"]
    return [
        Subset(
            name=raw["name"],
            nodes=NodeSelector([NodeTerm(Selector(map(Requirement.parse, raw.get("nodeSelectorTerm", ()))))]),
            tolerations=raw.get("tolerations", []),
            max_replicas=raw.get("maxReplicas"),
            ratio=Fraction(str(raw["maxReplicasRatio"])) if "maxReplicasRatio" in raw else None,
            allows_next_subset=(spec | raw).get("whenNotReachMax") != "DoNotSchedule",
        )
        for raw in spec["subsets"]
    ]


def selects(policy: Obj, namespace: str, labels: Obj) -> bool:
    """Return whether `policy` applies to a pod with this namespace and these labels."""
    return bool(policy["metadata"]["namespace"] == namespace and policy["spec"]["selector"].items() <= labels.items())


class PolicyIndex:
    """This index finds the policies that select a pod."""

    def __init__(self) -> None:
        self.by_key: dict[str, Obj] = {}
        self.selectors = SelectorIndex[str]()

    def policy_for(self, pod: Pod) -> Obj | None:
        """Return the policy that selects `pod`, or None. If several do, return the first by name."""
        keys = self.selectors.matching(pod.namespace, pod.labels)
        return self.by_key[min(keys)] if keys else None

    def on_change(self, old: Obj | None, new: Obj | None) -> None:
        if new:
            self.by_key[key_of(new)] = new
            if old is None or old["spec"] != new["spec"]:
                self.selectors.put(key_of(new), new["metadata"]["namespace"], Selector.of(new["spec"]["selector"]))
        elif old:
            del self.by_key[key_of(old)]
            self.selectors.discard(key_of(old))


def subset_rank(pod: Pod, policy: Obj) -> float:
    """Return the index of the subset that `pod` was placed in, or infinity if `policy` did not place the pod."""
    order = pod.annotations.get(ORDER_ANNOTATION, "")
    if order.isdecimal() and pod.annotations.get(POLICY_ANNOTATION) == policy["metadata"]["uid"]:
        return int(order)
    return math.inf
