"""The nodes, stored as columns. Nothing in this file depends on pods."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct

from kube_model.node import Node
from kube_model.objects import annotations_of
from kube_model.selectors import NodeSelector, NodeTerm, Requirement
from scheduler_shard.cache.aggregates import Topology
from scheduler_shard.cache.arrays import Array, Ints, Mask, evict_if_full, grown

T = TypeVar("T")
V = TypeVar("V", bound=Hashable)

_MISSING: Any = object()


class Categories(Generic[V]):
    """A column of values that repeat, such as one label's values. Each row holds a code, and code 0 means None."""

    def __init__(self, read: Callable[[Node], V | None], size: int) -> None:
        self.codes: Ints = np.zeros(size, np.int64)
        self.code_of: dict[V | None, int] = {None: 0}
        self._read = read

    def write(self, row: int, node: Node | None) -> None:
        value = self._read(node) if node else None
        self.codes[row] = self.code_of.setdefault(value, len(self.code_of))

    def map(self, function: Callable[[V | None], int]) -> Ints:
        """Apply a function once to each distinct value, and return the result for every row."""
        results: Ints = np.array([function(value) for value in self.code_of], np.int64)
        return results[self.codes]


class Image(Struct):
    """A container image that some nodes have."""

    #: The size in bytes, as reported by the first node that had the image.
    size: int
    #: Whether each row has the image.
    on: Mask
    #: The number of nodes that have the image.
    nodes: int = 0


def scheduling_properties(node: Node) -> tuple[object, ...]:
    """Return everything about a node that can make a filter reject it."""
    return node.labels, node.taints, node.unschedulable, node.allocatable, node.conditions, annotations_of(node.raw)


def _is_restricted(node: Node | None) -> bool:
    return node is not None and (node.unschedulable or bool(node.taints))


