"""The cluster autoscaler adds a node where a pending pod would fit it, and removes unneeded and dead nodes."""

import math
from collections import Counter
from collections.abc import Iterator

from controllers_fake import autoscaler_rules as rules
from controllers_fake.autoscaler_drain import drain_node
from controllers_fake.autoscaler_provisioning import Provisioner
from controllers_fake.base import Controller
from controllers_fake.elastic_pool import ElasticPool
from controllers_fake.informers import SharedInformerFactory
from controllers_fake.rebalancing import is_daemon_or_mirror, utilization
from kube_model.api import Patch
from kube_model.budgets import BudgetIndex
from kube_model.client import deletion
from kube_model.daemon import daemon_spec
from kube_model.node import POOL, Node
from kube_model.objects import Obj, condition_of, dig, labels_of
from kube_model.patch import DELETE
from kube_model.pod import Pod
from kube_model.simulator import Simulator
from kube_model.trace import PoolResized

SCAN_INTERVAL_S = 10.0
TO_BE_DELETED_TAINT = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
#: An unneeded node has this taint. Its value is the Unix time since which the node has been unneeded.
DELETION_CANDIDATE_TAINT = {"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}


class Autoscaler(Controller):
    name = "cluster-autoscaler"

    def __init__(self, informers: SharedInformerFactory, pools: list[ElasticPool], simulator: Simulator) -> None:
        super().__init__(informers, self.run_once)
        self._pools = {pool.name: pool for pool in pools}
        self._simulator = simulator
        self._unschedulable_pods: dict[str, Pod] = {}
        #: These pods wait for a preemption on their nominated node.
        self._nominated_pods: dict[str, Pod] = {}
        #: These are the expendable pods that are bound to a node.
        self._expendable_pods: dict[str, Pod] = {}
        self._provisioner = Provisioner(informers, self.client, self._pools, self._schedule_scan)
        self._upcoming_nodes = self._provisioner.upcoming
        #: This has the time since which each node has been unneeded. The nodes' taints hold the same.
        self._unneeded_since: dict[str, float] = {}
        self._nodes_being_deleted: set[str] = set()
        #: Each scan counts the nodes of the pools once, and then adds those that it orders.
        self._pool_sizes: Counter[str | None] = Counter()
        self._daemon_sets = informers.for_kind("DaemonSet").objects
        self._budgets = informers.for_kind("PodDisruptionBudget").objects
        self._budget_index = BudgetIndex()
        informers.subscribe("PodDisruptionBudget", self._budget_index.on_change)
        informers.pods.subscribe(self._on_pod)
        informers.nodes.subscribe(self._on_node)
        informers.subscribe("PodDisruptionBudget", lambda old, new: self._schedule_scan())

    def start(self) -> None:
        super().start()
        self.ctx.spawn(self._provisioner.resume())

    async def run_once(self, key: None) -> None:
        """Scan the cluster once: replace dead nodes, scale up, and then scale down. Upstream: RunOnce."""
        await self._provisioner.has_resumed.wait()
        self._remove_unready_nodes()
        self._pool_sizes = self._count_pool_sizes()
        self._provisioner.begin_scan()
        self._refill_pools()
        with self._simulator.trial():
            for pod in self._expendable_pods.values():
                self._simulator.unschedule_pod(pod)
            destinations = self._scale_up()
            self._scale_down(destinations)
        await self._provisioner.save()

    # Scaling up.

    def _scale_up(self) -> set[str]:
        """Request nodes for the pods that fit nowhere. Upstream: ScaleUp.

        Return the nodes, existing or upcoming, that the unschedulable pods are expected to use.
        """
        simulator = self._simulator
        destinations = set()
        classes_without_fit = set()
        for node in self._upcoming_nodes.values():
            self._simulate_new_node(node)
        for pod in self._nominated_pods.values():
            if (nominated_node := pod.raw["status"]["nominatedNodeName"]) in self.informers.nodes.objects:
                simulator.place(pod, nominated_node)
                destinations.add(nominated_node)
        for pod in sorted(self._unschedulable_pods.values(), key=lambda pod: -pod.priority):
            if (wait_s := rules.may_scale_up_at(pod) - self.ctx.unix_time()) > 0:
                self._schedule_scan(after_s=wait_s)
                continue
            equivalence_class = pod.spec, pod.namespace, tuple(pod.labels.items())
            if equivalence_class in classes_without_fit:
                continue
            if name := next(iter(simulator.feasible(pod)), None) or self._request_node_for(pod):
                simulator.place(pod, name)
                destinations.add(name)
            else:
                classes_without_fit.add(equivalence_class)
        return destinations

    def _request_node_for(self, pod: Pod) -> str | None:
        """Request the first new node that `pod` would fit, and return its name. Return None if there is none."""
        for pool, node in self._expansion_options():
            name: str = node["metadata"]["name"]
            with self._simulator.trial() as trial:
                self._simulate_new_node(node)
                trial.keep = bool(self._simulator.feasible(pod, [name]))
            if trial.keep:
                message = f"pod triggered scale-up: {pool.name} (max: {pool.max_size})"
                self.recorder.normal(pod.raw, "TriggeredScaleUp", message)
                self._order(pool, node, f"for {pod.key}")
                return name
        return None

    def _order(self, pool: ElasticPool, node: Obj, reason: str) -> None:
        self._provisioner.order(pool, node, reason)
        self._pool_sizes[labels_of(node).get(POOL)] += 1

    def _expansion_options(self) -> Iterator[tuple[ElasticPool, Obj]]:
        """Yield the next node of each zone of each pool that may grow.

        Pools come in the configured order. Within a pool, the zone with the lowest free node number comes first.
        """
        for pool in self._pools.values():
            if self._pool_sizes[pool.name] < pool.max_size:
                yield from ((pool, node) for node in self._provisioner.next_nodes(pool))

    def _simulate_new_node(self, node: Obj) -> None:
        """Add `node` to the simulation, with the DaemonSet pods that would run on it."""
        name = node["metadata"]["name"]
        self._simulator.add_node(node)
        for key, daemon_set in self._daemon_sets.items():
            metadata = daemon_set["spec"]["template"]["metadata"] | {"name": key, "uid": f"{key} on {name}"}
            metadata["namespace"] = daemon_set["metadata"]["namespace"]
            pod = Pod({"metadata": metadata, "spec": daemon_spec(daemon_set), "status": {"phase": "Pending"}})
            if self._simulator.feasible(pod, [name]):
                self._simulator.place(pod, name)

    # Replacing unready nodes.

    def _remove_unready_nodes(self) -> None:
        """Delete the nodes that have been NotReady for too long. No kubelet is there to drain them."""
        for node in self.informers.nodes.objects.values():
            pool = self._pools.get(node.labels.get(POOL, ""))
            if pool is None or node.name in self._nodes_being_deleted or rules.is_kept(node):
                continue
            if (since := rules.unready_since(node)) is None:
                continue
            if (wait_s := since + pool.unready_time_s - self.ctx.unix_time()) > 0:
                self.queue.add_after(None, wait_s)
            else:
                self._nodes_being_deleted.add(node.name)
                self._provisioner.pools_to_refill.add(pool.name)
                self.ctx.spawn(self._delete_unready(node, pool))

    async def _delete_unready(self, node: Node, pool: ElasticPool) -> None:
        await self.client.call_with_retry(deletion(node.raw))
        self.ctx.emit(PoolResized(pool.name, node.name, -1, "it had stayed NotReady"))

    def _refill_pools(self) -> None:
        """Order nodes for each pool that has fallen below its minimum because of dead or missing machines."""
        for name in sorted(self._provisioner.pools_to_refill):
            pool = self._pools[name]
            for _ in range(pool.min_size - self._pool_sizes[name]):
                if node := next(self._provisioner.next_nodes(pool), None):
                    self._order(pool, node, "to keep the pool's minimum")
            if self._pool_sizes[name] >= pool.min_size:
                self._provisioner.pools_to_refill.remove(name)

    def _count_pool_sizes(self) -> Counter[str | None]:
        """Return the number of each pool's nodes, with the upcoming ones and without the dead ones that are going."""
        nodes = self.informers.nodes.objects.values()
        staying = (node.raw for node in nodes if node.ready or node.name not in self._nodes_being_deleted)
        return Counter(labels_of(node).get(POOL) for node in (*staying, *self._upcoming_nodes.values()))

    # Scaling down.

    def _scale_down(self, destinations: set[str]) -> None:
        """Find the unneeded nodes, and delete those that have been unneeded for long enough.

        The nodes in `destinations` are expected to receive pods, so they are needed.
        """
        nodes = [
            node
            for node in self.informers.nodes.objects.values()
            if node.labels.get(POOL) in self._pools
            and node.name not in self._nodes_being_deleted
            and rules.unready_since(node) is None
        ]
        nodes_above_min = Counter(node.labels[POOL] for node in nodes)
        nodes_above_min.subtract({pool.name: pool.min_size for pool in self._pools.values()})
        disruptions_allowed = {
            key: dig(budget, "status", "disruptionsAllowed", default=0) for key, budget in self._budgets.items()
        }
        now = self.ctx.now()
        previously_unneeded = self._unneeded_since
        self._unneeded_since = {}
        # Try the emptiest node first. Among equals, prefer one that was already unneeded, and then the newest.
        nodes.reverse()
        nodes.sort(key=lambda node: (utilization(node, self._active_pods(node)), node.name not in previously_unneeded))
        for node in nodes:
            pool = self._pools[node.labels[POOL]]
            if nodes_above_min[pool.name] <= 0 or node.name in destinations:
                continue
            if rules.is_kept(node):
                continue
            if not self._simulate_node_removal(node, pool, destinations, disruptions_allowed):
                continue
            nodes_above_min[pool.name] -= 1
            self._unneeded_since[node.name] = previously_unneeded.get(node.name, now)
            wait_s = self._unneeded_since[node.name] + pool.unneeded_time_s - now
            if wait_s > 1e-9:
                self.queue.add_after(None, wait_s)
            else:
                self._nodes_being_deleted.add(node.name)
                self.ctx.spawn(self._drain_and_delete(node, pool))
        self._update_candidate_taints(previously_unneeded)

    def _update_candidate_taints(self, previously_unneeded: dict[str, float]) -> None:
        """Taint the nodes that have become unneeded, and untaint those that no longer are.

        Upstream: UpdateSoftDeletionTaints.
        """
        for name, since in self._unneeded_since.items():
            if name not in previously_unneeded:
                taint = DELETION_CANDIDATE_TAINT | {"value": str(int(self.ctx.epoch + since))}
                self.ctx.spawn(self.client.call_with_retry(_taint_patch(name, taint)))
        for name in previously_unneeded:
            if name not in self._unneeded_since and name not in self._nodes_being_deleted:
                self.ctx.spawn(self.client.call_with_retry(_taint_patch(name, DELETION_CANDIDATE_TAINT | DELETE)))

    def _simulate_node_removal(
        self, node: Node, pool: ElasticPool, destinations: set[str], disruptions_allowed: dict[str, int]
    ) -> bool:
        """Return whether `node` is unneeded. Upstream: SimulateNodeRemoval.

        If it is, the simulation keeps the node removed and its pods moved. The nodes that take its pods are added to
        `destinations`, and the evictions are subtracted from `disruptions_allowed`.
        """
        simulator = self._simulator
        pods = self._active_pods(node)
        pods_to_move = [pod for pod in pods if not is_daemon_or_mirror(pod)]
        used = utilization(node, pods)
        if (pods_to_move or used) and used >= pool.utilization_threshold:
            return False
        budgets_of = {pod: self._budget_index.covering(pod) for pod in pods_to_move}
        blocked_until = max(
            (rules.blocks_removal_until(pod, has_budget=bool(keys)) for pod, keys in budgets_of.items()), default=0.0
        )
        if (blocked_s := blocked_until - self.ctx.unix_time()) > 0:
            if blocked_s < math.inf:
                self._schedule_scan(after_s=blocked_s, background=True)
            return False
        disruptions = Counter(key for keys in budgets_of.values() for key in keys)
        # One allowed disruption is enough, because the drain waits for the budget to allow the next one.
        if any(disruptions_allowed[key] < 1 for key in disruptions):
            return False
        targets = set()
        with simulator.trial() as trial:
            replacements = [simulator.unschedule_pod(pod) for pod in pods_to_move]
            simulator.remove_node(node.name)
            for pod in replacements:
                target = next((name for name in simulator.feasible(pod) if name not in self._upcoming_nodes), None)
                if not target:
                    return False
                simulator.place(pod, target)
                targets.add(target)
            trial.keep = True
        destinations.update(targets)
        for key, count in disruptions.items():
            disruptions_allowed[key] -= count
        return True

    async def _drain_and_delete(self, node: Node, pool: ElasticPool) -> None:
        """Taint `node`, evict its pods, and delete it. If the drain fails, remove the taints and keep the node."""
        await self.client.call_with_retry(_taint_patch(node.name, TO_BE_DELETED_TAINT))
        if await drain_node(self.client, node.name):
            await self.client.call_with_retry(deletion(node.raw))
            self.ctx.emit(PoolResized(pool.name, node.name, -1, "it was not needed"))
            return
        taints = TO_BE_DELETED_TAINT | DELETE, DELETION_CANDIDATE_TAINT | DELETE
        await self.client.call_with_retry(_taint_patch(node.name, *taints))
        self._unneeded_since.pop(node.name, None)
        self._nodes_being_deleted.discard(node.name)

    def _active_pods(self, node: Node) -> list[Pod]:
        return [pod for pod in self.informers.pod_index.active_on_node(node.name) if not rules.is_expendable(pod)]

    # The changes that trigger a scan.

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            for pods in (self._unschedulable_pods, self._nominated_pods, self._expendable_pods):
                pods.pop(old.key, None)
        if new and rules.is_expendable(new):
            if new.node_name and not new.finished:
                self._expendable_pods[new.key] = new
        elif new and not new.node_name and condition_of(new.raw, "PodScheduled").get("reason") == "Unschedulable":
            pods = self._nominated_pods if new.raw["status"].get("nominatedNodeName") else self._unschedulable_pods
            pods[new.key] = new
        if not (old and new and old.node_name and _uses_node_as_before(old, new)):
            self._schedule_scan()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._provisioner.on_node_seen(new.name)
            if not old:
                self._resume_scale_down(new)
        elif old:
            self._nodes_being_deleted.discard(old.name)
            self._unneeded_since.pop(old.name, None)
        self._schedule_scan()

    def _resume_scale_down(self, node: Node) -> None:
        """Read the taints that an earlier incarnation left on `node`. A scan decides again whether to remove it."""
        for taint in node.taints:
            if taint.key == TO_BE_DELETED_TAINT["key"]:
                self.ctx.spawn(self.client.call_with_retry(_taint_patch(node.name, TO_BE_DELETED_TAINT | DELETE)))
            elif taint.key == DELETION_CANDIDATE_TAINT["key"] and taint.value.isdecimal():
                self._unneeded_since[node.name] = min(self.ctx.now(), int(taint.value) - self.ctx.epoch)

    def _schedule_scan(self, after_s: float = 0.0, *, background: bool = False) -> None:
        """Scan at the first multiple of the scan interval that is more than `after_s` from now."""
        delay_s = after_s + SCAN_INTERVAL_S - (self.ctx.now() + after_s) % SCAN_INTERVAL_S
        self.queue.add_after(None, delay_s, background=background)


def _uses_node_as_before(old: Pod, new: Pod) -> bool:
    """Return whether two versions of a bound pod are the same to the autoscaler."""
    return (
        old.equivalence_key == new.equivalence_key
        and old.finished == new.finished
        and old.annotations == new.annotations
    )


def _taint_patch(node_name: str, *changes: Obj) -> Patch:
    return Patch("Node", node_name, {"spec": {"taints": list(changes)}})
