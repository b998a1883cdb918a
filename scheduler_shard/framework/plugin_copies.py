"""Makes the copies of pods and nodes that a user's plugin gets.

The scheduler shares its objects with the parse caches, and on the sim runtime with the API server's store too.
A plugin therefore gets copies, which it may change freely. The large parts are copied only when they are first read.
That is safe because the scheduler never changes an object in place.
"""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from kube_model.node import Node
from kube_model.objects import Obj
from kube_model.pod import Pod, PodSpec
from scheduler_shard.cache.node_state import NodeStates
from scheduler_shard.cache.views import Nodes, NodeView
from scheduler_shard.framework.handle import Handle
from scheduler_shard.framework.interface import ClusterEvent

#: A table of copies is not searched for pods that are gone until it has this many entries.
MIN_SIZE_TO_PRUNE = 32
_IMMUTABLE = frozenset([str, int, bool, bytes])


class PluginCopies:
    """Holds the copies of one plugin. Each version of a pod has one copy, so a plugin can use pods as dict keys."""

    def __init__(self, handle: Handle, node_state: Callable[[NodeView], Any] | None) -> None:
        self._handle = handle
        self._node_state = node_state
        #: Every copy that still exists, by the id of its original. A copy keeps its original alive.
        self._pods: WeakValueDictionary[int, _PodCopy] = WeakValueDictionary()
        #: These keep the latest copies alive. They are two tables, because the cache can have a newer version of a pod
        #: whose binding cycle has not ended.
        self._pods_to_schedule = _LatestCopies(handle)
        self._placed_pods = _LatestCopies(handle)
        #: For each row of the cache, the node whose `raw` the plugin last read, and the copy.
        self._raw_nodes: dict[int, tuple[Node, Obj]] = {}
        #: The queue asks about one event for many pods in a row, so the last event is kept with its copy.
        self._last_event: tuple[ClusterEvent, ClusterEvent] | None = None

    @cached_property
    def states(self) -> NodeStates | None:
        """Return the plugin's state of each node, if it has one. The cache is followed only from the first use."""
        node_state = self._node_state
        if node_state is None:
            return None

        def compute(nodes: Nodes, position: int) -> Any:
            return _copy_state(node_state(NodeViewCopy(nodes, position, self)))

        return NodeStates(self._handle.cache, compute)

    def pod(self, pod: Pod) -> Pod:
        """Return the copy of a pod that is queued or in an attempt."""
        return self._kept_copy(pod, self._pods_to_schedule)

    def placed_pods(self, pods: list[Pod]) -> list[Pod]:
        """Return the copies of the pods on a node."""
        return [self._kept_copy(pod, self._placed_pods) for pod in pods]

    def node_views(self, nodes: Nodes) -> list[NodeView]:
        return [NodeViewCopy(nodes, position, self) for position in range(len(nodes))]

    def raw_node(self, row: int, node: Node) -> Obj:
        """Return the copy of `node.raw`. A filter may read it for every pod, so each version is copied once."""
        kept = self._raw_nodes.get(row)
        if kept is None or kept[0] is not node:
            kept = self._raw_nodes[row] = node, _copy_json(node.raw)
        return kept[1]

    def event(self, event: ClusterEvent) -> ClusterEvent:
        """Return the copy of an event about a pod or a node."""
        if self._last_event is None or self._last_event[0] is not event:
            copied = ClusterEvent(event.kind, self._copy_changed(event.old), self._copy_changed(event.new))
            self._last_event = event, copied
        return self._last_event[1]

    def original(self, pod: Pod) -> Pod | None:
        """Return the scheduler's own version of a pod that the plugin passes back, or None if it has none."""
        if isinstance(pod, _PodCopy):
            return pod._original
        if not hasattr(pod, "uid"):
            raise TypeError(f"the handle got {pod!r:.80} in place of a pod. Pass it a pod that the plugin was given.")
        # The plugin has built this pod itself.
        known = self._pods_to_schedule.get(pod.uid)
        return known._original if known else self._handle.pods.get(pod.key)

    def _kept_copy(self, pod: Pod, latest: "_LatestCopies") -> Pod:
        copied = latest.get(pod.uid)
        if copied is None or copied._original is not pod:
            copied = self._copy_pod(pod)
            latest.keep(copied)
        return copied

    def _copy_pod(self, pod: Pod) -> "_PodCopy":
        copied = self._pods.get(id(pod))
        if copied is None:
            copied = self._pods[id(pod)] = _PodCopy(pod)
        return copied

    def _copy_changed(self, changed: Pod | Node | None) -> Pod | Node | None:
        if changed is None:
            return None
        return self._copy_pod(changed) if isinstance(changed, Pod) else _NodeCopy(changed)


