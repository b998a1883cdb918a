"""Shows many nodes to a user's plugin as NumPy columns, and reads the columns that the plugin returns."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from scheduler_shard.cache.aggregates import Requested
from scheduler_shard.cache.arrays import Array, Mask
from scheduler_shard.cache.views import Nodes
from scheduler_shard.framework.interface import MAX_SCORE
from scheduler_shard.framework.plugin_copies import PluginCopies
from scheduler_shard.framework.results import FilterResult, Rejection, reject_nodes


class ColumnsByName:
    """Gives a column for any name, as in `nodes.requested["cpu"]`.

    `read` never returns the cache's own memory. So a plugin can keep a column, and cannot change the cache with it.
    """

    __slots__ = ("_read",)

    def __init__(self, read: Callable[[str], Array]) -> None:
        self._read = read

    def __getitem__(self, name: str) -> Array:
        if not isinstance(name, str):
            raise TypeError(f'{name!r} is not a name. Ask for one column, as in nodes.requested["cpu"].')
        return _read_only(self._read(name))

    def __contains__(self, name: object) -> NoReturn:
        raise TypeError('the columns cannot be searched. Ask for one, as in nodes.labels["disk"] != None.')

    def get(self, name: str) -> Array:
        """Return `self[name]`. A rule for one node often calls `get`, and reads the same for columns."""
        return self[name]


class NodeColumns:
    """Many nodes, as the scheduler's cache has them. Each column is a read-only array with one item for each node.

    This object is valid only during the call that receives it.
    """

    __slots__ = ("_copies", "_nodes")

    def __init__(self, nodes: Nodes, copies: PluginCopies) -> None:
        self._nodes = nodes
        self._copies = copies

    def __len__(self) -> int:
        return len(self._nodes.rows)

    @property
    def names(self) -> Array:
        """Return the names of the nodes."""
        table = self._nodes.table
        column = table.derived(("names",), lambda: np.array(table.names, object))
        return _read_only(column[self._nodes.rows])

    @property
    def labels(self) -> ColumnsByName:
        """Return the values of each label. A node that lacks the label has None."""
        return ColumnsByName(self._label)

    @property
    def allocatable(self) -> ColumnsByName:
        """Return the allocatable amounts of each resource. A node that lacks the resource has 0."""
        return ColumnsByName(self._allocatable)

    @property
    def requested(self) -> ColumnsByName:
        """Return the sums of the requests of the bound and assumed pods, for each resource."""
        return ColumnsByName(self._requested)

    @property
    def state(self) -> Any:
        """Return what the plugin's `node_state` gives for each node, as an array, or as a dict of arrays."""
        if self._copies.states is None:
            raise AttributeError("the nodes have no state, because the plugin has no method node_state(node). Add it.")
        state = self._copies.states.of_nodes(self._nodes)
        if isinstance(state, dict):
            return {key: _read_only(column) for key, column in state.items()}
        return _read_only(state)

    def _label(self, key: str) -> Array:
        table = self._nodes.table

        def read_values() -> Array:
            label = table.label(key)
            return _read_only(np.array(list(label.code_of), object)[label.codes])

        # Each plugin has its own column, which is replaced and never changed. So a slice of it needs no copy.
        return table.derived((self._copies, key), read_values)[self._nodes.index]

    def _allocatable(self, resource: str) -> Array:
        return self._nodes.table.allocatable(resource)[self._nodes.index].copy()

    def _requested(self, resource: str) -> Array:
        return self._nodes.total(Requested(resource)).copy()

    def __repr__(self) -> str:
        return f"<NodeColumns of {len(self)} nodes>"


def read_filter_result(result: Any, count: int, default_rejection: Rejection) -> FilterResult | None:
    """Convert what `filter_nodes` returned for `count` nodes. Raise TypeError if it has none of the allowed forms."""
    if result is None:
        return None
    if isinstance(result, Rejection):
        return reject_nodes((np.ones(count, bool), result))
    if _is_rule(result):
        rules = [result]
    elif isinstance(result, list | tuple) and all(map(_is_rule, result)):
        rules = list(result)
    else:
        rules = [(result, default_rejection)]
    rejecting = []
    for passes, rejection in rules:
        mask = _as_mask(passes, count)
        if count and not mask.item(mask.argmin()):  # On small arrays, argmin is faster than all.
            rejecting.append((~mask, rejection))
    return reject_nodes(*rejecting) if rejecting else None


def read_numbers(result: Any, count: int) -> Array:
    """Return what `score_nodes` returned as one number for each of `count` nodes, or raise TypeError."""
    scores = _as_array(result)
    if scores.dtype.kind not in "biuf" or scores.shape not in ((count,), ()):
        raise TypeError(f"it returned {_describe(result)}, but must return one number for each of the {count} nodes")
    return scores if scores.shape else np.full(count, scores)


def read_scores(result: Any, nodes: Nodes) -> Array:
    """Do the same as `read_numbers`, and raise ValueError if a score is out of range."""
    numbers = read_numbers(result, len(nodes.rows))
    # These two find a NaN too, and on small arrays they are faster than min and max.
    for position in (numbers.argmin(), numbers.argmax()):
        if not 0 <= numbers.item(position) <= MAX_SCORE:
            raise score_out_of_range(nodes.names()[position], numbers.item(position))
    return numbers


def score_out_of_range(node: str, score: object) -> ValueError:
    return ValueError(f"{node} got {score!r}, but scores must end up from 0 to {MAX_SCORE}")


def _is_rule(value: Any) -> bool:
    if not isinstance(value, tuple) or len(value) != 2:
        return False
    if isinstance(value[1], str):
        raise TypeError(f"it returned the reason as text. Return (passes, Rejection({value[1]!r:.80}))")
    return isinstance(value[1], Rejection)


def _as_array(result: Any) -> Array:
    """Convert a plugin's result. A plain Python value stands for all nodes, but a single NumPy value is a mistake."""
    if type(result) is np.ndarray:
        return result
    if isinstance(result, np.generic):
        raise TypeError(
            f"it returned the single value {result!r}, and not one for each node. "
            "A function such as any or sum needs axis=1, or it combines all nodes"
        )
    if np.ma.is_masked(result):
        raise TypeError("it returned a masked array. Give the masked nodes a value, with .filled(0)")
    return np.asarray(result)


def _as_mask(passes: Any, count: int) -> Mask:
    mask = _as_array(passes)
    if mask.dtype != bool or mask.shape not in ((count,), ()):
        raise TypeError(
            f"it returned {_describe(passes)}, but must return True or False for each of the {count} nodes. "
            "To give a reason, return (passes, Rejection(reason))"
        )
    return mask if mask.shape else np.full(count, mask)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    return f"{value!r:.80}"


def _read_only(array: Array) -> Array:
    array.setflags(write=False)
    return array
