import itertools
from functools import partial

import numpy as np

from kube_model.node import Node
from kube_model.objects import EMPTY, Obj, dig
from kube_model.pod import Pod
from kube_model.quantity import Resources, format_for_people
from kube_model.resources import is_extended
from scheduler_shard.cache.aggregates import PodMetric, Requested
from scheduler_shard.cache.arrays import SMALL_SCORE, Array, Ints, Scores
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import MAX_SCORE, PLACED_POD, QUEUED_POD_UPDATE, ClusterEvent, Plugin
from scheduler_shard.framework.results import FilterResult, Rejection

DEFAULT_RESOURCES: list[Obj] = [{"name": "cpu"}, {"name": "memory"}]
#: In a node's filter code, this bit says that the pod would not fit even if the node were empty.
EXCEEDS_ALLOCATABLE = 1
#: Each insufficient resource has one of the higher bits. The resources from this index on share the last bit.
MAX_RESOURCE_INDEX = 60

#: These are (resource, amount) pairs. Unlike a dict, they can be a cache key.
Amounts = tuple[tuple[str, int], ...]


def scored_resources(configured: list[Obj] | None, requests: Resources) -> list[tuple[str, int, int]]:
    """Return (name, weight, request) for each configured resource that counts in the pod's score.

    CPU, memory and ephemeral storage always count. Any other resource counts only if the pod requests it.
    """
    return [
        (name, resource.get("weight") or 1, requests.get(name, 0))
        for resource in configured or DEFAULT_RESOURCES
        if (name := resource["name"]) in ("cpu", "memory", "ephemeral-storage")
        or (name != "pods" and requests.get(name))
    ]


class NonZeroRequested(PodMetric, frozen=True, cache_hash=True):
    """This metric sums requests. A container with no request counts as a small one, so that such pods spread too."""

    resource: str

    def value(self, pod: Pod) -> int:
        if pod.spec.raw.get("resources") and self.resource in pod.requests:
            return pod.requests[self.resource]
        return pod.counted_spec.non_zero_requests.get(self.resource, 0)


class NodeResourcesFit(Plugin):
    """This plugin rejects nodes that lack room for the pod's requests, and scores nodes by how full they are.

    Only requests count. The real usage of the pods does not. Upstream: noderesources.Fit.
    """

    events_to_register = (PLACED_POD, "Node", QUEUED_POD_UPDATE)
    requeues_on_any_taint_change = True

    def __init__(self, handle: Handle, args: Obj) -> None:
        super().__init__(handle, args)
        self._ignored = {*args.get("ignoredResources", ())}
        self._ignored_groups = {*args.get("ignoredResourceGroups", ())}
        strategy = args.get("scoringStrategy", EMPTY)
        self._resources = strategy.get("resources")
        self._strategy = strategy.get("type", "LeastAllocated")
        self._score_by_utilization = _broken_linear_scores(
            dig(strategy, "requestedToCapacityRatio", "shape", default=[])
        )

    def filter(self, pod: Pod, nodes: Nodes) -> FilterResult | None:
        requests = self._checked_requests(pod)
        codes = nodes.memoize(requests, _insufficient_resources, requests)
        has_rejections = codes.size and codes.item(codes.argmax())  # On small arrays, argmax is faster than any.
        return FilterResult(codes, partial(_rejection, requests)) if has_rejections else None

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        requests = pod.spec.non_zero_requests
        return nodes.memoize((self, *requests.items()), self._score, requests)

    def queueing_hint(self, pod: Pod, event: ClusterEvent) -> bool:
        """Return whether the pod has shrunk, another has freed what it requests, or a node may now be large enough.

        Upstream: isSchedulableAfterPodEvent and isSchedulableAfterNodeChange.
        """
        kind, old, new = event
        if kind == "Node":
            return new is not None and _node_change_may_help(pod.requests, old, new)
        if old is None or new is None:
            return new is None
        shrunk = [resource for resource, amount in old.requests.items() if new.requests.get(resource, 0) < amount]
        return any(kind == QUEUED_POD_UPDATE or resource in pod.requests for resource in shrunk)

    def explain(self, pod: Pod, node: NodeView, rejection: Rejection) -> str:
        parts = []
        for resource, amount in self._checked_requests(pod):
            total = node.allocatable.get(resource, 0)
            free = max(0, total - node.requested.get(resource, 0))
            if amount <= free:
                continue
            if resource == "pods":
                parts.append(f"has its limit of {total} pods")
                continue
            request_text = f"requests {format_for_people(resource, amount)} {'CPU' if resource == 'cpu' else resource}"
            if total:
                parts.append(
                    f"{request_text}, {format_for_people(resource, free)} free of {format_for_people(resource, total)}"
                )
            else:
                parts.append(f"{request_text}, the node has none")
        return "; ".join(parts)

    def _checked_requests(self, pod: Pod) -> Amounts:
        """Return the pod's requests, without the extended resources that the configuration ignores."""
        if not self._ignored and not self._ignored_groups:
            return tuple(pod.requests.items())
        return tuple(
            (name, amount)
            for name, amount in pod.requests.items()
            if not (is_extended(name) and (name in self._ignored or name.partition("/")[0] in self._ignored_groups))
        )

    def _score(self, requests: Resources, nodes: Nodes) -> Scores:
        """Return each node's weighted mean score over the resources that it has. Upstream: resourceAllocationScorer."""
        uses_ratio = self._strategy == "RequestedToCapacityRatio"
        score_sum, weight_sum = np.zeros((2, len(nodes)), np.int64)
        for resource, weight, request in scored_resources(self._resources, requests):
            allocatable = nodes.allocatable(resource)
            metric = NonZeroRequested(resource) if resource in ("cpu", "memory") else Requested(resource)
            requested = np.minimum(nodes.total(metric) + request, allocatable)
            counted = allocatable > 0
            scored_amount = allocatable - requested if self._strategy == "LeastAllocated" else requested
            score = MAX_SCORE * scored_amount // np.maximum(allocatable, 1)
            if uses_ratio:
                score = self._score_by_utilization[score] * counted
                counted = score > 0
            score_sum += weight * score
            weight_sum += weight * counted
        weight_sum = np.maximum(weight_sum, 1)
        # RequestedToCapacityRatio rounds to the nearest integer. The other strategies round down.
        mean: Ints = (2 * score_sum + weight_sum) // (2 * weight_sum) if uses_ratio else score_sum // weight_sum
        return mean.astype(SMALL_SCORE)


