"""This module sorts the nodes of a DaemonSet into groups, so that a sync visits only the nodes that have changed."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from itertools import islice
from random import Random
from typing import NamedTuple

from controllers_fake.pod_index import is_available, ready_since
from controllers_fake.revisions import REVISION_HASH
from kube_model.daemon import daemon_spec, node_should_run_daemon_pod, target_node
from kube_model.node import Node
from kube_model.objects import Obj, int_or_percent
from kube_model.pod import Pod, PodSpec


class Group(Enum):
    """A node is in any number of these groups. A pod is *new* if it has the latest revision, and *old* otherwise."""

    # The status counts these nodes. Of several pods on a node, it looks only at the oldest.
    DESIRED = auto()
    SCHEDULED = auto()
    UPDATED = auto()
    READY = auto()
    AVAILABLE = auto()
    MISSCHEDULED = auto()

    # These nodes need work whatever the update strategy.
    NEEDS_POD = auto()
    HAS_SURPLUS_PODS = auto()
    HAS_FAILED_PODS = auto()

    #: The node counts against maxSurge, or against maxUnavailable if there is no surge.
    USES_BUDGET = auto()
    #: The old pod is available, so its update needs room in the budget.
    UPDATE_WITHIN_BUDGET = auto()
    #: The rolling update deletes the old pod at once.
    DELETE_OLD_POD = auto()
    #: The rolling update adds a new pod at once, because the old one is unavailable.
    SURGE_NOW = auto()
    #: The node has an available pod. This is counted only with a surge.
    SERVES = auto()
    #: The node would get no new pod. With a surge, its old pod stays until enough other pods are available.
    RETIRING = auto()
    #: The node is deleted, but its old pod is not yet. That stops a rolling update with a surge.
    MISSING = auto()


class _Rules(NamedTuple):
    """These facts about a DaemonSet decide the groups of a node."""

    spec: PodSpec
    node_name: str
    revision_hash: str
    min_ready_s: int
    allows_surge: bool


class NodeState(NamedTuple):
    groups: list[Group]
    surplus_pods: list[Pod]
    failed_pods: list[Pod]
    old_pods: list[Pod]


class DaemonNodes:
    """These are the nodes and pods of one DaemonSet. All of this is computed from the informers' caches."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self.states: dict[str, NodeState] = {}
        #: This counts the pods by the hash of their revision.
        self.pods_by_hash: Counter[str | None] = Counter()
        self._pods_by_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._members: dict[Group, dict[str, None]] = {group: {} for group in Group}
        self._dirty: dict[str, None] = {}
        #: This heap has the time at which each ready pod becomes available, with the name of its node.
        self._available_at: list[tuple[float, str]] = []
        self._rules: _Rules | None = None

    def count(self, group: Group) -> int:
        return len(self._members[group])

    def first(self, group: Group, limit: int) -> list[str]:
        """Return the names of up to `limit` nodes of `group`, in the order in which they joined it."""
        return list(islice(self._members[group], max(0, limit)))

    def mark_dirty(self, node_name: str) -> None:
        self._dirty[node_name] = None

    def add_pod(self, pod: Pod) -> None:
        self.pods_by_hash[pod.labels.get(REVISION_HASH)] += 1
        if node_name := target_node(pod):
            self._pods_by_node[node_name][pod.key] = pod
            self.mark_dirty(node_name)

    def remove_pod(self, pod: Pod) -> None:
        self.pods_by_hash -= Counter([pod.labels.get(REVISION_HASH)])
        if node_name := target_node(pod):
            self._pods_by_node[node_name].pop(pod.key, None)
            if not self._pods_by_node[node_name]:
                del self._pods_by_node[node_name]
            self.mark_dirty(node_name)

    def needs_sync_for(self, daemon_set: Obj, node: Node) -> bool:
        """Return whether the node lacks a bound pod, has one that should go, or may have one that was misscheduled."""
        should_run, should_continue_running = _should_run(_rules_of(daemon_set, revision_hash=""), node)
        if any(pod.node_name for pod in self._pods_by_node.get(node.name, {}).values()):
            return not should_continue_running or bool(daemon_set["status"].get("numberMisscheduled"))
        return should_run

    def refresh(self, daemon_set: Obj, revision_hash: str, nodes: Mapping[str, Node], now: float) -> None:
        """Sort the nodes that have changed into their groups again, or all nodes if the DaemonSet has changed."""
        rules = _rules_of(daemon_set, revision_hash)
        if self._rules is None or self._rules[1:] != rules[1:] or self._rules.spec.raw != rules.spec.raw:
            self._rules = rules
            names = list(dict.fromkeys([*nodes, *self._pods_by_node, *self.states]))
            self._random.shuffle(names)  # Kubernetes updates the nodes in a random order.
            self._dirty = dict.fromkeys(names)
        while self._available_at and self._available_at[0][0] <= now:
            self.mark_dirty(heapq.heappop(self._available_at)[1])
        for name in self._dirty:
            owned = self._pods_by_node.get(name, {}).values()
            pods = sorted((pod for pod in owned if not (pod.finished and pod.terminating)), key=_age_order)
            state = _node_state(rules, nodes.get(name), pods, now)
            for pod in pods:
                if pod.ready and not is_available(pod, rules.min_ready_s, now):
                    heapq.heappush(self._available_at, (ready_since(pod) + rules.min_ready_s, name))
            self._set_state(name, state)
        self._dirty = {}

    def _set_state(self, name: str, state: NodeState) -> None:
        if previous := self.states.pop(name, None):
            for group in previous.groups:
                if group not in state.groups:
                    self._members[group].pop(name, None)
        for group in state.groups:
            self._members[group][name] = None
        if state.groups:
            self.states[name] = state


