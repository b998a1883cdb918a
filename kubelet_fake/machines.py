"""The machines of one host. Every Node that falls to it gets a kubelet, and one heartbeat speaks for them all."""

import asyncio
import contextlib

from msgspec import Struct

from actors.context import Actor, Context
from actors.link import Link
from kube_model.api import ApiError, Beat, List
from kube_model.client import Client
from kube_model.informer import Informer, as_is
from kube_model.node import POOL, kubelet_host
from kube_model.objects import Obj, labels_of, timestamp
from kubelet_fake.kubelet import Kubelet
from kubelet_fake.pool import NO_POOL, Pool
from kubelet_fake.status import node_conditions

#: Kubelets start this many at a time, which bounds the memory that booting takes.
BOOT_BATCH = 1000


class MachinesSettings(Struct, frozen=True):
    pools: list[Pool]
    host: int = 0
    hosts: int = 1
    heartbeat_s: float = 10.0
    kubelet_link: Link = Link()


class Machines(Actor):
    Settings = MachinesSettings

    def __init__(self, ctx: Context, settings: MachinesSettings) -> None:
        super().__init__(ctx)
        self._settings = settings
        self._pools = {pool.name: pool for pool in settings.pools}
        self._client = Client(ctx)
        self._running: set[str] = set()

    async def start(self) -> None:
        for pool in self._settings.pools:
            status = pool.resources() | {"conditions": node_conditions(timestamp(self.ctx.unix_time()))}
            mine = [index for index in range(pool.count) if self._is_mine(pool.node_name(index))]
            for first in range(0, len(mine), BOOT_BATCH):
                batch = mine[first : first + BOOT_BATCH]
                await asyncio.gather(*(self._power_on(pool.node_name(i), pool, pool.node(i, status)) for i in batch))
        nodes = Informer(self._client, List("Node"), as_is)
        nodes.subscribe(self._on_node)
        await nodes.start()
        await self._beat()
        self.ctx.spawn(self._beat_forever())

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        if new is None and name in self._running:
            self._running.remove(name)
            self.ctx.stop_neighbour(f"node/{name}")
        elif new and name not in self._running and self._is_mine(name):
            self._power_on(name, self._pools.get(labels_of(new).get(POOL, ""), NO_POOL))

    def _power_on(self, name: str, pool: Pool, registration: Obj | None = None) -> asyncio.Future[None]:
        self._running.add(name)
        link = self._settings.kubelet_link
        return self.ctx.start_neighbour(f"node/{name}", lambda ctx: Kubelet(ctx, name, pool, registration), link)

    def _is_mine(self, node: str) -> bool:
        return kubelet_host(node, self._settings.hosts) == self._settings.host

    async def _beat_forever(self) -> None:
        due = self.ctx.now()
        while True:
            due += self._settings.heartbeat_s
            await self.ctx.sleep_until(due, background=True)
            self.ctx.spawn(self._beat())

    async def _beat(self) -> None:
        with contextlib.suppress(ApiError):  # the next one will do
            await self._client.call(Beat(self._settings.host, self._settings.hosts), background=True)
