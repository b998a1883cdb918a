"""Rebuilds the cluster from the trace, one record at a time, and tells its listeners what changed."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec.structs import replace

from kube_model import trace
from kube_model.workloads import WORKLOAD_KINDS
from schedlab.state.allocation import Allocation
from schedlab.state.machines import Machines
from schedlab.state.not_ready_nodes import NotReadyNodes
from schedlab.state.pod_state import PodState, owner_id
from schedlab.state.recovery import missed_node_events, missed_pod_events, missed_workload_events
from schedlab.state.shard_state import ASSUMED, IN_FLIGHT, ShardState
from schedlab.state.watch_lag import WatchLag
from schedlab.state.workload import Workload
from schedlab.state.workloads import Workloads
from schedlab_actors.messages import AnyRecord

#: On the real clock, a shard's record of a pod can arrive after the pod's deletion. This many deletions are kept.
MAX_DELETED_PODS = 50_000
#: Reading many records at a time is faster, since it keeps each reader's code and data in the processor's cache.
BATCH_SIZE = 2000

EventListener = Callable[[AnyRecord], object]
BatchListener = Callable[[list[AnyRecord]], object]
#: These get the record of the write, which has its time, and the object before and after it. None means absent.
PodListener = Callable[[AnyRecord, PodState | None, PodState | None], object]
NodeListener = Callable[[AnyRecord, trace.NodeWritten | None, trace.NodeWritten | None], object]
#: This gets the record that ended a pod's serving, and the pod as it last served.
LossListener = Callable[[AnyRecord, PodState], object]

#: The shard's count that each event changes, and by how much.
_SHARD_COUNTS: dict[type, tuple[str, int]] = {
    trace.Assumed: (ASSUMED, +1),
    trace.Confirmed: (ASSUMED, -1),
    trace.Forgotten: (ASSUMED, -1),
    trace.Expired: (ASSUMED, -1),
    trace.BindSent: (IN_FLIGHT, +1),
    trace.BindAnswered: (IN_FLIGHT, -1),
}


class ClusterState:
    """Holds what exists now, so its memory follows what is alive. Listeners are called after it has changed."""

    def __init__(self) -> None:
        self.pods: dict[str, PodState] = {}
        self.nodes: dict[str, trace.NodeWritten] = {}
        self.workloads = Workloads(self.nodes)
        self.allocation = Allocation()
        self.shards: dict[str, ShardState] = {}
        #: This shard was the last to take over pods. With a leader, that is the leader.
        self.last_in_charge = ""
        #: For each shard that has taken over or given back pods since it started, this has the shares that it serves.
        self.shares: dict[str, list[int]] = {}
        self.not_ready_nodes = NotReadyNodes()
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self.watch_lag = WatchLag(self.pods, self._deleted)
        #: The number of pods in each phase, terminating ones included.
        self.phases: Counter[str] = Counter()
        self.unscheduled = 0
        #: The number of pods that are Ready and not terminating, and of those among them whose machine is on.
        self.ready = 0
        self.serving = 0
        #: The uids of the pods without a node whose last queue was the backoff queue.
        self.backing_off: set[str] = set()
        self.event_counts: defaultdict[type, int] = defaultdict(int)

        self.pod_listeners: list[PodListener] = []
        self.node_listeners: list[NodeListener] = []
        #: These get only the first Evicted record of each pod. A scheduler whose watch lags may preempt one twice.
        self.eviction_listeners: list[EventListener] = []
        self.loss_listeners: list[LossListener] = []
        #: The first Evicted event of each pod, by uid.
        self.evictions: dict[str, trace.Evicted] = {}
        #: The number of pods that were ever evicted.
        self.evicted = 0

        self._machines = Machines()
        self._handlers: defaultdict[type, list[EventListener]] = defaultdict(list)
        self._batches: list[tuple[list[AnyRecord], BatchListener]] = []
        self.subscribe(
            {
                trace.PodCreated: self._on_pod_created,
                trace.PodBound: self._on_pod_bound,
                trace.PodChanged: self._on_pod_changed,
                trace.PodDeleted: self._on_pod_deleted,
                trace.Evicted: self._on_evicted,
                trace.NodeWritten: self._on_node_written,
                trace.ObjectWritten: self._on_object_written,
                trace.BudgetWritten: self._on_budget_written,
                trace.Admitted: self._on_admitted,
                trace.Recovered: self._on_recovered,
                trace.Queued: self._on_queued,
                trace.Attempted: self._on_attempted,
                trace.InCharge: self._on_in_charge,
                trace.FaultChanged: self._on_fault_changed,
                trace.HostLost: self._on_host_lost,
                **dict.fromkeys(_SHARD_COUNTS, self._on_shard_count),
            }
        )
        self.subscribe(self.watch_lag.handlers())

    @property
    def deployments(self) -> dict[str, Workload]:
        """Return the Deployments by key."""
        workloads = self.workloads.by_id.values()
        return {workload.key: workload for workload in workloads if workload.kind == "Deployment" and workload.exists}

    def subscribe(self, listeners: Mapping[type, EventListener]) -> None:
        """Call each listener for the records of its event class. Listeners are called in the order of subscription."""
        for kind, listener in listeners.items():
            self._handlers[kind].append(listener)

    def subscribe_to_batches(self, kinds: Iterable[type], listener: BatchListener) -> None:
        """Pass all the records of these event classes to `listener` in one call, at the end of each `read`.

        That is faster than a call for each record. But the state is then ahead of them, so the listener cannot use it.
        """
        batch: list[AnyRecord] = []
        self.subscribe(dict.fromkeys(kinds, batch.append))
        self._batches.append((batch, listener))

    def read(self, records: Iterable[AnyRecord]) -> None:
        counts, handlers = self.event_counts, self._handlers
        for record in records:
            kind = type(record.event)
            counts[kind] += 1
            for handler in handlers[kind]:
                handler(record)
        for batch, listener in self._batches:
            if batch:
                listener(batch)
                batch.clear()

    def shard_total(self, count: str) -> int:
        """Return the sum over all shards of one of `ShardState.counts`."""
        total = 0
        for shard in self.shards.values():
            total += shard.counts[count]
        return total

    def pods_on(self, node: str) -> Collection[str]:
        """Return the uids of the pods that occupy a node."""
        return self._machines.pods_on(node)

    def was_deleted(self, uid: str) -> bool:
        """Tell whether a pod is among the last ones that were deleted."""
        return uid in self._deleted

    # Pods.

    def _on_pod_created(self, record: AnyRecord) -> None:
        self._replace_pod(record, None, PodState.of(record.event, record.at))

    def _on_pod_bound(self, record: AnyRecord) -> None:
        event = record.event
        old = self.pods[event.uid]
        self._leave_queues(event.uid)
        self._replace_pod(record, old, old.bound_to(event.node, record.at, event.by))

    def _on_pod_changed(self, record: AnyRecord) -> None:
        event = record.event
        old = self.pods[event.uid]
        new = old.with_status(event.phase, terminating=event.terminating, ready=event.ready)
        if event.owner is not None:
            new = replace(new, owner=owner_id(old.created.pod, event.owner))
        if event.requests is not None:
            new = replace(new, created=replace(old.created, requests=event.requests))
        if event.ready and event.uid in self._machines.pods_off and event.by.startswith("node/"):
            self._on_kubelet_runs_pod(record)
        self._replace_pod(record, old, new)

    def _on_admitted(self, record: AnyRecord) -> None:
        # After a loss of power, the containers have yet to start. The kubelet's status tells when they have.
        if record.event.uid in self._machines.pods_off and not record.event.after_power_loss:
            self._on_kubelet_runs_pod(record)

    def _on_kubelet_runs_pod(self, record: AnyRecord) -> None:
        node = self.pods[record.event.uid].node
        if node in self.nodes and self._machines.has_power(node):
            self._switch_machine(record, record.event.uid, on=True)

    def _on_pod_deleted(self, record: AnyRecord) -> None:
        uid = record.event.uid
        self._leave_queues(uid)
        self._deleted[uid] = None
        if len(self._deleted) > MAX_DELETED_PODS:
            oldest, _ = self._deleted.popitem(last=False)
            self.evictions.pop(oldest, None)
        self._replace_pod(record, self.pods.pop(uid), None)

    def _replace_pod(self, record: AnyRecord, old: PodState | None, new: PodState | None) -> None:
        uid = record.event.uid
        was_ready = is_ready = False
        node_before = node_after = ""
        if old is not None:
            was_ready = old.is_ready
            node_before = old.node if old.occupies_node else ""
            self.phases[old.phase] -= 1
            self.unscheduled -= old.is_unscheduled
        if new is not None:
            self.pods[uid] = new
            is_ready = new.is_ready
            node_after = new.node if new.occupies_node else ""
            self.phases[new.phase] += 1
            self.unscheduled += new.is_unscheduled
        was_serving = was_ready and uid not in self._machines.pods_off
        if node_before != node_after:
            self._change_node(record.at, uid, old, new)
        elif old and new and old.created is not new.created and (node := self.nodes.get(node_after)):
            self.allocation.resize_pod(record.at, node, old.created.requests, new.created.requests)
        is_serving = is_ready and uid not in self._machines.pods_off
        if was_ready or is_ready:
            self.ready += is_ready - was_ready
            self.serving += is_serving - was_serving
        self.workloads.replace_pod(record.at, old, new, was_serving=was_serving, is_serving=is_serving)

        if was_serving and not is_serving and old:
            self._notify_loss(record, old)
        for listener in self.pod_listeners:
            listener(record, old, new)

    def _change_node(self, at: float, uid: str, old: PodState | None, new: PodState | None) -> None:
        """Count a pod on its node from its bind until it finishes or is deleted."""
        # Both versions have a node if the pod was bound twice. A checker reports that bug, so this must not fail on it.
        if old and old.occupies_node:
            self._machines.remove(uid, old.node)
            if node := self.nodes.get(old.node):
                self.allocation.count_pod(at, node, old.created.requests, -1)
        if new and new.occupies_node:
            node = self.nodes.get(new.node)
            self._machines.add(uid, new.node, is_on=node is not None and self._machines.has_power(new.node))
            if node:
                self.allocation.count_pod(at, node, new.created.requests, +1)

    def _switch_machine(self, record: AnyRecord, uid: str, *, on: bool) -> None:
        """Note that the machine of a pod has gone off, or is running the pod again."""
        if self._machines.switch(uid, on=on) and (pod := self.pods[uid]).is_ready:
            self.serving += 1 if on else -1
            self.workloads.replace_pod(record.at, pod, pod, was_serving=not on, is_serving=on)
            if not on:
                self._notify_loss(record, pod)

    def _notify_loss(self, record: AnyRecord, pod: PodState) -> None:
        for listener in self.loss_listeners:
            listener(record, pod)

    def _on_evicted(self, record: AnyRecord) -> None:
        if record.event.uid not in self.evictions:
            self.evictions[record.event.uid] = record.event
            self.evicted += 1
            for listener in self.eviction_listeners:
                listener(record)

    # Nodes and other objects.

    def _on_node_written(self, record: AnyRecord) -> None:
        new = record.event
        old = self.nodes.get(new.node)
        self.nodes[new.node] = new
        self._on_node_changed(record, new.node, old, new)

    def _on_node_changed(
        self, record: AnyRecord, name: str, old: trace.NodeWritten | None, new: trace.NodeWritten | None
    ) -> None:
        uids = self._machines.pods_on(name)
        self.allocation.replace_node(record.at, old, new, (self.pods[uid].created.requests for uid in uids))
        self.workloads.node_changed(record.at, name)
        self.not_ready_nodes.write(record.at, name, new)
        if old is None or new is None:
            for uid in uids:
                self._switch_machine(record, uid, on=new is not None and self._machines.has_power(name))
        if new is None:
            self._machines.remove_node(name)
        for listener in self.node_listeners:
            listener(record, old, new)

    def _on_object_written(self, record: AnyRecord) -> None:
        event = record.event
        if event.kind == "Node":  # Every other write to a node is a NodeWritten.
            self._on_node_changed(record, event.key, self.nodes.pop(event.key), None)
        elif event.kind == "PodDisruptionBudget":  # Every other write to a budget is a BudgetWritten.
            self.workloads.budgets.write(record.at, event.key, None)
        elif event.kind in WORKLOAD_KINDS:
            self.workloads.write(record.at, event.kind, event.key, event.workload)
        elif event.kind == "Namespace":
            self.workloads.write_namespace(record.at, event.key, terminating=event.terminating)

    def _on_budget_written(self, record: AnyRecord) -> None:
        self.workloads.budgets.write(record.at, record.event.key, record.event)

    def _on_recovered(self, record: AnyRecord) -> None:
        missed = [
            *missed_node_events(record.event, self.nodes),
            *missed_workload_events(record.event, self.workloads),
            *missed_pod_events(record.event, self.pods),
        ]
        self.read([replace(record, event=event) for event in missed])

    # Scheduler shards.

    def _on_queued(self, record: AnyRecord) -> None:
        event = record.event
        pod = self.pods.get(event.uid)
        if (pod and pod.node) or event.uid in self._deleted:
            return  # The shard's watch is behind.
        if pod and event.queue == "backoff":
            self.backing_off.add(event.uid)
        else:
            self.backing_off.discard(event.uid)
        if shard := self._running_shard(record):
            shard.enqueue(event.uid, event.queue)

    def _on_attempted(self, record: AnyRecord) -> None:
        if shard := self._running_shard(record):
            shard.dequeue(record.event.uid)

    def _on_in_charge(self, record: AnyRecord) -> None:
        self.last_in_charge = record.actor
        self.shares[record.actor] = record.event.shares

    def _on_shard_count(self, record: AnyRecord) -> None:
        if shard := self._running_shard(record):
            count, change = _SHARD_COUNTS[type(record.event)]
            shard.counts[count] += change

    def _on_fault_changed(self, record: AnyRecord) -> None:
        event = record.event
        if event.kind == "crash" and event.active:
            for actor in event.actors:
                self._crash_shard(actor)
        elif event.kind == "powerOff":
            for node in (actor.removeprefix("node/") for actor in event.actors):
                self._machines.set_power(node, event.index, on=not event.active)
                for uid in self._machines.pods_on(node) if event.active else ():
                    self._switch_machine(record, uid, on=False)

    def _on_host_lost(self, record: AnyRecord) -> None:
        self._crash_shard(record.event.host)
        for uid in self._machines.pods_lost_with(record.event):
            self._switch_machine(record, uid, on=False)

    def _crash_shard(self, name: str) -> None:
        self.shares.pop(name, None)
        if shard := self.shards.get(name):
            self.shards[name] = ShardState(shard.incarnation, crashed=True)

    def _running_shard(self, record: AnyRecord) -> ShardState | None:
        """Return the shard that wrote the record, or None if that incarnation has ended."""
        shard = self.shards.get(record.actor)
        if shard and shard.incarnation == record.incarnation:
            return None if shard.crashed else shard
        if shard and shard.incarnation > record.incarnation:
            return None
        shard = self.shards[record.actor] = ShardState(record.incarnation)
        return shard

    def _leave_queues(self, uid: str) -> None:
        self.backing_off.discard(uid)
        for shard in self.shards.values():
            shard.dequeue(uid)
