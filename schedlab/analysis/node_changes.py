"""Records when nodes went NotReady, were tainted, lost their pods and came back, and tells it in a few sentences."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from kube_model import trace
from kube_model.duration import format_duration
from schedlab.analysis.panel import WARNING, Row
from schedlab.sentences import counted, some_of
from schedlab.state.cluster_state import ClusterState
from schedlab_actors.messages import AnyRecord

#: A change joins the last group of its kind if it follows within this time. The node controller taints every 10 s.
MAX_GAP_S = 30.0
#: The first groups of a kind, or the newest ones, each get a sentence. One more sentence has all the others.
SEPARATE_GROUPS = 2

# Each kind of change is the template of its sentence.
_NOT_READY = "{nodes} went NotReady"
_TAINTED = "{nodes} got the taint {taints}"
_EVICTED = "{nodes} lost {pods}, evicted by NoExecute taints"
_READY = "{nodes} became Ready again"
_DELETED = "{nodes} left the cluster"


class _Group(Struct):
    kind: str
    #: Groups are numbered in the order in which they began.
    number: int
    first_at: float
    last_at: float
    zone_by_node: dict[str, str] = {}
    taints: set[str] = set()
    evicted_pods: int = 0
    first_evicted_uid: str = ""
    last_evicted_uid: str = ""


class NodeChanges:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._numbers = itertools.count()
        self._groups_by_kind: defaultdict[str, list[_Group]] = defaultdict(list)
        #: These nodes were Ready before, unlike a node that is still starting.
        self._not_ready: set[str] = set()
        state.node_listeners.append(self._on_node)
        state.eviction_listeners.append(self._on_evicted)

    def findings(self, *, newest_first: bool = False) -> Iterator[Row]:
        """Yield a sentence for each group of changes, in order of time."""
        shown = []
        for groups in self._groups_by_kind.values():
            if len(groups) <= SEPARATE_GROUPS:
                shown += groups
            elif newest_first:
                shown += [_merged(groups[:-SEPARATE_GROUPS]), *groups[-SEPARATE_GROUPS:]]
            else:
                shown += [*groups[:SEPARATE_GROUPS], _merged(groups[SEPARATE_GROUPS:])]
        for group in sorted(shown, key=lambda group: group.number, reverse=newest_first):
            first, last = format_duration(group.first_at), format_duration(group.last_at)
            when = f"At {first}" if first == last else f"From {first} to {last}"
            what = group.kind.format(
                nodes=describe_nodes(group.zone_by_node),
                taints=some_of(sorted(group.taints)),
                pods=counted(group.evicted_pods, "pod"),
            )
            tone = "" if group.kind in (_READY, _DELETED) else WARNING
            yield Row([f"{when}, {what}."], tone, group.last_evicted_uid if newest_first else group.first_evicted_uid)

    def _on_node(self, record: AnyRecord, old: trace.NodeWritten | None, new: trace.NodeWritten | None) -> None:
        if old is None:
            return
        if new is None:
            self._not_ready.discard(old.node)
            self._add(_DELETED, record.at, old.node, old.zone)
            return
        if old.ready and not new.ready:
            self._not_ready.add(new.node)
            self._add(_NOT_READY, record.at, new.node, new.zone)
        elif new.ready and new.node in self._not_ready:
            self._not_ready.remove(new.node)
            self._add(_READY, record.at, new.node, new.zone)
        for taint in new.taints:
            if taint.endswith(":NoExecute") and taint not in old.taints:
                self._add(_TAINTED, record.at, new.node, new.zone).taints.add(taint)

    def _on_evicted(self, record: AnyRecord) -> None:
        event = record.event
        if event.cause == "taint":
            node = self._state.nodes.get(event.node)
            group = self._add(_EVICTED, record.at, event.node, node.zone if node else "")
            group.evicted_pods += 1
            group.first_evicted_uid = group.first_evicted_uid or event.uid
            group.last_evicted_uid = event.uid

    def _add(self, kind: str, at: float, node: str, zone: str) -> _Group:
        """Add a node's change to the last group of its kind or to a new one, and return that group."""
        groups = self._groups_by_kind[kind]
        if not groups or at - groups[-1].last_at > MAX_GAP_S:
            groups.append(_Group(kind, next(self._numbers), at, at))
            if len(groups) > 2 * SEPARATE_GROUPS + 1:
                _extend(groups[SEPARATE_GROUPS], groups.pop(SEPARATE_GROUPS + 1))
        group = groups[-1]
        group.last_at = max(group.last_at, at)
        group.zone_by_node[node] = zone
        return group


def _merged(groups: list[_Group]) -> _Group:
    merged = replace(groups[0], zone_by_node={}, taints=set(), evicted_pods=0)
    for group in groups:
        _extend(merged, group)
    return merged


def _extend(group: _Group, later: _Group) -> None:
    group.last_at = later.last_at
    group.zone_by_node |= later.zone_by_node
    group.taints |= later.taints
    group.evicted_pods += later.evicted_pods
    group.last_evicted_uid = later.last_evicted_uid


def describe_nodes(zone_by_node: dict[str, str]) -> str:
    """Describe nodes as in "node n-0 in zone a" or "40 nodes in zone a (n-0, n-3, n-6 and 37 more)"."""
    zones = set(zone_by_node.values())
    place = "" if "" in zones else f" in {'zone' if len(zones) == 1 else 'zones'} {some_of(sorted(zones))}"
    if len(zone_by_node) == 1:
        return f"node {some_of(zone_by_node)}{place}"
    return f"{len(zone_by_node):,} nodes{place} ({some_of(zone_by_node)})"
