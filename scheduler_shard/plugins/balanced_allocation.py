import numpy as np

from kube_model.objects import Obj
from kube_model.pod import Pod
from kube_model.quantity import Resources
from scheduler_shard.cache.aggregates import Requested
from scheduler_shard.cache.arrays import SMALL_SCORE, Scores
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import MAX_SCORE, Plugin
from scheduler_shard.plugins.node_resources_fit import DEFAULT_RESOURCES, scored_resources


class NodeResourcesBalancedAllocation(Plugin):
    """This plugin favours nodes whose resources would be about equally used after the pod is added.

    Upstream: noderesources.BalancedAllocation.
    """

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._resources = args.get("resources") or DEFAULT_RESOURCES
        self._names = {resource["name"] for resource in self._resources} - {"pods"}

    def score(self, pod: Pod, nodes: Nodes) -> Scores | None:
        requests = pod.requests
        if self._names.isdisjoint(requests):
            return None
        return nodes.memoize((self, *requests.items()), self._score, requests)

    def _score(self, requests: Resources, nodes: Nodes) -> Scores:
        """Score each node by the standard deviation of its used fractions. Upstream: balancedResourceScorer."""
        resources = scored_resources(self._resources, requests)
        # These arrays have one row for each resource and one column for each node.
        allocatable = np.array([nodes.allocatable(name) for name, _, _ in resources])
        requested = np.array([nodes.total(Requested(name)) + request for name, _, request in resources])
        present = allocatable > 0
        fractions = np.minimum(1, requested / np.maximum(allocatable, 1))
        # Kubernetes has a separate formula for two resources, and it rounds differently from the general formula.
        if len(resources) == 2:
            deviation = np.abs((fractions[0] - fractions[1]) / 2) * (present[0] & present[1])
        else:
            count = np.maximum(present.sum(0), 1)
            gap = fractions.max(0, where=present, initial=0) - fractions.min(0, where=present, initial=1)
            mean = fractions.sum(0, where=present) / count
            variance = ((fractions - mean) ** 2).sum(0, where=present) / count
            deviation = np.where(count == 2, gap / 2, np.sqrt(variance))
        scores: Scores = ((1 - deviation) * MAX_SCORE).astype(SMALL_SCORE)
        return scores
