"""The values that plugins return, and the two ways in which an attempt can fail."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from kube_model.pod import Pod
from scheduler_shard.cache.arrays import Array, Mask, Scores

#: Each plugin's weighted scores: an array with one score for each node, or one number for all nodes.
ScoresByPlugin = dict[str, Scores | int]
#: Preemption's candidates, by node name: the victims, and how many of them a PodDisruptionBudget protects.
VictimsByNode = dict[str, tuple[list[Pod], int]]


@dataclass(frozen=True)
class Rejection:
    """A plugin's reason for rejecting a pod or a node.

    Upstream, this is a Status with the code Unschedulable, or UnschedulableAndUnresolvable if preemption cannot help.
    """

    reason: str
    _: KW_ONLY
    preemption_helps: bool = True
    #: Further reasons that apply at the same time.
    also: tuple[str, ...] = ()


@dataclass(frozen=True)
class Wait:
    """A result of Permit. The pod stays assumed until it is allowed or rejected, or until `seconds` have passed."""

    seconds: float


class FilterResult(NamedTuple):
    """One Filter plugin's result for many nodes."""

    #: One code for each node. The node passes if its code is 0 or False.
    codes: Array
    #: Returns the rejection that any other code stands for.
    rejection: Callable[[int], Rejection]


def reject_nodes(*rules: tuple[Mask, Rejection]) -> FilterResult | None:
    """Build a FilterResult from (mask, rejection) pairs. A node gets the rejection of the first mask that has it."""
    if not rules:
        return None
    # A rule's code is its position, from 1. Earlier rules are written last, so that they win.
    codes: Array = rules[-1][0]
    if len(rules) > 1:
        codes = np.where(codes, len(rules), 0)
        for code in range(len(rules) - 1, 0, -1):
            codes = np.where(rules[code - 1][0], code, codes)
    return FilterResult(codes, lambda code: rules[code - 1][1])


class NodeTier(NamedTuple):
    """One group of nodes in the result of `Plugin.node_tiers`."""

    #: Selects the tier's rows of the cache. None means all nodes, and then a rejection counts as one from PreFilter.
    row_mask: Mask | None
    #: The pod as it would be placed on these nodes, or a Rejection if it may not use them.
    pod_or_rejection: Pod | Rejection


class Nomination(NamedTuple):
    """A result of PostFilter. Upstream: PostFilterResult."""

    #: The node on which room is being made. "" clears an earlier nomination, and None keeps it.
    node: str | None
    message: str = ""
    victims: Sequence[Pod] = ()


class SchedulerError(Exception):
    """An attempt failed with an error, and not because the pod does not fit. The pod is retried after a backoff."""


class Unschedulable(Exception):
    """No node fits, or Reserve or Permit rejected the pod. Upstream: FitError.

    The pod waits for an event that a queueing hint of `plugins` accepts. In a cluster without nodes, no plugin has
    run, and the pod is retried after a backoff.
    """

    def __init__(self, message: str, plugins: Sequence[str], nominated_node: str | None = None) -> None:
        super().__init__(message)
        self.plugins = plugins
        #: This has the same meaning as `Nomination.node`.
        self.nominated_node = nominated_node
