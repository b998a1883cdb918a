"""One host simulates many machines. It runs a kubelet for each of its Nodes, and sends one heartbeat for them all."""

import asyncio
import contextlib

from msgspec import Struct
from msgspec.structs import replace

from kube_model.api import ApiError, List, RenewNodeLeases
from kube_model.client import Client
from kube_model.held import NOT_READY, UNREACHABLE, held_states
from kube_model.informer import Informer, unparsed
from kube_model.machines import CanMachineStart, MachineCanStart
from kube_model.node import POOL, kubelet_host
from kube_model.objects import Obj, labels_of, timestamp
from kube_model.trace import FaultChanged
from kubelet_fake.kubelet import Kubelet
from kubelet_fake.node_faults import NodeFaults
from kubelet_fake.node_status import NODE_INFO, PRESSURE_CONDITIONS, node_conditions
from kubelet_fake.pool import NO_POOL, Pool
from kubelet_fake.sandbox import kill_containers
from kubelet_fake.signals import CRASH, POWER_OFF, STUCK, NodeFault, ReportPressure
from schedlab_actors.context import Actor, Context
from schedlab_actors.faults import LAG, SetFault
from schedlab_actors.link import Call, Link
from schedlab_actors.messages import Message

#: This many kubelets start at a time, which limits the memory that starting takes.
START_BATCH_SIZE = 1000
#: A state that a node holds from a dump has the effect of a fault. No step has a negative number.
_FAULTS_BY_HELD_STATE = {
    state: NodeFault(
        -number, state, nodes=[], active=True, effect={NOT_READY: STUCK, UNREACHABLE: CRASH}.get(state, state)
    )
    for number, state in enumerate([NOT_READY, UNREACHABLE, *PRESSURE_CONDITIONS.values()], start=2)
}


class KubeletHostSettings(Struct, frozen=True):
    pools: list[Pool]
    #: This is the index of this host, and `hosts` is the number of kubelet hosts.
    host: int = 0
    hosts: int = 1
    heartbeat_s: float = 10.0
    kubelet_link: Link = Link()
    #: If this is set, a kubelet sends its node's status apart from those of its pods, as in Kubernetes.
    #: That is needed if the API server can be so slow that the node's status keeps timing out.
    separate_node_status: bool = False