def _insufficient_resources(requests: Amounts, nodes: Nodes) -> Array:
    """Return each node's filter code, which has a bit for each resource that it lacks. Upstream: fitsRequest."""
    codes = np.zeros(len(nodes), np.int64)
    for index, (resource, amount) in enumerate(requests):
        allocatable = nodes.allocatable(resource)
        free = allocatable - nodes.total(Requested(resource))
        codes |= (free < amount) * (2 << min(index, MAX_RESOURCE_INDEX))
        if resource != "pods":
            codes |= allocatable < amount  # This sets the lowest bit, EXCEEDS_ALLOCATABLE.
    return codes.astype(np.int8) if len(requests) < 7 else codes  # Small items are faster to search.


def _rejection(requests: Amounts, code: int) -> Rejection:
    """Return the rejection that a code from `_insufficient_resources` stands for."""
    lacking = [resource for index, (resource, _) in enumerate(requests) if code & (2 << min(index, MAX_RESOURCE_INDEX))]
    first, *rest = ["Too many pods" if resource == "pods" else f"Insufficient {resource}" for resource in lacking]
    return Rejection(first, also=tuple(rest), preemption_helps=not code & EXCEEDS_ALLOCATABLE)


def _node_change_may_help(requests: Resources, old: Node | None, new: Node) -> bool:
    """Return whether the node could hold the requests if it were empty, and is new or has more of one of them.

    As in Kubernetes, the resources that the configuration ignores count here.
    """
    if any(new.allocatable.get(resource, 0) < amount for resource, amount in requests.items()):
        return False
    return old is None or any(new.allocatable[resource] > old.allocatable.get(resource, 0) for resource in requests)


def _broken_linear_scores(shape: list[Obj]) -> Ints:
    """Return the score for each utilization from 0 to 100 percent. Upstream: BuildBrokenLinearFunction.

    The function is a straight line between each two points of `shape`, and is constant beyond the first and the last.
    """
    points = [(point.get("utilization", 0), point.get("score", 0) * 10) for point in shape] or [(0, 0)]
    scores = np.full(101, points[-1][1])
    scores[: points[0][0] + 1] = points[0][1]
    for (left, left_score), (right, right_score) in itertools.pairwise(points):
        for utilization in range(left + 1, right + 1):
            scores[utilization] = left_score + int((right_score - left_score) * (utilization - left) / (right - left))
    return scores