def _rules_of(daemon_set: Obj, revision_hash: str) -> _Rules:
    spec = daemon_set["spec"]
    strategy = spec["updateStrategy"]
    max_surge = strategy["rollingUpdate"]["maxSurge"] if strategy["type"] == "RollingUpdate" else 0
    return _Rules(
        spec=PodSpec.parse(daemon_spec(daemon_set)),
        node_name=spec["template"]["spec"].get("nodeName", ""),
        revision_hash=revision_hash,
        min_ready_s=spec.get("minReadySeconds", 0),
        allows_surge=int_or_percent(max_surge, 1, round_up=True) > 0,
    )


def _age_order(pod: Pod) -> tuple[bool, float, str]:
    """Put bound pods first, and then older ones. Upstream: podByCreationTimestampAndPhase."""
    return not pod.node_name, pod.created, pod.name


def _is_new(rules: _Rules, pod: Pod) -> bool:
    return pod.labels.get(REVISION_HASH) == rules.revision_hash


def _should_run(rules: _Rules, node: Node | None) -> tuple[bool, bool]:
    """Return whether the node should get a pod, and whether it may keep one."""
    if node and rules.node_name in ("", node.name):
        return node_should_run_daemon_pod(rules.spec, node.name, node.labels, node.taints)
    return False, False


