"""The node lifecycle controller detects nodes whose heartbeats have stopped, and turns conditions into taints."""

import asyncio
import contextlib
from collections import Counter

from controllers_fake.base import Controller
from controllers_fake.eviction_rates import Zone, eviction_rates
from controllers_fake.informers import SharedInformerFactory
from kube_model.api import ApiError, Patch
from kube_model.client import status_patch
from kube_model.node import Node, kubelet_host
from kube_model.objects import Obj, timestamp
from kube_model.patch import DELETE
from kube_model.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, UNREACHABLE, UNSCHEDULABLE, Taint

NODE_MONITOR_PERIOD_S = 5.0
#: The NoExecute taints follow a pass after this long.
NODE_EVICTION_PERIOD_S = 0.1
#: A node with this label does not count towards the health of its zone.
EXCLUDE_DISRUPTION = "node.kubernetes.io/exclude-disruption"

TAINT_BY_READY_STATUS = {"False": NOT_READY, "Unknown": UNREACHABLE}
_TAINT_BY_CONDITION = {
    "MemoryPressure": "node.kubernetes.io/memory-pressure",
    "DiskPressure": "node.kubernetes.io/disk-pressure",
    "PIDPressure": "node.kubernetes.io/pid-pressure",
    "NetworkUnavailable": "node.kubernetes.io/network-unavailable",
}
#: The controller adds and removes these taints, and leaves all others alone.
_MANAGED_TAINTS = {
    Taint(UNSCHEDULABLE, "", NO_SCHEDULE),
    *(Taint(key, "", NO_SCHEDULE) for key in _TAINT_BY_CONDITION.values()),
    *(Taint(key, "", NO_SCHEDULE) for key in TAINT_BY_READY_STATUS.values()),
    *(Taint(key, "", NO_EXECUTE) for key in TAINT_BY_READY_STATUS.values()),
}


