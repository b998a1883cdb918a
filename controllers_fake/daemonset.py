"""The DaemonSet controller keeps one pod on every node that suits the template. The scheduler still binds each pod."""

from collections import defaultdict
from typing import NamedTuple

from controllers_fake.base import Controller
from controllers_fake.controller_history import ControllerHistory, History
from controllers_fake.controller_ref_manager import ControllerRefManager
from controllers_fake.daemonset_nodes import DaemonNodes, Group
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.pod_control import PodControl, pod_from_template
from controllers_fake.revisions import REVISION_HASH
from kube_model.api import ApiError
from kube_model.daemon import daemon_spec, pinned_to
from kube_model.node import Node
from kube_model.objects import EMPTY, Obj, dig, int_or_percent, is_terminating, key_of, labels_of
from kube_model.pod import Pod

#: One sync creates at most this many pods, and deletes at most this many.
BURST_REPLICAS = 250
INITIAL_BACKOFF_S = 1.0
MAX_BACKOFF_S = 900.0
#: The timer of a longer backoff does not keep the run alive.
MAX_FOREGROUND_BACKOFF_S = 8.0

#: Each of these fields of a DaemonSet's status is the size of a group of nodes.
_COUNT_FIELDS = {
    "desiredNumberScheduled": Group.DESIRED,
    "currentNumberScheduled": Group.SCHEDULED,
    "updatedNumberScheduled": Group.UPDATED,
    "numberReady": Group.READY,
    "numberAvailable": Group.AVAILABLE,
    "numberMisscheduled": Group.MISSCHEDULED,
}
_REQUIRED_FIELDS = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady", "numberMisscheduled")


class _Backoff(NamedTuple):
    """After a failed pod is deleted at `since`, the next one on its node is kept for `delay_s`."""

    generation: int
    since: float
    delay_s: float


class _Plan(NamedTuple):
    nodes_needing_pods: list[str]
    pods_to_delete: list[Pod]