def _node_state(rules: _Rules, node: Node | None, pods: list[Pod], now: float) -> NodeState:
    """Return the state of a node that has `pods`, oldest first. Upstream: podsShouldBeOnNode."""
    should_run, should_continue_running = _should_run(rules, node)
    staying = [pod for pod in pods if not pod.terminating]
    running = [pod for pod in staying if not pod.finished]
    failed = []
    if node is None:
        surplus = [pod for pod in staying if not pod.node_name]  # The pod garbage collector deletes the bound ones.
    elif should_continue_running:
        failed = [pod for pod in staying if pod.phase == "Failed"]
        surplus = [pod for pod in staying if pod.phase == "Succeeded"] + _duplicates(rules, running, now)
    else:
        surplus = staying

    groups = list(_status_groups(rules, pods, now, should_run=should_run)) if node else []
    # Without a surge, a new pod waits until the last one has ended.
    if should_run and not (running if rules.allows_surge else pods):
        groups.append(Group.NEEDS_POD)
    if surplus:
        groups.append(Group.HAS_SURPLUS_PODS)
    if failed:
        groups.append(Group.HAS_FAILED_PODS)
    new_pods = [pod for pod in staying if _is_new(rules, pod)]
    old_pods = [pod for pod in staying if not _is_new(rules, pod)]
    if rules.allows_surge:
        groups += _surge_groups(rules, new_pods, old_pods, now, should_run=should_run)
        if node is None and old_pods and not new_pods:
            groups.append(Group.MISSING)
    elif should_run or pods:
        groups += _replacement_groups(rules, staying, now)
    return NodeState(groups, surplus, failed, old_pods)


def _duplicates(rules: _Rules, running: list[Pod], now: float) -> list[Pod]:
    """Return the `running` pods that must go. A surge allows a ready old pod beside an unavailable new one."""
    if not rules.allows_surge:
        return running[1:]
    new_pods = [pod for pod in running if _is_new(rules, pod)]
    old_pods = [pod for pod in running if not _is_new(rules, pod)]
    if new_pods and old_pods and (not old_pods[0].ready or is_available(new_pods[0], rules.min_ready_s, now)):
        return new_pods[1:] + old_pods
    return new_pods[1:] + old_pods[1:]


def _status_groups(rules: _Rules, pods: list[Pod], now: float, *, should_run: bool) -> Iterator[Group]:
    """Yield the groups in which the status counts a node. Upstream: updateDaemonSetStatus."""
    if not should_run:
        if pods:
            yield Group.MISSCHEDULED
        return
    yield Group.DESIRED
    if not pods:
        return
    yield Group.SCHEDULED
    if _is_new(rules, pods[0]):
        yield Group.UPDATED
    if pods[0].ready:
        yield Group.READY
    if is_available(pods[0], rules.min_ready_s, now):
        yield Group.AVAILABLE


def _replacement_groups(rules: _Rules, staying: list[Pod], now: float) -> Iterator[Group]:
    """Yield the groups of a node in a rolling update that deletes first. `staying` are its undeleted pods.

    An old pod is deleted even if its node would get no new one.
    """
    is_serving = len(staying) == 1 and is_available(staying[0], rules.min_ready_s, now)
    if not is_serving:
        yield Group.USES_BUDGET
    if len(staying) == 1 and not _is_new(rules, staying[0]):
        yield Group.UPDATE_WITHIN_BUDGET if is_serving else Group.DELETE_OLD_POD


def _surge_groups(
    rules: _Rules, new_pods: list[Pod], old_pods: list[Pod], now: float, *, should_run: bool
) -> Iterator[Group]:
    """Yield the groups of a node in a rolling update that creates first."""
    if len(new_pods) > 1 or len(old_pods) > 1:
        yield Group.USES_BUDGET
        return
    is_serving = any(is_available(pod, rules.min_ready_s, now) for pod in old_pods or new_pods)
    if is_serving:
        yield Group.SERVES
    if not old_pods:
        return
    if new_pods:
        yield Group.DELETE_OLD_POD if is_available(new_pods[0], rules.min_ready_s, now) else Group.USES_BUDGET
    elif is_serving:
        yield Group.UPDATE_WITHIN_BUDGET if should_run else Group.RETIRING
    else:
        yield Group.SURGE_NOW if should_run else Group.DELETE_OLD_POD


def nodes_that_get_a_pod(daemon_set: Obj, nodes: Iterable[Node]) -> list[str]:
    rules = _rules_of(daemon_set, revision_hash="")
    return [node.name for node in nodes if _should_run(rules, node)[0]]