class NodeLifecycleController(Controller):
    """NoSchedule taints are added at once. NoExecute taints are added at a rate that drops if many nodes are down."""

    name = "node-controller"
    workers = 8

    def __init__(self, informers: SharedInformerFactory, grace_period_s: float, *, taints_skip_queue: bool) -> None:
        super().__init__(informers, self.sync_node)
        self._grace_period_s = grace_period_s
        self._taints_skip_queue = taints_skip_queue
        self._nodes = informers.nodes.objects
        self._host_count = 1
        #: These hold the time of the last heartbeat of each kubelet host, and of each node that its host reports as
        #: silent. The times are by the controller's clock, not by the sender's.
        self._last_host_heartbeat: dict[int, float] = {}
        self._last_node_heartbeat: dict[str, float] = {}
        #: This holds the time when each node last became Ready again. A new grace period begins then.
        self._recovered_at: dict[str, float] = {}
        self._zone_sizes: Counter[Zone] = Counter()
        #: This maps each node whose Ready condition is False or Unknown to its zone.
        self._not_ready: dict[str, Zone] = {}
        #: These NotReady nodes have passed the rate limit, so they should have a NoExecute taint.
        self._no_execute_nodes: set[str] = set()
        #: These nodes are Ready, but keep their NoExecute taint until the next pass.
        self._recovering_nodes: dict[str, None] = {}
        self._eviction_rates: dict[Zone, float] = {}
        #: When a zone's rate rises from zero, its first node waits for a whole interval, until this time.
        self._resumes_at: dict[Zone, float] = {}
        self._all_nodes_down = False
        self._zones_being_tainted: set[Zone] = set()
        informers.for_kind("Heartbeat", background=True).subscribe(self._on_heartbeat)
        informers.nodes.subscribe(self._on_node)

    def start(self) -> None:
        # As upstream does, a restarted controller removes its NoExecute taints, and adds them again at the usual rate.
        self._no_execute_nodes.clear()
        super().start()
        self.ctx.spawn(self._monitor_node_health())

    async def sync_node(self, key: str) -> None:
        """Give one node the taints that it should have. If it is NotReady, mark its pods as not ready too."""
        await self._sync_taints(key)
        if key in self._not_ready:
            await self._mark_pods_not_ready(key)

    def _sync_no_execute_taint(self, name: str) -> None:
        """Add or remove a node's NoExecute taint: at once if taints skip the work queue, and otherwise in its turn."""

        async def sync() -> None:
            try:
                await self._sync_taints(name)
            except ApiError:
                self.queue.add(name)

        if self._taints_skip_queue:
            self.ctx.spawn(sync())
        else:
            self.queue.add(name)

    async def _sync_taints(self, key: str) -> None:
        if (node := self._nodes.get(key)) is None:
            return
        current = [taint for taint in node.taints if taint in _MANAGED_TAINTS]
        desired = self._desired_taints(node)
        time_added = {"timeAdded": timestamp(self.ctx.unix_time())}
        changes = [taint.as_object() | DELETE for taint in current if taint not in desired]
        changes += [taint.as_object() | time_added for taint in desired if taint not in current]
        if changes:
            await self.client.call(Patch("Node", key, {"spec": {"taints": changes}}))

    def _desired_taints(self, node: Node) -> list[Taint]:
        taints = _pressure_taints(node)
        if node.unschedulable:
            taints.append(Taint(UNSCHEDULABLE, "", NO_SCHEDULE))
        if not_ready_key := TAINT_BY_READY_STATUS.get(node.conditions.get("Ready", "")):
            taints.append(Taint(not_ready_key, "", NO_SCHEDULE))
            if node.name in self._no_execute_nodes:
                taints.append(Taint(not_ready_key, "", NO_EXECUTE))
        elif node.name in self._recovering_nodes:
            taints += _no_execute_taints(node)
        return taints

    async def _monitor_node_health(self) -> None:
        """Check the heartbeats in a periodic pass, and start to taint NotReady nodes. Upstream: monitorNodeHealth."""
        while True:
            timed_out = self._timed_out_nodes()
            await asyncio.gather(*(self.ctx.spawn(self._mark_node_unknown(node)) for node in timed_out))
            if timed_out or self._not_ready or self._eviction_rates:
                self._handle_disruption(self._not_ready | {node.name: node.zone for node in timed_out})
            next_pass_at = self._next_pass_at()
            if timed_out or self._not_ready:
                await self.ctx.sleep(NODE_EVICTION_PERIOD_S, background=not timed_out and not self._has_pending_work())
                for zone in sorted(set(self._not_ready.values()) - self._zones_being_tainted):
                    self._zones_being_tainted.add(zone)
                    self.ctx.spawn(self._do_no_execute_tainting(zone))
            await self.ctx.sleep_until(next_pass_at, background=not self._has_pending_work())

    def _next_pass_at(self) -> float:
        return (self.ctx.now() // NODE_MONITOR_PERIOD_S + 1) * NODE_MONITOR_PERIOD_S

    def _mark_node_as_reachable(self, name: str) -> None:
        """Let a node that is Ready again lose its NoExecute taint. Upstream: markNodeAsReachable."""
        self._recovering_nodes.pop(name, None)
        self._sync_no_execute_taint(name)

    def _has_pending_work(self) -> bool:
        """Return whether a later pass will have something to do, even if nothing else happens."""
        if any(name not in self._not_ready and name in self._nodes for name in self._last_node_heartbeat):
            return True
        return any(
            name not in self._no_execute_nodes and self._eviction_rates.get(zone, 1) > 0
            for name, zone in self._not_ready.items()
        )

    def _timed_out_nodes(self) -> list[Node]:
        """Return the nodes that have sent no heartbeat for the grace period, and are not yet marked as Unknown."""
        cutoff = self.ctx.now() - self._grace_period_s
        names = [name for name, heartbeat_at in self._last_node_heartbeat.items() if heartbeat_at < cutoff]
        if lost_hosts := {host for host, heartbeat_at in self._last_host_heartbeat.items() if heartbeat_at < cutoff}:
            names += [name for name in self._nodes if kubelet_host(name, self._host_count) in lost_hosts]
        timed_out = []
        for name in dict.fromkeys(names):
            node = self._nodes.get(name)
            recently_recovered = name in self._recovered_at and self._recovered_at[name] >= cutoff
            if node and not recently_recovered and node.conditions.get("Ready") != "Unknown":
                timed_out.append(node)
        return timed_out

    async def _mark_node_unknown(self, node: Node) -> None:
        reason, message = "NodeStatusUnknown", "Kubelet stopped posting node status."
        conditions = [
            self.make_condition(node.raw, condition_type, status=None, reason=reason, message=message)
            for condition_type in ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
        ]
        request = status_patch(node.raw, {"conditions": conditions})
        request.patch["metadata"]["resourceVersion"] = node.raw["metadata"]["resourceVersion"]
        with contextlib.suppress(ApiError):  # The next pass tries again.
            await self.client.call(request)
            self.recorder.normal(node.raw, "NodeNotReady", f"Node {node.name} status is now: NodeNotReady")

    async def _mark_pods_not_ready(self, node_name: str) -> None:
        """Set the Ready condition of the node's pods to False, unless the node recovers. Upstream: MarkPodsNotReady."""
        for pod in self.informers.pod_index.on_node(node_name):
            if pod.ready and node_name in self._not_ready:
                condition = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(self.ctx.unix_time())}
                await self.client.call_with_retry(status_patch(pod.raw, {"conditions": [condition]}))

    def _handle_disruption(self, not_ready: dict[str, Zone]) -> None:
        """Set each zone's eviction rate, and stop all evictions if every node is down. Upstream: handleDisruption."""
        not_ready_counts: Counter[Zone] = Counter()
        for name, zone in not_ready.items():
            not_ready_counts[zone] += _weight_in_zone(self._nodes.get(name))
        rates = eviction_rates(self._zone_sizes, not_ready_counts)
        for zone, rate in rates.items():
            if rate and self._eviction_rates.get(zone) == 0:
                self._resumes_at[zone] = self.ctx.now() + 1 / rate
        self._eviction_rates = rates
        were_all_down = self._all_nodes_down
        self._all_nodes_down = bool(not_ready_counts) and not_ready_counts == self._zone_sizes
        if self._all_nodes_down:
            # It is more likely that the control plane is cut off than that every node has failed.
            for name in sorted(self._no_execute_nodes):
                self._sync_no_execute_taint(name)
            self._no_execute_nodes.clear()
        elif were_all_down:
            self._recovered_at |= dict.fromkeys(self._nodes, self.ctx.now())

    async def _do_no_execute_tainting(self, zone: Zone) -> None:
        """Taint the NotReady nodes of `zone` one at a time, at its eviction rate. Upstream: doNoExecuteTaintingPass."""
        if resumes_at := self._resumes_at.pop(zone, None):
            await self.ctx.sleep_until(resumes_at)
        while rate := self._eviction_rates.get(zone):
            waiting = (
                name
                for name, node_zone in self._not_ready.items()
                if node_zone == zone and name not in self._no_execute_nodes
            )
            name = next(waiting, None)
            if name is None:
                break
            self._no_execute_nodes.add(name)
            self._sync_no_execute_taint(name)
            await self.ctx.sleep(1 / rate)
        self._zones_being_tainted.remove(zone)

    def _on_heartbeat(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            return
        host = int(new["metadata"]["name"])
        now = self.ctx.now()
        if old:
            for name in old["silent"]:
                if name not in new["silent"]:
                    self._last_node_heartbeat.pop(name, None)
        for name in new["silent"]:
            self._last_node_heartbeat.setdefault(name, self._last_host_heartbeat.get(host, now))
        self._host_count = new["hosts"]
        self._last_host_heartbeat[host] = now

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._zone_sizes[old.zone] -= _weight_in_zone(old)
        if new is None:
            assert old
            self._not_ready.pop(old.name, None)
            self._recovered_at.pop(old.name, None)
            self._last_node_heartbeat.pop(old.name, None)
            self._no_execute_nodes.discard(old.name)
            return
        self._zone_sizes[new.zone] += _weight_in_zone(new)
        if new.conditions.get("Ready") in TAINT_BY_READY_STATUS:
            self._not_ready[new.name] = new.zone
            if (not old or new.name in self._recovering_nodes) and _no_execute_taints(new):
                self._no_execute_nodes.add(new.name)
        elif self._not_ready.pop(new.name, None):
            self._recovered_at[new.name] = self.ctx.now()
            self._no_execute_nodes.discard(new.name)
        was_tainted = old and _no_execute_taints(old) and old.conditions.get("Ready") not in TAINT_BY_READY_STATUS
        if new.name not in self._not_ready and _no_execute_taints(new) and not was_tainted:
            self._recovering_nodes[new.name] = None
            self.ctx.call_at(self._next_pass_at(), self._mark_node_as_reachable, new.name)
        if new.name in self._not_ready or {*self._desired_taints(new)} != _MANAGED_TAINTS.intersection(new.taints):
            self.queue.add(new.name)


def _pressure_taints(node: Node) -> list[Taint]:
    return [
        Taint(key, "", NO_SCHEDULE) for kind, key in _TAINT_BY_CONDITION.items() if node.conditions.get(kind) == "True"
    ]


def condition_taints(node: Node) -> list[Taint]:
    """Return the taints that a node gets at once for its conditions."""
    not_ready_key = TAINT_BY_READY_STATUS.get(node.conditions.get("Ready", ""))
    return [*_pressure_taints(node), *([Taint(not_ready_key, "", NO_SCHEDULE)] if not_ready_key else [])]


def _no_execute_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == NO_EXECUTE and taint in _MANAGED_TAINTS]


def _weight_in_zone(node: Node | None) -> int:
    return 0 if node is None or EXCLUDE_DISRUPTION in node.labels else 1
