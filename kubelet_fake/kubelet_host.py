"""One host simulates many machines. It runs a kubelet for each of its Nodes, and sends one heartbeat for them all."""

import asyncio
import contextlib

from msgspec import Struct

from kube_model.api import ApiError, List, RenewNodeLeases
from kube_model.client import Client
from kube_model.informer import Informer, unparsed
from kube_model.node import POOL, kubelet_host
from kube_model.objects import Obj, labels_of, timestamp
from kubelet_fake.kubelet import Kubelet
from kubelet_fake.node_status import NODE_INFO, node_conditions
from kubelet_fake.pool import NO_POOL, Pool
from kubelet_fake.signals import NodeFault, ReportPressure
from schedlab_actors.context import Actor, Context
from schedlab_actors.link import Link
from schedlab_actors.messages import Message

#: This many kubelets start at a time, which limits the memory that starting takes.
START_BATCH_SIZE = 1000
#: A node sends no heartbeat while it has one of these faults.
FAULTS_WITHOUT_HEARTBEAT = frozenset({"crash", "silence"})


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
        #: For each node that has faults, this maps the id of each fault to its kind.
        self._faults: dict[str, dict[int, str]] = {}

    async def start(self) -> None:
        for pool in self._settings.pools:
            await self._start_pool(pool)
        nodes = Informer(self._client, List("Node"), unparsed)
        nodes.subscribe(self._on_node)
        await nodes.start()
        await self._send_heartbeat()
        self.ctx.spawn(self._run_heartbeats())

    def on_signal(self, message: Message) -> None:
        assert isinstance(message, NodeFault)
        for name in message.nodes:
            if name in self._pool_by_node:
                self._apply_fault(name, message)

    def _apply_fault(self, name: str, fault: NodeFault) -> None:
        """Begin or end `fault` on the node `name`."""
        faults = self._faults.setdefault(name, {})
        was_down = "crash" in faults.values()
        if fault.active:
            faults[fault.id] = fault.kind
        else:
            faults.pop(fault.id, None)
        if "crash" in faults.values():
            self.ctx.stop_local_actor(f"node/{name}")
        elif was_down:
            self._start_kubelet(name, self._pool_by_node[name])
        # `fault` is included even if it has ended, so that the kubelet hears when the last pressure is over.
        if pressures := [kind for kind in (*faults.values(), fault.kind) if kind.endswith("Pressure")]:
            active_pressures = [kind for kind in pressures if kind in faults.values()]
            self.ctx.signal_local_actor(f"node/{name}", ReportPressure(active_pressures))
        if not faults:
            del self._faults[name]

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if new is None and name in self._pool_by_node:
            del self._pool_by_node[name]
            self._faults.pop(name, None)
            self.ctx.stop_local_actor(f"node/{name}")
        elif new and name not in self._pool_by_node and self._is_on_this_host(name):
            self._start_kubelet(name, self._pools.get(labels_of(new).get(POOL, ""), NO_POOL))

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
            return Kubelet(ctx, name, pool, initial_node, separate_node_status=self._settings.separate_node_status)

        return self.ctx.start_local_actor(f"node/{name}", build, self._settings.kubelet_link)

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
        silent = tuple(
            name for name, faults in self._faults.items() if not FAULTS_WITHOUT_HEARTBEAT.isdisjoint(faults.values())
        )
        settings = self._settings
        heartbeat = RenewNodeLeases(settings.host, settings.hosts, silent, settings.heartbeat_s)
        with contextlib.suppress(ApiError):  # The next heartbeat is the retry.
            await self._client.call(heartbeat, background=True)