class KubeletHost(Actor):
    """This actor starts and stops the kubelets of one host, and applies node faults to them."""

    Settings = KubeletHostSettings

    def __init__(self, ctx: Context, settings: KubeletHostSettings) -> None:
        super().__init__(ctx)
        self._settings = settings
        self._pools = {pool.name: pool for pool in settings.pools}
        self._client = Client(ctx)
        #: This has an entry for each node of this host.
        self._pool_by_node: dict[str, Pool] = {}
        self._nodes = Informer(self._client, List("Node"), unparsed)
        self._faults = NodeFaults()
        #: These machines have lost power since their kubelets last started.
        self._lost_power: set[str] = set()

    async def start(self) -> None:
        if not self.ctx.booted:  # After a restart, the Nodes in the store say which machines exist.
            for pool in self._settings.pools:
                await self._start_pool(pool)
        self._nodes.subscribe(self._on_node)
        await self._nodes.start()
        await self._send_heartbeat()
        self.ctx.spawn(self._run_heartbeats())

    def handle(self, call: Call) -> None:
        assert isinstance(call.message, CanMachineStart)
        call.reply(MachineCanStart(self._faults.can_register(call.message.labels)))

    def on_signal(self, message: Message) -> None:
        assert isinstance(message, NodeFault)
        if message.active:
            self._begin_fault(message)
        else:
            self._end_fault(message)

    def _begin_fault(self, fault: NodeFault) -> None:
        self._apply_fault(fault, fault.nodes)
        if fault.group:
            self._faults.of_groups[fault.id] = fault
            for name, node in self._nodes.objects.items():
                if name in self._pool_by_node:
                    self._join_fault(fault, name, node)

    def _end_fault(self, fault: NodeFault) -> None:
        self._faults.of_groups.pop(fault.id, None)
        names = self._faults.nodes_with(fault)
        if joined := sorted(set(names).difference(fault.nodes)):
            self._trace_fault(fault, joined)
        self._apply_fault(fault, names)

    def _join_fault(self, fault: NodeFault, name: str, node: Obj) -> None:
        """Begin the fault of a zone or a pool on a node that has joined it."""
        if fault.covers_group_of(labels_of(node)) and not self._faults.has(name, fault):
            self._trace_fault(fault, [name])
            self._apply_fault(fault, [name])

    def _trace_fault(self, fault: NodeFault, names: list[str]) -> None:
        lag_s = fault.actor_fault.seconds if fault.actor_fault and fault.actor_fault.kind == LAG else 0.0
        self.ctx.emit(FaultChanged(fault.id, fault.kind, [f"node/{name}" for name in names], fault.active, lag_s))

    def _apply_fault(self, fault: NodeFault, names: list[str]) -> None:
        """Begin or end `fault` on these nodes."""
        for name in names:
            was_down = self._is_down(name)
            self._faults.apply(name, fault)
            if fault.effect == POWER_OFF:
                self._lost_power.add(name)
            if self._is_down(name):
                self.ctx.stop_local_actor(f"node/{name}")
            elif was_down and name in self._pool_by_node:
                self._start_kubelet(name, self._pool_by_node[name])
            elif fault.effect.endswith("Pressure"):
                self._report_pressure(name)
        self._set_actor_fault(fault, names, active=fault.active)

    def _set_actor_fault(self, fault: NodeFault, names: list[str], *, active: bool) -> None:
        if fault.actor_fault:
            actors = [f"node/{name}" for name in names]
            self.ctx.signal_local_actor(self.ctx.name, SetFault(fault.id, actors, fault.actor_fault, active))

    def _is_down(self, name: str) -> bool:
        return any(effect in (CRASH, POWER_OFF, STUCK) for effect in self._faults.effects_on(name))

    def _pressures(self, name: str) -> list[str]:
        return [effect for effect in self._faults.effects_on(name) if effect.endswith("Pressure")]

    def _report_pressure(self, name: str) -> None:
        self.ctx.signal_local_actor(f"node/{name}", ReportPressure(self._pressures(name)))

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if not self._is_on_this_host(name):
            return
        if new is None:
            self._remove_machine(name)
            return
        for fault in self._faults.of_groups.values():
            self._join_fault(fault, name, new)
        if held_states(new) or (old and held_states(old)):
            self._hold_states(name, held_states(new))
        if name not in self._pool_by_node:
            self._pool_by_node[name] = pool = self._pools.get(labels_of(new).get(POOL, ""), NO_POOL)
            if not self._is_down(name):
                self._start_kubelet(name, pool)

    def _hold_states(self, name: str, states: list[str]) -> None:
        for state, fault in _FAULTS_BY_HELD_STATE.items():
            if (state in states) != self._faults.has(name, fault):
                self._apply_fault(replace(fault, active=state in states), [name])

    def _remove_machine(self, name: str) -> None:
        """Stop a machine, and forget its faults. A later Node with this name is another machine."""
        del self._pool_by_node[name]
        self._lost_power.discard(name)
        self.ctx.stop_local_actor(f"node/{name}")
        for fault in self._faults.remove_node(name):
            self._set_actor_fault(fault, [name], active=False)

    async def _start_pool(self, pool: Pool) -> None:
        """Start a kubelet for each node of `pool` that is on this host. Each kubelet registers its own Node."""
        conditions = node_conditions(timestamp(self.ctx.unix_time()))
        status = pool.resources() | {"conditions": conditions, "nodeInfo": NODE_INFO}
        indexes = [index for index in range(pool.count) if self._is_on_this_host(pool.node_name(index))]
        for first in range(0, len(indexes), START_BATCH_SIZE):
            batch = indexes[first : first + START_BATCH_SIZE]
            await asyncio.gather(
                *(self._start_kubelet(pool.node_name(index), pool, pool.node(index, status)) for index in batch)
            )

    def _start_kubelet(self, name: str, pool: Pool, initial_node: Obj | None = None) -> asyncio.Future[None]:
        self._pool_by_node[name] = pool

        def build(ctx: Context) -> Kubelet:
            if name in self._lost_power:
                self._lost_power.remove(name)
                kill_containers(ctx.disk)
            return Kubelet(ctx, name, pool, initial_node, separate_node_status=self._settings.separate_node_status)

        started = self.ctx.start_local_actor(f"node/{name}", build, self._settings.kubelet_link)
        if self._pressures(name):
            self._report_pressure(name)
        return started

    def _is_on_this_host(self, node_name: str) -> bool:
        return kubelet_host(node_name, self._settings.hosts) == self._settings.host

    async def _run_heartbeats(self) -> None:
        due = self.ctx.now()
        while True:
            due += self._settings.heartbeat_s
            await self.ctx.sleep_until(due, background=True)
            self.ctx.spawn(self._send_heartbeat())

    async def _send_heartbeat(self) -> None:
        """Renew the Leases of this host's nodes, except those that a fault keeps silent."""
        settings = self._settings
        heartbeat = RenewNodeLeases(settings.host, settings.hosts, self._faults.silent_nodes(), settings.heartbeat_s)
        with contextlib.suppress(ApiError):  # The next heartbeat is the retry.
            await self._client.call(heartbeat, background=True)