class DaemonSetController(Controller):
    name = "daemonset-controller"
    workers = 2

    def __init__(self, informers: SharedInformerFactory) -> None:
        super().__init__(informers, self.sync_daemon_set)
        self._daemon_sets = informers.for_kind("DaemonSet").objects
        #: Both of these are indexed by the DaemonSet's uid. A restart resets the backoffs, as it does in Kubernetes.
        self._nodes: defaultdict[str, DaemonNodes] = defaultdict(lambda: DaemonNodes(self.ctx.random))
        self._backoffs: defaultdict[str, dict[str, _Backoff]] = defaultdict(dict)
        self._pod_control = PodControl(self, "DaemonSet")
        self._ref_manager = ControllerRefManager(self, "DaemonSet", "Pod")
        self._history = ControllerHistory(self, "DaemonSet")
        informers.subscribe("DaemonSet", self._on_daemon_set)
        informers.nodes.subscribe(self._on_node)
        informers.pods.subscribe(self._on_pod)

    async def sync_daemon_set(self, key: str) -> None:
        """Create and delete the pods of one DaemonSet, and update its status. Upstream: syncDaemonSet."""
        daemon_set = self._daemon_sets.get(key)
        if daemon_set is None or is_terminating(daemon_set):
            return
        nodes = self._nodes[daemon_set["metadata"]["uid"]]
        if not await self._ref_manager.claim_dependents(daemon_set):
            return
        history = await self._history.sync(daemon_set)
        if history is None:
            return
        if not self._pod_control.expectations_satisfied(daemon_set):
            await self._update_status(daemon_set, nodes, history, daemon_set["status"].get("observedGeneration", 0))
            return
        generation = daemon_set["metadata"]["generation"]
        try:
            await self._update_pods(daemon_set, nodes, history.latest.daemon_hash)
            await self._cleanup_history(daemon_set, nodes, history)
        except ApiError:
            await self._update_status(daemon_set, nodes, history, generation)
            raise
        await self._update_status(daemon_set, nodes, history, generation)

    async def _update_pods(self, daemon_set: Obj, nodes: DaemonNodes, revision_hash: str) -> None:
        """Give each node the pods that it needs, or else advance the rolling update. Upstream: updateDaemonSet."""
        nodes.refresh(daemon_set, revision_hash, self.informers.nodes.objects, self.ctx.unix_time())
        plan = self._manage(daemon_set, nodes)
        strategy = daemon_set["spec"]["updateStrategy"]
        if not any(plan) and strategy["type"] == "RollingUpdate":
            plan = _rolling_update(strategy["rollingUpdate"], nodes)
        if any(plan):
            await self._sync_nodes(daemon_set, plan, revision_hash)

    def _manage(self, daemon_set: Obj, nodes: DaemonNodes) -> _Plan:
        """Return the pods that are missing, and those that must go whatever their revision. Upstream: manage."""
        plan = _Plan(nodes.first(Group.NEEDS_POD, BURST_REPLICAS), pods_to_delete=[])
        for name in nodes.first(Group.HAS_SURPLUS_PODS, BURST_REPLICAS):
            plan.pods_to_delete.extend(nodes.states[name].surplus_pods)
        for name in nodes.first(Group.HAS_FAILED_PODS, nodes.count(Group.HAS_FAILED_PODS)):
            for pod in nodes.states[name].failed_pods:
                if self._may_delete_failed_pod(daemon_set, name):
                    message = f"Found failed daemon pod {pod.key} on node {name}, will try to kill it"
                    self.recorder.warning(daemon_set, "FailedDaemonPod", message)
                    plan.pods_to_delete.append(pod)
        return plan

    def _may_delete_failed_pod(self, daemon_set: Obj, node_name: str) -> bool:
        """Return whether the node's backoff is over. If it is, start the next backoff, and otherwise queue a sync.

        Without a backoff, a kubelet that rejects the pod would get a new one at once, in an endless loop.
        """
        now = self.ctx.now()
        generation = daemon_set["status"].get("observedGeneration", 0)
        backoffs = self._backoffs[daemon_set["metadata"]["uid"]]
        last = backoffs.get(node_name)
        if last is None or last.generation != generation or now - last.since > 2 * MAX_BACKOFF_S:
            backoffs[node_name] = _Backoff(generation, now, INITIAL_BACKOFF_S)
        elif now >= last.since + last.delay_s:
            backoffs[node_name] = _Backoff(generation, now, min(MAX_BACKOFF_S, 2 * last.delay_s))
        else:
            self.queue.add_after(key_of(daemon_set), last.delay_s, background=last.delay_s > MAX_FOREGROUND_BACKOFF_S)
            return False
        return True

    async def _sync_nodes(self, daemon_set: Obj, plan: _Plan, revision_hash: str) -> None:
        """Create and delete the pods of `plan`. Upstream: syncNodes."""
        new_pods = new_daemon_pods(daemon_set, revision_hash, plan.nodes_needing_pods[:BURST_REPLICAS])
        await self._pod_control.apply(daemon_set, create=new_pods, delete=plan.pods_to_delete[:BURST_REPLICAS])

    async def _cleanup_history(self, daemon_set: Obj, nodes: DaemonNodes, history: History) -> None:
        """Delete old revisions beyond revisionHistoryLimit, but none that a pod has. Upstream: cleanupHistory."""
        surplus = len(history.older) - daemon_set["spec"]["revisionHistoryLimit"]
        if surplus > 0:
            unused = [revision for revision in history.older if not nodes.pods_by_hash[revision.daemon_hash]]
            await self._history.delete(unused[:surplus])

    async def _update_status(self, daemon_set: Obj, nodes: DaemonNodes, history: History, generation: int) -> None:
        """Write the status, and queue a sync if a pod waits for minReadySeconds. Upstream: updateDaemonSetStatus."""
        nodes.refresh(daemon_set, history.latest.daemon_hash, self.informers.nodes.objects, self.ctx.unix_time())
        status = {field: nodes.count(group) for field, group in _COUNT_FIELDS.items()}
        status["numberUnavailable"] = status["desiredNumberScheduled"] - status["numberAvailable"]
        status |= {"observedGeneration": generation, "collisionCount": history.collision_count}
        # Kubernetes 1.34 does not compute when a pod becomes available. It waits for all of minReadySeconds again.
        min_ready_s = daemon_set["spec"].get("minReadySeconds", 0)
        if status["numberReady"] != status["numberAvailable"]:
            self.queue.add_after(key_of(daemon_set), min_ready_s)
        await self.update_status(daemon_set, status, keep_zero=_REQUIRED_FIELDS)

    def _on_daemon_set(self, old: Obj | None, new: Obj | None) -> None:
        if old and not new:
            self._nodes.pop(old["metadata"]["uid"], None)
            self._backoffs.pop(old["metadata"]["uid"], None)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        """Queue the DaemonSets that must add or remove a pod on the node. Upstream: syncNodeUpdate.

        The others keep a stale status until something else makes them sync.
        """
        if not self._daemon_sets:
            return
        if old and new and old.labels == new.labels and old.taints == new.taints:
            return
        node = new or old
        assert node
        for key, daemon_set in self._daemon_sets.items():
            nodes = self._nodes[daemon_set["metadata"]["uid"]]
            nodes.mark_dirty(node.name)
            if new and nodes.needs_sync_for(daemon_set, new):
                self.queue.add(key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (owner := old.controller) and owner["uid"] in self._nodes:
            nodes = self._nodes[owner["uid"]]
            nodes.remove_pod(old)
            if not nodes.pods_by_hash and f"{old.namespace}/{owner['name']}" not in self._daemon_sets:
                del self._nodes[owner["uid"]]
        if new and (owner := new.controller) and owner["kind"] == "DaemonSet":
            self._nodes[owner["uid"]].add_pod(new)
            # As in Kubernetes, a restart loses this timer. A rollout with a surge then waits for the next change.
            key = f"{new.namespace}/{owner['name']}"
            min_ready_s = dig(self._daemon_sets.get(key, EMPTY), "spec", "minReadySeconds")
            if min_ready_s and old and new.ready and not old.ready:
                self.queue.add_after(key, min_ready_s + 1)


def new_daemon_pods(daemon_set: Obj, revision_hash: str, node_names: list[str]) -> list[Obj]:
    """Return a pod for each of the nodes."""
    template = daemon_set["spec"]["template"]
    pod = pod_from_template(daemon_set, labels=labels_of(template) | {REVISION_HASH: revision_hash})
    spec = template["spec"] | daemon_spec(daemon_set)
    return [pod | {"spec": pinned_to(spec, name)} for name in node_names]


def _rolling_update(strategy: Obj, nodes: DaemonNodes) -> _Plan:
    """Return the updates that maxSurge and maxUnavailable allow now. Upstream: rollingUpdate."""
    if nodes.count(Group.MISSING):
        return _Plan([], [])
    desired = nodes.count(Group.DESIRED)
    max_surge = int_or_percent(strategy["maxSurge"], desired, round_up=True)
    max_unavailable = int_or_percent(strategy["maxUnavailable"], desired, round_up=True)
    budget = max_surge or max_unavailable or min(1, desired)
    within_budget = nodes.first(
        Group.UPDATE_WITHIN_BUDGET, min(BURST_REPLICAS, budget - nodes.count(Group.USES_BUDGET))
    )
    losing_pods = nodes.first(Group.DELETE_OLD_POD, BURST_REPLICAS)
    if max_surge:
        gaining_pods = nodes.first(Group.SURGE_NOW, BURST_REPLICAS) + within_budget
        losing_pods += nodes.first(Group.RETIRING, nodes.count(Group.SERVES) - desired)
    else:
        gaining_pods = []
        losing_pods += within_budget
    return _Plan(gaining_pods, [nodes.states[name].old_pods[0] for name in losing_pods])