class NodeTable:
    """Gives each node a row. The node keeps its row while the cache has the node, or any pod that names it."""

    def __init__(self) -> None:
        #: The length of every column. It includes rows that are not in use.
        self.row_count = 64
        #: The node name of each row.
        self.names: list[str] = []
        #: The node of each row, or None if the row is free or if only pods name that node.
        self.nodes: list[Node | None] = []
        self.row_of: dict[str, int] = {}
        #: Whether each row has a node.
        self.present: Mask = np.zeros(self.row_count, bool)
        #: The number of nodes.
        self.count = 0
        #: The number of nodes that have a taint or are cordoned. It is often 0, which saves the filters their work.
        self.restricted_count = 0
        #: This rises with each change to the rows or to a scheduling property.
        self.version = 0
        self.images: dict[str, Image] = {}
        self._free_rows: list[int] = []
        self._rows_by_zone: dict[tuple[str, str], dict[int, None]] = {}
        self._allocatable: dict[str, Ints] = {}
        self._categories: dict[Hashable, Categories[Any]] = {}
        self._derived: dict[Hashable, Any] = {}
        self._order: Ints | None = None
        #: This is `_order` if that is 0, 1, 2 and so on. Otherwise it is None.
        self._consecutive: Ints | None = None

    def row_for(self, name: str) -> int:
        """Return the row of the node with this name, and allocate one if it has none."""
        if name not in self.row_of:
            if not self._free_rows:
                self._append_row()
            row = self._free_rows.pop()
            self.row_of[name] = row
            self.names[row] = name
        return self.row_of[name]

    def free_row(self, row: int) -> None:
        del self.row_of[self.names[row]]
        self._free_rows.append(row)

    def write(self, row: int, node: Node | None) -> bool:
        """Store the node in its row and update every column. None clears the row.

        Return whether a scheduling property has changed.
        """
        old = self.nodes[row]
        self.nodes[row] = node
        self.present[row] = node is not None
        if node and not old:
            self.count += 1
        elif old and not node:
            self.count -= 1
        self._index_images(row, old.images if old else {}, node.images if node else {})
        if old and node and scheduling_properties(old) == scheduling_properties(node):
            return False
        self.restricted_count += _is_restricted(node) - _is_restricted(old)
        if not old or not node or old.zone != node.zone:
            self._move_between_zones(row, old, node)
        for resource, column in self._allocatable.items():
            column[row] = node.allocatable.get(resource, 0) if node else 0
        for categories in self._categories.values():
            categories.write(row, node)
        self._derived.clear()
        self.version += 1
        return True

    @property
    def order(self) -> Ints:
        """Return the rows in search order, which takes one node from each zone in turn. Upstream: nodeTree.list."""
        if self._order is None:
            zones = [np.fromiter(rows, np.int64) for rows in self._rows_by_zone.values()] or [np.zeros(0, np.int64)]
            # Sort the rows by their rank within their zone.
            ranks = np.concatenate([np.arange(len(rows)) for rows in zones])
            self._order = np.concatenate(zones)[np.argsort(ranks, kind="stable")]
            self._consecutive = self._order if np.array_equal(self._order, np.arange(self.count)) else None
        return self._order

    def index_for(self, rows: Ints) -> Ints | slice:
        """Return an index that selects these rows from a column. It is a slice if possible, which avoids a copy."""
        # `base` is the array that `rows` is a slice of.
        if self._consecutive is not None and rows.base is self._consecutive and (count := len(rows)):
            first = rows.item(0)
            return slice(first, first + count)
        return rows

    def rows_of(self, names: Iterable[str]) -> Ints:
        """Return the rows of the named nodes. Skip the nodes that the table does not have."""
        rows = np.array([self.row_of[name] for name in names if name in self.row_of], np.int64)
        return rows[self.present[rows]]

    def allocatable(self, resource: str) -> Ints:
        """Return the column of each node's allocatable amount of the resource."""
        if resource not in self._allocatable:
            values = [node.allocatable.get(resource, 0) if node else 0 for node in self.nodes]
            self._allocatable[resource] = grown(np.array(values, np.int64), self.row_count)
        return self._allocatable[resource]

    def categories(self, key: Hashable, read: Callable[[Node], V | None]) -> Categories[V]:
        """Return the column of `read(node)`. It is built on the first use of `key`, and kept up to date after that.

        `read` may use only the node's name and its scheduling properties.
        """
        if key not in self._categories:
            categories = Categories(read, self.row_count)
            self._categories[key] = categories
            for row, node in enumerate(self.nodes):
                categories.write(row, node)
        return self._categories[key]

    def label(self, key: str) -> Categories[str]:
        """Return the column of each node's value for this label key."""
        return self.categories(key, lambda node: node.labels.get(key))

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, which may read only the nodes. It is memoized until a scheduling property changes."""
        try:
            value: T = self._derived[key]
        except KeyError:
            value = compute()
            evict_if_full(self._derived, self.row_count)
            self._derived[key] = value
        return value

    def derived_unless_zero(self, key: Hashable, compute: Callable[..., Array], *arguments: Any) -> Array | None:
        """Return the column `compute(*arguments)`, memoized as in `derived`, or None if it is 0 for every node.

        None is the usual case, and it lets the caller skip its work.
        """
        memoized: Array | None = self._derived.get(key, _MISSING)
        if memoized is not _MISSING:
            return memoized
        column = compute(*arguments)
        return self.derived(key, lambda: column if column[self.present].any() else None)

    def topology(self, key: str) -> Topology:
        """Return all nodes, grouped by their value for this label key."""

        def group() -> Topology:
            column = self.label(key)
            return Topology(key, column.codes.copy(), len(column.code_of))

        return self.derived(("topology", key), group)

    def first_by_name(self, rows: Ints) -> int:
        """Return the position in `rows` of the node with the smallest name."""
        ranks = self.derived(("name ranks",), lambda: np.argsort(np.argsort(self.names)))
        return int(ranks[rows].argmin())

    def matching(self, selector: NodeSelector) -> Mask:
        """Return the mask of the nodes that match any term of the selector."""

        def compute() -> Mask:
            mask = np.zeros(self.row_count, bool)
            for term in selector:
                mask |= self.matching_term(term)
            return mask

        return self.derived(("matching", selector), compute)

    def matching_term(self, term: NodeTerm) -> Mask:
        """Return the mask of the nodes that meet every requirement of the term."""
        mask = self.present.copy()
        for requirement in term.labels:
            mask &= _accepted(self.label(requirement.key), requirement)
        for requirement in term.names:
            mask &= _accepted(self.categories(("name",), lambda node: node.name), requirement)
        return mask

    def _append_row(self) -> None:
        """Add a free row, and grow every column if the table is full."""
        if len(self.nodes) == self.row_count:
            self.row_count += self.row_count // 2
            self.present = grown(self.present, self.row_count)
            self._allocatable = {
                resource: grown(column, self.row_count) for resource, column in self._allocatable.items()
            }
            for image in self.images.values():
                image.on = grown(image.on, self.row_count)
            for categories in self._categories.values():
                categories.codes = grown(categories.codes, self.row_count)
            self._derived.clear()
        self.version += 1
        self._free_rows.append(len(self.nodes))
        self.nodes.append(None)
        self.names.append("")

    def _index_images(self, row: int, old: dict[str, int], new: dict[str, int]) -> None:
        """Update `images` for a node whose images, given as sizes by name, changed from `old` to `new`."""
        if old == new:
            return
        for name in old.keys() ^ new.keys():
            if name not in self.images:
                self.images[name] = Image(new[name], np.zeros(self.row_count, bool))
            image = self.images[name]
            image.on[row] = name in new
            image.nodes += 1 if name in new else -1
            if not image.nodes:
                del self.images[name]

    def _move_between_zones(self, row: int, old: Node | None, new: Node | None) -> None:
        if old:
            del self._rows_by_zone[old.zone][row]
            if not self._rows_by_zone[old.zone]:
                del self._rows_by_zone[old.zone]
        if new:
            self._rows_by_zone.setdefault(new.zone, {})[row] = None
        self._order = None


def _accepted(column: Categories[str], requirement: Requirement) -> Mask:
    """Return the mask of the rows whose value in the column meets the requirement."""
    if requirement.operator in ("Gt", "Lt"):
        return column.map(requirement.accepts) > 0
    # The other operators give one answer for all values that they do not list, so only the listed values are tested.
    # That saves time for a label such as the host name, where each node has its own value.
    accepted = np.full(len(column.code_of), requirement.operator in ("NotIn", "Exists"))
    for value in (None, *requirement.values):
        if value in column.code_of:
            accepted[column.code_of[value]] = requirement.accepts(value)
    return accepted[column.codes]
