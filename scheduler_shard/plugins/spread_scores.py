"""The score of PodTopologySpread. Each node gets a cost for the matching pods in its domains, and the lowest cost wins.

A pod costs more when there are more domains. Upstream: scoreForCount and topologyNormalizingWeight.
"""

import math

import numpy as np
from msgspec import Struct

from scheduler_shard.cache.aggregates import Matching, Topology
from scheduler_shard.cache.arrays import SMALL_SCORE, Ints, Mask, Scores
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.interface import MAX_SCORE

#: With more zones or more groups of nodes than these, it is faster to score each node.
MAX_ZONES = 8
MAX_GROUPS = 24


class SoftColumns(Struct):
    """This is what the score needs of one soft constraint. It holds until a node changes."""

    matching: Matching
    max_skew: int
    #: This has the domain of each row, and the number of domains among all nodes.
    domains: Ints
    domain_count: int
    #: This is None if each node is a domain of its own.
    topology: Topology | None
    #: This is None if every node has the label.
    has_label: Mask | None


def spread_scores(soft: list[SoftColumns], nodes: Nodes) -> Scores | int:
    scores = score_each_group(soft[0], soft[1], nodes) if len(soft) == 2 else None
    return score_each_node(soft, nodes) if scores is None else scores


def score_each_node(soft: list[SoftColumns], nodes: Nodes) -> Scores | int:
    total = None
    for columns in soft:
        if columns.topology is None:
            cost = nodes.total(columns.matching) * math.log(len(nodes.rows) + 2)
            cost += columns.max_skew - 1.0
        else:
            domains = columns.domains[nodes.index]
            weight = math.log(_count_domains(domains, columns.domain_count) + 2)
            totals = nodes.domain_totals(columns.matching, columns.topology)
            cost = (totals * weight + (columns.max_skew - 1.0)).take(domains)
        if columns.has_label is not None:
            cost *= columns.has_label[nodes.index]
        if total is None:
            total = cost
        else:
            total += cost
    assert total is not None
    total += 0.5
    rounded: Ints = total.astype(np.int64)
    min_cost, max_cost = rounded.item(rounded.argmin()), rounded.item(rounded.argmax())
    if min_cost == max_cost:
        return MAX_SCORE
    # This is MAX_SCORE * (max_cost + min_cost - rounded) // max_cost, without any new array.
    rounded *= -MAX_SCORE
    rounded += MAX_SCORE * (max_cost + min_cost)
    rounded //= max_cost
    return rounded.astype(SMALL_SCORE)


def score_each_group(by_host: SoftColumns, by_zone: SoftColumns, nodes: Nodes) -> Scores | int | None:
    """Do what `score_each_node` does, for constraints like the default ones. Return None if that would not be faster.

    The nodes of one zone that have equally many matching pods form a group. They share one score.
    """
    topology = by_zone.topology
    if by_host.topology or by_host.has_label is not None or topology is None or topology.domains > MAX_ZONES + 1:
        return None
    width = topology.domains
    group_of = nodes.total(by_host.matching) * width
    group_of += by_zone.domains[nodes.index]
    groups = np.bincount(group_of).nonzero()[0].tolist()
    if len(groups) > MAX_GROUPS:
        return None

    in_zone = nodes.domain_totals(by_zone.matching, topology).tolist()
    host_weight = math.log(len(nodes.rows) + 2)
    zone_weight = math.log(len({group % width for group in groups}) + 2)
    costs = []
    for group in groups:
        cost = group // width * host_weight + (by_host.max_skew - 1)
        if zone := group % width:  # Domain 0 has the nodes without a zone.
            cost += in_zone[zone] * zone_weight + (by_zone.max_skew - 1)
        costs.append(int(cost + 0.5))
    min_cost, max_cost = min(costs), max(costs)
    if min_cost == max_cost:
        return MAX_SCORE
    scores = np.empty(groups[-1] + 1, SMALL_SCORE)
    for group, cost in zip(groups, costs, strict=True):
        scores[group] = MAX_SCORE * (max_cost + min_cost - cost) // max_cost
    return scores.take(group_of)


def _count_domains(domains: Ints, in_cluster: int) -> int:
    """Return the number of distinct values in `domains`, which is at most `in_cluster`."""
    # Fast path: the node order alternates between zones, so the first few nodes usually cover all domains.
    if len(set(domains[:16].tolist())) == in_cluster:
        return in_cluster
    return int(np.count_nonzero(np.bincount(domains)))