class _LatestCopies(dict[str, "_PodCopy"]):
    """Holds one copy for each pod, by uid. Whenever it has doubled in size, it drops the pods that are gone."""

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self._handle = handle
        self._prune_at = MIN_SIZE_TO_PRUNE

    def keep(self, copied: "_PodCopy") -> None:
        if len(self) >= self._prune_at:
            for uid in [uid for uid, kept in self.items() if not self._is_alive(kept._original)]:
                del self[uid]
            self._prune_at = max(MIN_SIZE_TO_PRUNE, 2 * len(self))
        self[copied._original.uid] = copied

    def _is_alive(self, pod: Pod) -> bool:
        handle = self._handle
        current = handle.pods.get(pod.key)
        if (current and current.uid == pod.uid) or pod.uid in handle.cache.placed:
            return True
        return handle.cluster is not None and pod.uid in handle.cluster.waiting_pods


class _CopiedOnFirstUse:
    """This attribute of a copy is copied from the original when the plugin first reads it. Most are never read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, copied: Any, owner: type) -> Any:
        if copied is None:
            return self
        value = copied.__dict__[self._name] = _copy_json(getattr(copied._original, self._name))
        return value


class _PodCopy(Pod):
    annotations: Any = _CopiedOnFirstUse()
    controller: Any = _CopiedOnFirstUse()
    labels: Any = _CopiedOnFirstUse()
    raw: Any = _CopiedOnFirstUse()
    requests: Any = _CopiedOnFirstUse()

    def __init__(self, original: Pod) -> None:
        self._original = original
        self.uid, self.key, self.equivalence_key = original.uid, original.key, original.equivalence_key
        self.name, self.namespace, self.node_name = original.name, original.namespace, original.node_name
        self.priority, self.phase, self.ready = original.priority, original.phase, original.ready
        self.finished, self.terminating = original.finished, original.terminating

    @cached_property
    def spec(self) -> PodSpec:  # type: ignore[override]
        return PodSpec(self._original.spec.fingerprint)

    def __eq__(self, other: object) -> bool:
        """Compare the originals, so that two plugins can share a dict whose keys are pods."""
        return self._original is other._original if isinstance(other, _PodCopy) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._original)


class _NodeCopy(Node):
    def __init__(self, original: Node) -> None:
        self._original = original
        for name in Node.__slots__:
            if name != "raw":
                setattr(self, name, _copy_json(getattr(original, name)))

    @cached_property
    def raw(self) -> Obj:  # type: ignore[override]
        raw: Obj = _copy_json(self._original.raw)
        return raw


class NodeViewCopy(NodeView):
    """Shows one node to a plugin, for one call."""

    def __init__(self, nodes: Nodes, position: int, copies: PluginCopies) -> None:
        self._row: int = nodes.rows.item(position)
        node = nodes.table.nodes[self._row]
        assert node
        self._node = node
        self._nodes = nodes
        self._position = position
        self._copies = copies
        self.name = node.name
        self.taints = node.taints  # Taints are immutable.
        # These small dicts cost less to copy now than to copy lazily.
        self.labels = node.labels.copy()
        self.allocatable = node.allocatable.copy()

    @cached_property
    def raw(self) -> Obj:
        return self._copies.raw_node(self._row, self._node)

    @cached_property
    def pods(self) -> list[Pod]:
        return self._copies.placed_pods(self._nodes.pods(self._position))

    @cached_property
    def state(self) -> Any:
        states = self._copies.states
        return _copy_state(states.of_node(self._nodes, self._position)) if states else None


# Python's error messages show these names, and a plugin's author knows only the documented ones.
_PodCopy.__name__ = Pod.__name__
_NodeCopy.__name__ = Node.__name__
NodeViewCopy.__name__ = NodeView.__name__


def copy_sort_key(key: Any) -> Any:
    """Return a copy of a plugin's sort key that compares as the key does now, even if the plugin changes the key."""
    if type(key) in (tuple, list):
        return type(key)(map(copy_sort_key, key))
    if isinstance(key, (int, float, str, Pod)):
        return key
    key_type: Any = type(key)
    if key_type.__eq__ is object.__eq__:
        return key  # This object is compared by identity, so a copy would not equal it.
    try:
        return copy.deepcopy(key)
    except Exception:  # Some keys cannot be copied, such as those from functools.cmp_to_key.
        return key


def _copy_state(state: Any) -> Any:
    """Return a copy of a node's state, so that a plugin cannot change the one that is kept."""
    if isinstance(state, (int, float, str, Pod)):
        return state
    if type(state) in (list, tuple):
        return type(state)(map(_copy_state, state))
    if type(state) is dict:
        return {key: _copy_state(item) for key, item in state.items()}
    return copy.deepcopy(state)


def _copy_json(value: Any) -> Any:
    """Return a deep copy of nested dicts, lists and tuples. This is several times faster than `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: item if type(item) in _IMMUTABLE else _copy_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy_json(item) for item in value]
    if type(value) is tuple:
        return tuple(map(_copy_json, value))
    return value
