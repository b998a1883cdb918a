"""Records the usage of each node over time, as frames. A frame lists only the nodes that changed."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from kube_model.objects import Obj
from kube_model.trace import NodeWritten

MAX_FRAMES = 240
#: In a cluster with more nodes than this, one cell of the map shows several nodes.
MAX_CELLS = 5000


#: This has the figures of one node, or their sums over several. map.js reads them by position, and a missing one is 0.
#: First come the numbers of nodes, and of those that are not Ready, are tainted or have a fault. Amounts follow.
NodeUsage = tuple[int, ...]
_NODES, _NOT_READY, _TAINTED, _WITH_FAULT = range(4)
_COUNTS = 4


class _Positions(NamedTuple):
    """Says where a NodeUsage has the amounts of one resource."""

    requested: int
    allocatable: int


class NodeMap:
    def __init__(self) -> None:
        self.zones: dict[str, str] = {}
        self._resources = {"cpu": _Positions(4, 7), "memory": _Positions(5, 8), "pods": _Positions(6, 9)}
        self._usage: dict[str, NodeUsage] = {}
        self._step_s = 0.001
        self._frames: list[tuple[float, dict[str, NodeUsage]]] = [(0.0, {})]

    def write(self, at: float, node: NodeWritten) -> None:
        self.zones[node.node] = node.zone
        usage = self._usage_with(node.node, node.allocatable)
        usage[_NODES] = 1
        usage[_NOT_READY] = 0 if node.ready else 1
        usage[_TAINTED] = 1 if node.taints else 0
        for resource, positions in self._resources.items():
            usage[positions.allocatable] = node.allocatable.get(resource, 0)
        self._set(at, node.node, usage)

    def set_fault(self, at: float, node: str, *, has_fault: bool) -> None:
        usage = self._usage_with(node, ())
        usage[_WITH_FAULT] = 1 if has_fault else 0
        self._set(at, node, usage)

    def remove(self, at: float, node: str) -> None:
        """Remove the node but keep its pods' requests, because its pods are deleted later."""
        usage = self._usage_with(node, ())
        for position in (*range(_COUNTS), *(positions.allocatable for positions in self._resources.values())):
            usage[position] = 0
        self._set(at, node, usage)

    def add_requests(self, at: float, node: str, requests: dict[str, int], sign: int) -> None:
        """Add one pod's requests to the node if `sign` is +1, or subtract them if it is -1."""
        usage = self._usage_with(node, requests)
        for resource, amount in (requests | {"pods": 1}).items():
            usage[self._resources[resource].requested] += sign * amount
        self._set(at, node, usage)

    def as_json(self) -> Obj:
        nodes_per_cell = max(1, math.ceil(len(self.zones) / MAX_CELLS))
        cells = self._cells(nodes_per_cell)
        cell_of = {node: index for index, (_, nodes) in enumerate(cells) for node in nodes}
        usage: dict[str, NodeUsage] = {}
        frames = []
        for at, changes in self._frames:
            usage |= changes
            changed_cells = []
            for index in sorted({cell_of[node] for node in changes if node in cell_of}):
                _, nodes = cells[index]
                columns = itertools.zip_longest(*(usage.get(node, ()) for node in nodes), fillvalue=0)
                changed_cells.append([index, *map(sum, columns)])
            frames.append([round(at, 6), changed_cells])
        labels = [[zone, f"{nodes[0]} to {nodes[-1]}" if len(nodes) > 1 else nodes[0]] for zone, nodes in cells]
        return {"nodesPerCell": nodes_per_cell, "resources": self._resources, "cells": labels, "frames": frames}

    def _cells(self, nodes_per_cell: int) -> list[tuple[str, list[str]]]:
        """Return the zone and the nodes of each cell."""
        by_zone = defaultdict(list)
        for node in sorted(self.zones, key=_natural_sort_key):
            by_zone[self.zones[node]].append(node)
        return [
            (zone, nodes[first : first + nodes_per_cell])
            for zone, nodes in sorted(by_zone.items())
            for first in range(0, len(nodes), nodes_per_cell)
        ]

    def _usage_with(self, node: str, resources: Iterable[str]) -> list[int]:
        """Return a copy of the node's usage that has a place for each known resource, and for each of `resources`."""
        length = _COUNTS + 2 * len(self._resources)
        for resource in resources:
            if resource not in self._resources:
                self._resources[resource] = _Positions(length, length + 1)
                length += 2
        usage = self._usage.get(node, ())
        return [*usage, *[0] * (length - len(usage))]

    def _set(self, at: float, node: str, usage: list[int]) -> None:
        new = tuple(usage)
        if new == self._usage.get(node):
            return
        self._usage[node] = new
        self._add_to_frames(at, {node: new})
        while len(self._frames) > MAX_FRAMES:
            self._step_s *= 2
            later_frames = self._frames[1:]
            del self._frames[1:]
            for frame in later_frames:
                self._add_to_frames(*frame)

    def _add_to_frames(self, at: float, changes: dict[str, NodeUsage]) -> None:
        """Add changes to the last frame or a new one. A frame has the time of its last change, so none shows early."""
        last_at, last_changes = self._frames[-1]
        if math.ceil(at / self._step_s) > math.ceil(last_at / self._step_s):
            self._frames.append((at, changes))
        else:
            last_changes |= changes
            self._frames[-1] = max(at, last_at), last_changes


def _natural_sort_key(name: str) -> list[tuple[int, str]]:
    """Return a key that sorts node-9 before node-10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"(\d+)", name)]
